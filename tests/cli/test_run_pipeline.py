"""`tensorbus run` from frames to results, and with a file of several models."""

import json
import signal

import numpy
import onnx
import pytest
import tensorbus as tb
from serve.rig import arrays_of, solid
from serve.tools import (
    DEVICES,
    assert_same,
    await_message,
    await_subscriber,
    finish,
    rows,
    started,
    tensorbus,
)

from serve import models

CHAIN = """\
# The second stage reads what the first publishes.
delivery = "lossless"
threads = 1

[[stage]]
model = "nets/look.onnx"
in = "camera"
out = "seen"
resize = [6, 4]
normalize = "unit"
bgr = true

[[stage]]
model = "nets/colour.onnx"
in = { image = "seen" }
out = "labels"
top_k = 2
no-softmax = true
out_device = "cpu"
"""


@pytest.fixture
def chain(tmp_path):
    (tmp_path / "nets").mkdir()
    for name in ("look", "colour"):
        models.write(name, tmp_path / "nets")
    (tmp_path / "chain.toml").write_text(CHAIN)
    return tmp_path / "chain.toml"


@pytest.mark.parametrize("device", DEVICES)
def test_one_command_turns_a_png_into_boxes_and_says_where_the_time_went(tmp_path, device):
    from PIL import Image

    Image.fromarray(solid((255, 0, 0), 64, 128)).save(tmp_path / "red.png")
    flags = "--resize 32x32 --letterbox --pad 0 --normalize unit --nms 0.5 --count 2 --json"
    flags += f" --in camera --out boxes --device {device} --out-device cpu"
    with (
        tb.Subscriber("boxes") as results,
        started("run", models.write("yolo", tmp_path), *flags.split()) as server,
    ):
        assert tensorbus("pub", "camera", *[tmp_path / "red.png"] * 2, "--wait", 1).returncode == 0
        for _ in range(2):
            boxes = arrays_of(await_message(results, server))["boxes"]
            numpy.testing.assert_allclose(boxes, [[16, 24, 48, 40]], atol=0.01)
        output, errors = finish(server)
    stages = ["preprocess", "model", "postprocess"] if device == "cpu" else ["gpu"]
    summary = json.loads(output)
    assert list(summary["latency_us"]) == [*stages, "publish", "total"]
    assert summary["joined"] == (device != "cpu")
    assert [line.split()[1] for line in errors.splitlines() if "p99" in line][:-2] == stages


def test_a_model_may_have_more_threads_than_preprocessing_can_use(tmp_path):
    flags = "--in in --out out --device cpu --threads 65 --normalize unit --count 0"
    result = tensorbus("run", models.write("colour", tmp_path), *flags.split())
    assert result.returncode == 0, result.stderr


def test_cameras_of_a_batch_get_their_own_topics(tmp_path):
    flags = "--in a --in b --out a/y --out b/y --batch-wait 30s --count 2 --device cpu --json"
    with (
        tb.Subscriber("a/y") as first,
        tb.Subscriber("b/y") as second,
        started("run", models.write("double", tmp_path), *flags.split()) as server,
    ):
        for topic, start in (("b", 10), ("a", 0)):
            with tb.Publisher(topic) as camera:
                await_subscriber(camera, server)
                camera.send(rows(1, start))
        assert_same(await_message(first, server).tensor, 2 * rows(1))
        assert_same(await_message(second, server).tensor, 2 * rows(1, 10))
        assert json.loads(finish(server)[0])["runs"] == 1


def test_the_summary_counts_what_found_no_match(tmp_path):
    flags = "--in one two --out out --match 2ms --count 1 --device cpu"
    with (
        started("run", models.write("sum_and_difference", tmp_path), *flags.split()) as server,
        tb.Publisher("one") as one,
        tb.Publisher("two") as two,
    ):
        for source, stamps in ((one, [0, 5, 20]), (two, [7])):
            await_subscriber(source, server)
            for stamp in stamps:
                source.send(rows(1), stamp_ns=stamp * 10**6)
        assert "4 received, 1 published, 0 rejected, 0 dropped, 2 unmatched" in finish(server)[1]


def test_names_of_inputs_and_outputs_may_hold_an_equals_sign(tmp_path):
    model = onnx.compose.add_prefix(models.build("accumulate"), "k=1/")
    onnx.save(model, tmp_path / "m.onnx")
    flags = "--in k=1/x=in --state k=1/next=k=1/total --publish k=1/y --out out --device cpu"
    with (
        tb.Subscriber("out") as results,
        started("run", tmp_path / "m.onnx", *flags.split()) as server,
        tb.Publisher("in") as source,
    ):
        await_subscriber(source, server)
        for count in (1, 2):
            source.send(rows(1))
            assert_same(await_message(results, server).tensor, -count * rows(1))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--resize 6by4",
            "--resize: expected a width and a height, such as 640x480, but got '6by4'",
        ),
        ("--resize 6x4 --resize 6x4", "--resize"),
        ("--crop 1,2,3", "--crop: expected a corner"),
        ("--filter cubic", "--filter: expected antialias, bilinear or nearest, but got 'cubic'"),
        ("--top-k 1 --argmax", "--argmax: it cannot go with --top-k"),
        ("--nms 45", "--nms: expected a number from 0 to 1"),
        ("--pad 0", "--pad: it needs --letterbox"),
        ("--batch-wait 5", "--batch-wait: expected a time with its unit"),
        ("--spin 9e9s", "from 0 to 285 years, but got '9e9s'"),
        ("--spin=-1s", "from 0 to 285 years, but got '-1s'"),
        ("--out second", "more than one --out needs --batch-wait"),
        ("--state seen", "--state: expected OUTPUT=INPUT"),
        ("--memory-limit 1XB", "--memory-limit: expected a size"),
    ],
)
def test_a_wrong_value_is_explained_before_the_model_is_loaded(flags, message):
    result = tensorbus("run", "absent.onnx", "--in", "in", "--out", "out", *flags.split())
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize("device", DEVICES)
def test_a_file_chains_models_in_one_process_and_shows_each_topic(chain, device):
    with (
        tb.Subscriber("seen", delivery="lossless") as seen,
        tb.Subscriber("labels", delivery="lossless") as labels,
        started("run", chain, "--device", device, "--count", 9, "--json", cwd="/") as server,
        tb.Publisher("camera") as camera,
    ):
        await_subscriber(camera, server)
        publishers = [peer for topic in tb.topics() for peer in topic.publishers]
        assert [peer.process.pid for peer in publishers].count(server.pid) == 2
        for index in range(9):
            camera.send(solid(numpy.roll([0, 102, 255], index)), stamp_ns=index)
            assert await_message(seen, server).tensor.device == device
            message = await_message(labels, server)
            assert message.stamp_ns == index
            assert arrays_of(message)["labels"].tolist() == [-index % 3, (1 - index) % 3]
            numpy.testing.assert_allclose(arrays_of(message)["scores"], [1, 0.4], atol=1e-4)
        first, second = json.loads(finish(server)[0])["stages"]
    assert (first["out"], first["published"]) == ("seen", 9)
    assert (second["out"], second["published"], second["bytes_copied"]) == ("labels", 9, 0)


def test_ctrl_c_ends_every_stage_of_a_file_that_windows_saved(chain):
    path = chain.with_name("CHAIN.TOML")
    path.write_text(CHAIN, encoding="utf-8-sig", newline="\r\n")
    with started("run", path, "--device", "cpu") as server:
        assert "stage 'seen': running" in server.stderr.readline()
        assert "stage 'labels': running" in server.stderr.readline()
        server.send_signal(signal.SIGINT)
        assert finish(server)[1].count("0 received") == 2


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("top_k = 2", "topk = 2", 2, ":17: topk: there is no such key"),
        ("top_k = 2", "top_k = 2.5", 2, ":17: top_k: expected a whole number from 1 up"),
        (
            "top_k = 2",
            "top_k = [2]",
            2,
            ":17: top_k: expected K, but got a value of the type array",
        ),
        ("top_k = 2", "top_k = 2\ntop-k = 3", 2, ":18: top-k: it is given twice"),
        ("top_k = 2", "", 2, ":18: no_softmax: it needs top_k"),
        ("bgr = true", 'bgr = "false"', 2, ":11: bgr: expected true or false"),
        ('"unit"', "unit", 2, ":10: "),
        ("threads = 1", "threads = 0", 2, ":3: threads: expected a whole number"),
        ("threads = 1", "count = 1", 2, ":3: count: it is for the whole pipeline"),
        ('out = "seen"', "", 2, ":5: out is required"),
        ('model = "nets/look.onnx"', "", 2, ":5: model is required"),
        ("nets/colour", "nets/absent", 1, ":13: cannot load the model"),
        ("{ image =", "{ picture =", 2, ":13: the model has no input 'picture'"),
        (CHAIN, "", 2, ": it has no [[stage]]"),
        (CHAIN, "[stage]", 2, ":1: stage: start each with [[stage]]"),
        (CHAIN, "#" * 2**21, 2, ": a pipeline file may have at most 1.0 MiB"),
        (CHAIN, CHAIN.encode("utf-16-le").decode(), 2, ": it is UTF-16"),
    ],
    ids=lambda value: str(value)[:20].replace("\0", ""),
)
def test_a_files_errors_name_the_file_the_line_and_the_key(chain, old, new, status, message):
    chain.write_text(CHAIN.replace(old, new))
    result = tensorbus("run", chain, "--device", "cpu", "--count", 0)
    assert result.returncode == status
    assert f"tensorbus: {chain}{message}" in result.stderr


@pytest.mark.parametrize("word", ["imagenet", "unit", "fp16", "tensorbus", "nearest"])
def test_a_bare_word_is_told_to_take_quotes(chain, word):
    chain.write_text(CHAIN.replace('"unit"', word))
    assert tensorbus("run", chain).stderr.endswith(". If it is text, it needs quotes\n")


def test_a_file_takes_only_the_flags_that_suit_every_stage(chain):
    result = tensorbus("run", chain, "--top-k", 3)
    assert result.returncode == 2
    assert "--top-k is for one model" in result.stderr


@pytest.mark.parametrize("flag", ["--spin", "--threads"])
def test_a_wrong_flag_beside_a_file_is_named_as_a_flag(chain, flag):
    result = tensorbus("run", chain, flag, "some")
    assert result.returncode == 2
    assert f"tensorbus: {flag}: expected a" in result.stderr
