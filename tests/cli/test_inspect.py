import json

import numpy
import pytest
from provider.models import Builder, residual_block, squares
from serve.tools import tensorbus
from support.gpu import gpu_problem


@pytest.fixture
def inspect(tmp_path):
    def run(model, *flags, status=0):
        (path := tmp_path / "model.onnx").write_bytes(model)
        done = tensorbus("inspect", path, *flags)
        assert done.returncode == status, done.stderr
        if status:
            return done.stderr
        assert done.stderr == ""
        return json.loads(done.stdout) if "--json" in flags else done.stdout

    return run


SHAPE = ("--shape", "x=2x8x6x6")


def test_a_model_shows_its_ports_and_its_fused_plan(inspect):
    report = inspect(residual_block(), "--json", "--precision", "fp16", *SHAPE)
    assert report["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": [None] * 4, "optional": False}
    ]
    assert [port["name"] for port in report["outputs"]] == ["y"]
    assert (report["shapes"], report["unsupported"]) == ({"x": [2, 8, 6, 6]}, [])
    assert [entry["after"] for entry in report["plan"]] == [[], [0], [1], [2], [3]]
    assert report["plan"][3]["step"].startswith("Convolution+bias+residual float16[2, 8, 6, 6]")
    assert report["arena_bytes"] == 3 * 1280  # three images of 1152 bytes, aligned


@pytest.mark.parametrize(("count", "side"), [(1, 4096), (64, 46000)])
def test_an_arena_is_sized_without_being_allocated(inspect, count, side):
    """The tests of the GPU's memory count on these sizes."""
    shapes = f"--shape rows={side}x1 --shape columns={side}".split()
    arena = inspect(squares(count), "--json", *shapes)["arena_bytes"]
    assert count <= arena / (4 * side**2) < count + 2


def test_a_node_that_is_left_out_has_a_reason(inspect):
    report = inspect(residual_block("QuickGelu"), "--json", *SHAPE)
    assert report["unsupported"] == [
        {"op_type": "QuickGelu", "name": "middle", "reason": "the operator is not supported"}
    ]
    assert {entry["part"] for entry in report["plan"]} == {0, 1}
    text = inspect(residual_block("QuickGelu"), *SHAPE)
    assert "QuickGelu 'middle': the operator is not supported" in text
    assert "planned for [2, 8, 6, 6]" in text
    assert text.count("with an arena of") == 2


def test_a_shape_from_one_part_reaches_the_next(inspect):
    b = Builder()
    x, like = b.input(12, name="x"), b.input(3, 4, name="like")
    model = b.model(b.Reshape(b.QuickGelu(b.Relu(x)), b.Shape(like)))
    report = inspect(model, "--json", "--shape", "x=12", "--shape", "like=6,2")
    assert "[6, 2]" in report["plan"][-1]["step"]


def test_open_extents_follow_their_names_or_are_one(inspect):
    b = Builder()
    total = b.Add(b.input(1, 3, name="a"), b.input(1, 3, name="b"))
    for port in b.inputs:
        rows, columns = port.type.tensor_type.shape.dim
        rows.dim_param, columns.dim_value = "batch", 3
    report = inspect(b.model(total), "--json", "--shape", "b=5x3")
    assert report["inputs"][0]["shape"] == ["batch", 3]
    assert report["shapes"] == {"a": [5, 3], "b": [5, 3]}
    assert "taken to be 1" in inspect(b.model(total))


def test_shapes_that_do_not_run_are_a_failure_only_if_they_were_given(inspect):
    assert "does not fit the filters" in inspect(residual_block(), "--json")["problem"]
    assert "does not fit the filters" in inspect(residual_block(), "--shape", "x=1x3x6x6", status=1)


def test_a_name_cannot_steer_the_terminal(inspect):
    b = Builder()
    x = b.input(values=numpy.ones(3, numpy.float32), name="a\x1b[2J\n", fixed=True)
    text = inspect(b.model(b.QuickGelu(b.Relu(x, name="b\x1b[2J\n7"), name="c\x1b[2J")))
    assert "\x1b" not in text
    assert text.count("[2J") == 4


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        *[(f"--shape {text}", "--shape takes") for text in ("1x8", "x=1x", "x=-1", "x=1y2", "x=x")],
        ("--shape z=1", "no input 'z'"),
        ("--shape x=1x8", "does not fit"),
        ("--shape x=99999x8x9999x9999", "more than 2147483647 elements"),
        ("--shape x=1x8x6x6 --shape x=1x8x6x6", "twice"),
        ("--profile --device cpu", "needs a GPU"),
    ],
)
def test_a_wrong_call_is_named(inspect, flags, complaint):
    assert complaint in inspect(residual_block(), *flags.split(), status=2)


def test_a_file_that_is_no_model_is_named(inspect):
    assert "not an ONNX file" in inspect(residual_block()[:500], status=1)


def test_a_profile_without_that_gpu_fails(inspect):
    device = "cuda:0" if gpu_problem() else "cuda:63"
    assert device in inspect(residual_block(), "--profile", "--device", device, *SHAPE, status=1)


@pytest.mark.gpu
def test_a_profile_times_each_step(inspect):
    plan = inspect(residual_block(), "--json", "--profile", *SHAPE)["plan"]
    assert len(plan) == 5
    assert all(entry["kernel"] and entry["microseconds"] > 0 for entry in plan)
