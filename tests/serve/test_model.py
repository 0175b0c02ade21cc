import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy
import onnx
import pytest
import tensorbus as tb
from serve.tools import DEVICES, assert_same, host, on, rows

from serve import models


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def load(tmp_path):
    return lambda name, *arguments, **keywords: tb.Model(
        models.write(name, tmp_path), *arguments, **keywords
    )


def floats(*values):
    return numpy.array(values, "float32")


def test_a_model_describes_its_inputs_and_outputs(load):
    model = load("overridable")
    described = [(port.name, port.dtype, port.shape, port.optional) for port in model.inputs]
    assert described == [("x", "float32", ("n", 4), False), ("bias", "float32", (4,), True)]
    assert [(port.name, port.device) for port in model.outputs] == [("y", "cpu")]
    assert (model.device, model.provider, model.nodes_left) == ("cpu", "cpu", [])
    assert load("any_shape").inputs[0].shape is None


def test_each_answer_belongs_to_its_own_input_and_nothing_is_copied(load, device):
    model = load("double", device)
    # More addresses than there are cached bindings, each used twice.
    inputs = [on(device, rows(2, start)) for start in range(100)]
    outputs = [model.run({"x": x})["y"] for x in inputs * 2]
    for index, y in enumerate(outputs):
        assert y.device == device
        assert_same(y, 2 * rows(2, index % 100))
    stats = model.stats
    assert (stats.runs, stats.bytes_copied, stats.nodes_left) == (200, 0, 0)
    assert (stats.captures, stats.replays) == ((0, 0) if device == "cpu" else (1, 200))


def test_outputs_are_written_into_the_memory_given(load, device):
    model = load("sum_and_difference", device)
    gap = tb.allocate((3, 4), "float32", device)
    model.run({"b": on(device, rows(3)), "a": on(device, rows(3, 5))}, {"gap": gap})
    assert_same(gap, numpy.full((3, 4), 5, "float32"))
    assert model.stats.bytes_copied == 0


def test_tensors_that_ran_before_are_checked_again_if_anything_differs(load, device):
    model = load("sum_and_difference", device)
    a, b, y = on(device, rows(4, 100)), on(device, rows(4)), on(device, rows(4))
    for inputs, name, expected in (
        ({"a": a, "b": b}, "gap", rows(4, 100) - rows(4)),
        ({"a": a, "b": b}, "gap", rows(4, 100) - rows(4)),
        ({"b": a, "a": b}, "gap", rows(4) - rows(4, 100)),
        ({"a": a, "b": b}, "sum", rows(4, 100) + rows(4)),
        ({"a": a.permute(1, 0), "b": b}, "sum", rows(4, 100).T + rows(4)),
    ):
        model.run(inputs, {name: y})
        assert_same(y, expected)
    with pytest.raises(ValueError, match="int32"):
        model.run({"a": a.reinterpret("int32"), "b": b}, {"sum": y})
    with tb.Publisher("out", device=device) as publisher:
        publisher.send(y)
    with pytest.raises(ValueError, match="read-only"):
        model.run({"a": a, "b": b}, {"sum": y})


def test_outputs_are_sent_without_a_copy(load, device):
    model = load("sum_and_difference", device)
    with tb.Subscriber("out") as subscriber, tb.Publisher("out", device=device) as publisher:
        outputs = model.run({"a": rows(2), "b": rows(2)})
        publisher.send(outputs)
        message = subscriber.receive(10)
        assert message["sum"].ptr == outputs["sum"].ptr
        assert_same(message["sum"], 2 * rows(2))


def test_a_message_is_taken_as_it_is(load, device):
    with tb.Subscriber("in") as subscriber, tb.Publisher("in", device=device) as publisher:
        publisher.send(rows(2))
        publisher.send({"b": rows(1), "a": rows(1, 3)})
        lone, pair = subscriber.receive(10), subscriber.receive(10)
    assert_same(load("double", device).run(lone)["y"], 2 * rows(2))
    assert_same(load("sum_and_difference", device).run(pair)["gap"], rows(1, 3) - rows(1))
    with pytest.raises(ValueError, match="no input 'b'"):
        load("double", device).run(pair)


def test_the_batch_may_grow_and_shrink_at_one_address(load, device):
    model = load("double", device)
    x, y = on(device, rows(8)), tb.allocate((8, 4), "float32", device)
    for count in (1, 8, 1, 0, 3, 8):
        assert_same(model.run(x[:count])["y"], 2 * rows(count))
        tb.copy(y, numpy.zeros((8, 4), "float32"))
        model.run({"x": x[:count]}, {"y": y[:count]})
        assert_same(y[:count], 2 * rows(count))
        assert not host(y)[count:].any()


def test_a_host_input_that_is_changed_in_place_is_read_on_every_run(load, device):
    model, x = load("double", device), rows(2)
    for start in range(5):
        x[:] = rows(2, start)
        assert_same(model.run(x)["y"], 2 * x)
    assert model.stats.bytes_copied == (0 if device == "cpu" else 5 * x.nbytes)


@pytest.mark.parametrize("name", ["scalar", "any_shape"])
def test_scalars_pass(load, device, name):
    model = load(name, device)
    for value in (1, 2, 3):
        assert_same(
            model.run(numpy.array(value, "float32"))["y"], numpy.array(2 * value, "float32")
        )


def test_an_undeclared_shape_costs_one_copy_and_is_then_known(load):
    model = load("stack")
    for count in (2, 2, 3, 2, 3):
        assert_same(model.run(rows(count))["y"], numpy.concatenate([rows(count)] * 2))
    assert (model.stats.copies, model.stats.bytes_copied) == (2, rows(2 * 2 + 2 * 3).nbytes)


@pytest.mark.parametrize("name", ["nonzero", "misnamed"])
def test_a_shape_that_depends_on_the_values_is_right_each_time(load, device, name, capfd):
    model = load(name, device)
    for values in ([1, 1, 1], [1, 1, 1], [0, 1, 0], [0, 0, 0], [1, 0, 1], [1, 0, 1], [1, 1, 1]):
        assert_same(model.run(floats(*values))["y"], numpy.array(numpy.nonzero(values)))
    assert model.stats.runs == 7
    assert capfd.readouterr().err == ""


def test_a_wrongly_declared_output_is_right_each_time(load, device):
    model = load("misdeclared", device)
    for count in (1, 3, 3, 1, 2):
        assert_same(model.run(rows(count))["y"], 2 * rows(count))


def test_an_output_may_be_a_constant_or_an_input_passed_through(load, device):
    model = load("odd_outputs", device)
    for start in range(3):
        x = on(device, rows(2, start))
        given = {name: on(device, numpy.zeros((2, 4), "float32")) for name in ("x", "y")}
        given["constant"] = on(device, floats(0, 0))
        for outputs in (model.run({"x": x}), model.run({"x": x}, given)):
            assert_same(outputs["x"], rows(2, start))
            assert_same(outputs["y"], 2 * rows(2, start))
            assert_same(outputs["constant"], floats(3, 4))


def test_an_output_that_is_listed_twice_is_one_output(load, device):
    model = load("listed_twice", device)
    assert [port.name for port in model.outputs] == ["y"]
    assert_same(model.run(floats(0, 5))["y"], numpy.array([[1]]))


def test_a_model_may_have_no_input_and_nothing_to_compute(load, device):
    model = load("constant", device)
    for _ in range(2):
        assert_same(model.run({})["y"], floats(-3, -4))


def test_a_passed_through_input_is_read_before_another_output_overwrites_it(load, device):
    x, kept = on(device, rows(2)), tb.allocate((2, 4), "float32", device)
    load("odd_outputs", device).run({"x": x}, {"y": x, "x": kept})
    assert_same(kept, rows(2))
    assert_same(x, 2 * rows(2))


def test_an_initializer_may_be_overridden_or_not(load, device):
    model, bias = load("overridable", device), floats(0, 0, 0, 0)
    for value in (10, 20):
        bias[:] = value
        assert_same(model.run({"x": rows(1), "bias": bias})["y"], rows(1) + value)
        assert_same(model.run({"x": rows(1)})["y"], rows(1) + floats(1, 2, 3, 4))


def test_recurrent_state_in_one_buffer_advances_once_a_run(load, device):
    model, state = load("recurrent", device), on(device, floats([1, 0]))
    for expected in ([1, 1], [2, 1], [3, 2], [5, 3], [8, 5]):
        model.run({"state": state}, {"next": state})
        assert_same(state, floats(expected))


def test_bool_and_bfloat16_pass(load, device):
    flag, x = numpy.array([True, False]), numpy.array([1.5, -3], ml_dtypes.bfloat16)
    outputs = load("choose", device).run({"flag": on(device, flag), "x": on(device, x)})
    assert_same(outputs["other"], ~flag)
    assert_same(outputs["wide"], floats(1.5, -3))
    assert host(outputs["same"]).tobytes() == x.tobytes()


def test_strided_tensors_are_copied_and_counted(load, device):
    model, wide = load("double", device), on(device, numpy.zeros((2, 8), "float32"))
    model.run({"x": on(device, rows(4))[::2]}, {"y": wide[:, ::2]})
    assert_same(wide[:, ::2], 2 * rows(4)[::2])
    assert not host(wide)[:, 1::2].any()
    assert (model.stats.copies, model.stats.bytes_copied) == (2, 64)


def test_fixed_addresses_stage_every_tensor_and_count_it(load, device):
    model = load("double", device, fixed_addresses=True)
    counts = [*range(1, 21), 1, 20]  # More shapes than get buffers of their own.
    outputs = [model.run(on(device, rows(count, count)))["y"] for count in counts]
    for count, y in zip(counts, outputs, strict=True):
        assert_same(y, 2 * rows(count, count))
    assert model.stats.bytes_copied == 2 * sum(
        rows(count).nbytes for count in counts if count <= 16
    )


def test_threads_share_one_model(load, device):
    model, barrier = load("double", device), threading.Barrier(4)

    def work(thread):
        stream = tb.Stream(device)
        barrier.wait(30)
        for start in range(1000 * thread, 1000 * thread + 100):
            x = on(device, rows(64, start), stream)
            assert_same(model.run(x, stream=stream)["y"], 2 * rows(64, start))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert model.stats.runs == 400


@pytest.mark.parametrize("name", ["double", "stack"])
def test_a_finished_run_has_let_go_of_its_inputs(load, name):
    model, x = load(name), rows(2)
    alive = weakref.ref(x)
    outputs = model.run(x)
    del x, model
    assert alive() is None
    assert_same(outputs["y"][1], (2 if name == "double" else 1) * rows(2)[1])


def test_external_data_is_found_beside_the_model(tmp_path, device):
    weights = numpy.arange(1024, dtype="float32").reshape(256, 4)
    model = models.build("double")
    model.graph.node[0].input[1] = "weights"
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    assert_same(tb.Model(tmp_path / "m.onnx", device).run(rows(256))["y"], 2 * weights)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(tb.Error, match=r"m\.onnx.*weights\.bin"):
        tb.Model(tmp_path / "m.onnx", device)


def test_a_provider_that_takes_nothing_still_gives_the_answer_and_lists_the_nodes(load):
    if "AzureExecutionProvider" not in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("this ONNX Runtime has no second provider")
    model = load("double", provider="azure")
    assert_same(model.run(rows(2))["y"], 2 * rows(2))
    assert (model.provider, model.stats.nodes_left) == ("azure", 1)
    assert model.nodes_left[0].startswith("Add")


MISALIGNED = numpy.frombuffer(bytearray(17), "float32", 4, offset=1).reshape(1, 4)


@pytest.mark.parametrize(
    ("inputs", "outputs", "error", "message"),
    [
        ({"a": rows(1)}, None, ValueError, r"'b' \(float32 \[n, 4\]\) is missing"),
        ({"a": rows(1), "c": rows(1)}, None, ValueError, "no input 'c'; it has 'a', 'b'"),
        (
            {"a": rows(1).T},
            None,
            ValueError,
            r"expected float32 \[n, 4\], but got float32 \[4, 1\]",
        ),
        ({"a": rows(1).astype("f8")}, None, ValueError, r"but got float64 \[1, 4\]"),
        ({"a": MISALIGNED, "b": rows(1)}, None, BufferError, "misaligned"),
        ({"a": rows(2), "b": rows(3)}, None, ValueError, r"failed on 'a' \[2, 4\], 'b' \[3, 4\]"),
        ({"a": [1.0]}, None, TypeError, "list"),
        ({1: rows(1)}, None, TypeError, "name"),
        (rows(1), None, TypeError, "must be a dict"),
        (None, {}, ValueError, "name an output: 'sum', 'gap'"),
        (None, {"z": rows(1)}, ValueError, "no output 'z'"),
        (None, {"sum": rows(2)}, ValueError, "failed on"),
        (None, {"sum": numpy.broadcast_to(rows(1), (1, 4))}, ValueError, "read-only"),
        (None, dict.fromkeys(["sum", "gap"], rows(1)), ValueError, "share memory"),
    ],
)
def test_a_wrong_run_is_explained_and_the_next_works(load, inputs, outputs, error, message):
    model, right = load("sum_and_difference"), {"a": rows(1), "b": rows(1)}
    with pytest.raises(error, match=message) as caught:
        model.run(right if inputs is None else inputs, outputs)
    assert "onnxruntime::" not in str(caught.value)
    assert_same(model.run(right)["sum"], 2 * rows(1))
    assert model.stats.runs == 1


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (models.build("double").SerializeToString()[:40], "cut off"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\3\4", "zip archive"),
        (models.build("strings").SerializeToString(), "'words' holds strings"),
    ],
    ids=["missing", "empty", "cut", "pointer", "checkpoint", "strings"],
)
def test_a_file_that_cannot_be_loaded_is_named_with_the_cause(tmp_path, contents, cause):
    path = tmp_path / "my model.onnx"
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(tb.Error, match=f"my model.onnx.*{cause}"):
        tb.Model(path)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"device": "cuda:63"}, tb.Error, "cuda:63"),
        ({"device": "tpu"}, ValueError, "tpu"),
        ({"precision": "int8"}, ValueError, "fp32, fp16 or bf16, but got 'int8'"),
        ({"precision": "fp16"}, ValueError, "fp16 needs the tensorbus provider on a GPU"),
        ({"provider": "magic"}, tb.Error, "no provider 'magic'.*cpu"),
        ({"provider": "/no/such.so"}, tb.Error, "/no/such.so"),
        ({"provider": "tensorbus", "device": "cpu"}, ValueError, "on a GPU, not on cpu"),
        ({"provider_options": {"speed": 11}}, ValueError, "no option 'speed'"),
        ({"threads": -1}, ValueError, "threads"),
    ],
)
def test_options_that_cannot_be_met_are_errors(load, keywords, error, message):
    with pytest.raises(error, match=message):
        load("double", **keywords)


def python(code, **variables):
    command = [sys.executable, "-c", f"import os, sys, tensorbus as tb\n{code}"]
    environment = {k: v for k, v in (os.environ | variables).items() if v is not None}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_a_wrong_library_variable_is_named(tmp_path):
    result = python("tb.Model('m.onnx')", TENSORBUS_ORT_LIBRARY=str(tmp_path / "gone.so"))
    assert "gone.so', which TENSORBUS_ORT_LIBRARY names" in result.stderr


@pytest.mark.parametrize(("before", "after"), [(None, "1"), ("0", "0")])
def test_telemetry_is_turned_off_unless_the_user_has_chosen(tmp_path, before, after):
    # The library named does not exist, so that nothing starts with telemetry on.
    code = "try: tb.Model('m.onnx')\nexcept tb.Error: os.system('echo $ORT_DISABLE_TELEMETRY')"
    library = str(tmp_path / "gone.so")
    result = python(code, ORT_DISABLE_TELEMETRY=before, TENSORBUS_ORT_LIBRARY=library)
    assert result.stdout.strip() == after


def test_a_forked_child_is_told_to_load_its_own_model_and_can_exit(tmp_path):
    result = python(f"""
import numpy
model = tb.Model({str(models.write("double", tmp_path))!r}, threads=2)
if os.fork() == 0:
    try: model.run(numpy.zeros((1, 4), "float32"))
    except tb.Error as error: print(error)
    del model
    sys.stdout.flush()
    os._exit(0)
print(os.wait()[1])""")
    assert result.stdout.endswith("Load it again in the child process\n0\n"), result.stderr


def test_a_lack_of_memory_is_not_blamed_on_the_arguments(tmp_path):
    model = tb.Model(models.write("hungry", tmp_path))
    with pytest.raises(tb.LimitError, match="the model ran out of memory on 'shape'"):
        model.run(numpy.array([2**56]))
    assert_same(model.run(numpy.array([3]))["y"], numpy.zeros(1, "float32"))
