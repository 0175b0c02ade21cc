"""A newcomer's mistakes are answered with what to do next, and no wait is silent."""

import signal

import numpy
import onnx
import pytest
import tensorbus as tb
from onnx import numpy_helper
from serve.tools import await_subscriber, finish, rows, started, tensorbus

from serve import models


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numpy.save("x.npy", rows(1))
    for name in "double", "colour":
        models.write(name, tmp_path).rename(f"{name}.onnx")


def assert_says(process, words):
    assert any(words in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    finish(process)


def test_each_wait_says_what_it_is_for():
    run = ["run", "double.onnx", "--device", "cpu", "--in", "quiet", "--out"]
    with (
        started("pub", "a", "x.npy", "--wait", 2) as pub,
        started("echo", "typo") as echo,
        started(*run, "b", "--wait", 1) as unheard,
        started("record", "typo", "-o", "a.mcap") as record,
        started(*run, "c") as unfed,
    ):
        assert_says(pub, "waiting for 2 subscribers of 'a'")
        assert_says(echo, "'typo' has no publisher")
        assert_says(record, "'typo' has no publisher")
        assert_says(unheard, "waiting for 1 subscriber")
        assert_says(unfed, "'quiet' has no publisher")


def test_run_names_the_one_silent_topic_and_not_the_drops_that_follow(tmp_path):
    model = models.write("sum_and_difference", tmp_path)
    words = ["run", model, "--device", "cpu", "--in", "a=left", "b=typo", "--out", "out"]
    with started(*words) as run, tb.Publisher("left") as publisher:
        await_subscriber(publisher, run)
        for _ in range(10):
            publisher.send(rows(1))
        notes = (line for line in run.stderr if "publisher" in line)
        assert "'typo' has no publisher" in next(notes)
        run.send_signal(signal.SIGINT)
        assert list(notes) == []


def test_run_tells_of_drops_before_its_end():
    words = ["run", "double.onnx", "--device", "cpu", "--in", "in", "--out", "out", "--wait", 1]
    with started(*words) as run, tb.Publisher("in") as publisher:
        await_subscriber(publisher, run)
        for _ in range(10):
            publisher.send(rows(1))
        with tb.Subscriber("out"):
            assert_says(run, "dropped; with --delivery lossless")


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("pub a x.npy", 0, "'a' had no subscriber; --wait 1"),
        ("pub a", 2, "tensorbus: files is required"),
        ("record a -o a.mcap --buffer 256", 2, "--buffer: expected 1MiB or more"),
        ("run double.onnx --in x.npy --out b", 2, "'x.npy' is a file. Name a topic"),
        ("run robot.yaml", 2, "a pipeline file is TOML"),
        ("run colour.onnx --in a --out b --bgr --count 0", 0, "pixels stay from 0 to 255"),
    ],
)
def test_a_mistake_gets_its_hint(command, status, words):
    result = tensorbus(*command.split())
    assert result.returncode == status
    assert words in result.stderr


def test_scaled_pixels_get_no_hint():
    command = "run colour.onnx --in a --out b --normalize unit --count 0"
    result = tensorbus(*command.split())
    assert (result.returncode, "pixels stay" in result.stderr) == (0, False)


def test_habits_of_onnx_runtime_are_answered(tmp_path):
    with pytest.raises(TypeError, match="not hold a model's bytes"):
        tb.Model((tmp_path / "double.onnx").read_bytes())
    for names in None, ["y"]:
        with pytest.raises(TypeError, match="the inputs come first"):
            tb.Model("double.onnx").run(names, {"x": rows(1)})


def test_weights_that_were_left_behind_are_named(tmp_path):
    model = onnx.load("double.onnx")
    model.graph.initializer.append(numpy_helper.from_array(rows(1), "w"))
    model.graph.node[-1].CopyFrom(onnx.helper.make_node("Add", ["x", "w"], ["y"]))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    (tmp_path / "m.data").unlink()
    with pytest.raises(tb.Error, match=r"m\.data.*keep it beside the model"):
        tb.Model("m.onnx")
