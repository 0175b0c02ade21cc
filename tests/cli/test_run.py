import json
import os
import signal

import numpy
import onnx
import pytest
import tensorbus as tb
from serve.tools import (
    DEVICES,
    assert_same,
    await_message,
    await_subscriber,
    finish,
    rows,
    started,
    tensorbus,
    wait_until,
)

from serve import models


@pytest.fixture
def run(tmp_path):
    def start(model, flags, device="cpu"):
        path = models.write(model, tmp_path)
        return started("run", path, "--out", "out", "--device", device, "--json", *flags.split())

    return start


@pytest.fixture
def results():
    with tb.Subscriber("out", depth=64) as subscriber:
        yield subscriber


def summary_of(server):
    return json.loads(finish(server)[0])


@pytest.mark.parametrize("device", DEVICES)
def test_each_input_gives_one_result_with_its_stamp_and_frame(run, results, device):
    counts = [1, 3, 0, 1]
    with (
        run("double", "--in in --count 4", device) as server,
        tb.Publisher("in", device=device) as source,
    ):
        await_subscriber(source, server)
        for count in counts:
            source.send(rows(count), stamp_ns=count + 100, frame_id=f"eye {count}")
            message = await_message(results, server)
            assert (message.stamp_ns, message.frame_id) == (count + 100, f"eye {count}")
            assert message["y"].device == device
            assert_same(message["y"], 2 * rows(count))
        summary = summary_of(server)
    assert (summary["received"], summary["published"], summary["bytes_copied"]) == (4, 4, 0)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("camera", "model", "output", "copies"),
    [("cpu", "cuda:0", "cuda:0", 1), ("cpu", "cuda:0", "cpu", 2), ("cpu", "cpu", "cuda:0", 1)],
)
def test_each_change_of_device_is_one_counted_copy(run, results, camera, model, output, copies):
    flags = f"--in in --count 3 --out-device {output}"
    with run("double", flags, model) as server, tb.Publisher("in", device=camera) as source:
        await_subscriber(source, server)
        for start in range(3):
            source.send(rows(1000, start))
            message = await_message(results, server)
            assert message.tensor.device == output
            assert_same(message.tensor, 2 * rows(1000, start))
        assert summary_of(server)["bytes_copied"] == 3 * copies * rows(1000).nbytes


@pytest.mark.gpu
def test_a_model_on_the_cpu_reads_a_gpu_topic(run, results):
    with run("double", "--in in") as server, tb.Publisher("in", device="cuda:0") as source:
        await_subscriber(source, server)
        source.send(rows(2))
        assert_same(await_message(results, server).tensor, 2 * rows(2))


@pytest.mark.parametrize("device", DEVICES)
def test_an_output_whose_shape_is_known_only_after_the_run_arrives(run, results, device):
    with run("nonzero", "--in in", device) as server, tb.Publisher("in") as source:
        await_subscriber(source, server)
        for values in ([1, 0, 1], [0, 0, 0], [1, 1, 1], [1, 1, 1]):
            source.send(numpy.array(values, "float32"))
            assert_same(await_message(results, server)["y"], numpy.array(numpy.nonzero(values)))


def test_bad_messages_are_reported_and_counted_and_the_loop_goes_on(run, results):
    good = numpy.zeros(4, "float32")
    bad = [good.astype("uint8"), rows(1), good[:3], {"left": good, "right": good}]
    with (
        run("fold", "--in in --count 1 --delivery lossless") as server,
        tb.Publisher("in") as source,
    ):
        await_subscriber(source, server)
        for contents in [*bad, good]:
            source.send(contents, timeout=30)
        assert await_message(results, server).tensor.shape == (2, 2)
        output, errors = finish(server)
    assert "message 0 of 'in': the input 'x' expected float32 [n], but got uint8 [4]" in errors
    assert "message 1 of 'in': the input 'x' expected float32 [n], but got float32 [1, 4]" in errors
    assert "message 2 of 'in': the model failed on 'x' [3]" in errors
    assert "expected tensors named 'x', or a lone tensor, but got 'left', 'right'" in errors
    assert "5 received, 1 published, 4 rejected" in errors
    assert json.loads(output)["rejected"] == 4


def test_a_flood_of_one_mistake_does_not_flood_the_log(run):
    with (
        run("double", "--in in --count 1 --delivery lossless") as server,
        tb.Publisher("in") as source,
    ):
        await_subscriber(source, server)
        for contents in [rows(1).T] * 200 + [rows(1)]:
            source.send(contents, timeout=30)
        output, errors = finish(server)
    assert json.loads(output)["rejected"] == 200
    assert errors.count("expected") < 50


def test_tensors_of_one_message_go_to_the_inputs_of_their_names(run, results):
    with run("sum_and_difference", "--in in") as server, tb.Publisher("in") as source:
        await_subscriber(source, server)
        source.send({"b": rows(1), "note": rows(2), "a": rows(1, 7)})
        message = await_message(results, server)
    assert list(message.names) == ["sum", "gap"]
    assert_same(message["gap"], numpy.full((1, 4), 7, "float32"))


@pytest.mark.parametrize(
    "topics", ["--in a=one --in b=two", "--in one --in two", "--in one --in b=two"]
)
def test_lossless_topics_are_paired_in_order(run, results, topics):
    with (
        run("sum_and_difference", f"{topics} --delivery lossless") as server,
        tb.Publisher("one") as one,
        tb.Publisher("two") as two,
    ):
        for source, step in ((two, 1), (one, 10)):
            await_subscriber(source, server)
            for index in range(3):
                source.send(rows(1, step * index), stamp_ns=step * index)
        for index in range(3):
            message = await_message(results, server)
            assert message.stamp_ns == 10 * index
            assert_same(message["gap"], numpy.full((1, 4), 9 * index, "float32"))


def test_with_latest_a_waiting_message_gives_way_to_a_newer_one(run, results):
    with (
        run("sum_and_difference", "--in a=fast --in b=slow --count 1") as server,
        tb.Publisher("fast") as fast,
        tb.Publisher("slow") as slow,
    ):
        await_subscriber(fast, server)
        await_subscriber(slow, server)
        for start in range(3):
            fast.send(rows(1, start))
        slow.send(rows(1))
        assert_same(await_message(results, server)["gap"], numpy.full((1, 4), 2, "float32"))
        assert summary_of(server)["dropped"] == 2


def test_wait_holds_results_back_until_someone_listens(run):
    with run("double", "--in in --wait 1 --count 1") as server, tb.Publisher("in") as source:
        await_subscriber(source, server)
        source.send(rows(1))
        with tb.Subscriber("out") as late:
            assert_same(await_message(late, server).tensor, 2 * rows(1))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("waiting_for", ["input", "subscribers", "room"])
def test_a_signal_ends_it_with_a_summary_and_leaves_no_file(run, runtime_dir, number, waiting_for):
    flags = "--in in --delivery lossless" + (" --wait 9" if waiting_for == "subscribers" else "")
    with (
        tb.Subscriber("out", depth=1, delivery="lossless"),
        tb.Publisher("in") as source,
        run("double", flags) as server,
    ):
        assert "running" in server.stderr.readline()
        for _ in range(3 if waiting_for == "room" else 0):
            await_subscriber(source, server)
            source.send(rows(1))
        server.send_signal(number)
        assert summary_of(server)["rejected"] == 0
    assert [name for _, _, names in os.walk(runtime_dir) for name in names] == []


def test_ctrl_c_does_not_wait_for_a_long_run(run):
    with run("endless", "--in in") as server, tb.Publisher("in") as source:
        await_subscriber(source, server)
        source.send(numpy.array(2**62))
        wait_until(lambda: tb.topics()[0].subscribers[0].stats.received, server)
        server.send_signal(signal.SIGINT)
        summary = summary_of(server)
    assert (summary["received"], summary["published"]) == (1, 0)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["y" * 256], "at most 255 bytes"), ([f"y{i}" for i in range(257)], "has 257 outputs")],
)
def test_outputs_that_no_message_can_carry_are_refused_at_the_start(tmp_path, names, message):
    model = models.build("double")
    model.graph.node.extend(onnx.helper.make_node("Neg", ["x"], [name]) for name in names)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(model, tmp_path / "m.onnx")
    result = tensorbus("run", tmp_path / "m.onnx", "--in", "in", "--out", "out", "--count", 0)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--in a=one --in c=two", 2, "no input 'c'; it has 'a', 'b'"),
        ("--in a=one", 2, "no topic feeds the input 'b'"),
        ("--in a=one --in a=two", 2, "more than one topic feeds the input 'a'"),
        ("--in one --in two --in three", 2, "more topics than inputs"),
        ("--in out", 2, "both an input and the output"),
        ("", 2, "--in is required"),
        ("--in in --device cuda:63", 1, "cuda:63"),
        ("--in in --out-device cuda:63", 1, "cuda:63"),
        ("--in in --device npu", 2, "npu"),
        ("--in in --provider magic", 1, "magic"),
        ("--in in --precision fp8", 2, "fp8"),
        ("--in in --delivery all", 2, "latest or lossless"),
        ("--in in --count -1", 2, "--count"),
        ("--in in --provider-option fast", 2, "KEY=VALUE"),
    ],
)
def test_a_wrong_start_is_explained(tmp_path, flags, status, message):
    model = models.write("sum_and_difference", tmp_path)
    result = tensorbus("run", model, "--out", "out", *flags.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


@pytest.mark.parametrize("kept", [None, 30])
def test_a_missing_or_cut_off_model_is_named(tmp_path, kept):
    path = tmp_path / "net.onnx"
    if kept:
        path.write_bytes(models.build("double").SerializeToString()[:kept])
    result = tensorbus("run", path, "--in", "in", "--out", "out")
    assert result.returncode == 1
    assert f"cannot load the model '{path}'" in result.stderr


def test_the_model_may_follow_the_topics_but_not_be_left_out(tmp_path):
    flags = ["--out", "out", "--device", "cpu", "--count", 0, "--in", "one", "two"]
    assert tensorbus("run", *flags, models.write("sum_and_difference", tmp_path)).returncode == 0
    result = tensorbus("run", *flags)
    assert result.returncode == 2
    assert "name a model" in result.stderr
