"""echo, list and doctor, and the program as a whole."""

import json
import os
import signal
import subprocess
import sys

import ml_dtypes
import numpy
import onnxruntime
import pytest
import tensorbus as tb
from serve.tools import DEVICES, await_subscriber, finish, rows, started, tensorbus
from support.gpu import gpu_problem


def echo(messages, *flags, device="cpu", env=None, **keywords):
    with (
        started("echo", "seen", "--count", len(messages), *flags, env=env) as process,
        tb.Publisher("seen", device=device) as publisher,
    ):
        await_subscriber(publisher, process)
        for contents in messages:
            publisher.send(contents, **keywords)
        return finish(process)[0]


def test_echo_prints_each_tensor_with_its_first_values():
    contents = {"a": rows(3) / 2, "b\x1b[2J": numpy.array([True]), "c": numpy.array(7, "int8")}
    assert echo([contents], stamp_ns=5, frame_id="left\neye").splitlines() == [
        "sequence 0  stamp_ns 5  frame_id left\\x0aeye",
        "  a: float32 [3, 4] = [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, ...]",
        "  b\\x1b[2J: bool [1] = [true]",
        "  c: int8 [] = [7]",
    ]


@pytest.mark.parametrize("device", DEVICES)
def test_echo_prints_json_even_without_a_gpu_of_its_own(device):
    contents = {
        'say "é"': rows(2),
        "half": numpy.array([-1.5, 2**-24, numpy.inf, numpy.nan], "float16"),
        "brain": numpy.array(-2.5, ml_dtypes.bfloat16),
        "huge": numpy.array([2**64 - 1], "uint64"),
        "complex": numpy.array([1 + 2j], "complex64"),
        "none": numpy.zeros((2, 0), "int32"),
        "hollow": numpy.zeros((10**12, 0), "uint8"),
        "image": numpy.zeros((100, 100), "uint8"),
    }
    blind = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    line = json.loads(echo([contents], "--json", device=device, env=blind, stamp_ns=-1))
    tensors = line.pop("tensors")
    assert line == {"topic": "seen", "sequence": 0, "stamp_ns": -1, "frame_id": ""}
    assert tensors.pop("image") == {"dtype": "uint8", "shape": [100, 100]}
    assert {name: tensor.get("values") for name, tensor in tensors.items()} == {
        'say "é"': rows(2).tolist(),
        "half": [-1.5, pytest.approx(2**-24), "inf", "nan"],
        "brain": -2.5,
        "huge": [2**64 - 1],
        "complex": [[1, 2]],
        "none": [[], []],
        "hollow": None,
    }


def test_saved_files_load_in_numpy_and_a_second_run_overwrites_none(tmp_path):
    arrays = [
        rows(3),
        numpy.array(True),
        numpy.zeros((0, 2), "int16"),
        numpy.ones((1,) * 20, "c16"),
    ]
    echo(arrays[:2], "--save", tmp_path / "new" / "folder")
    echo(arrays[2:], "--save", tmp_path / "new" / "folder")
    files = sorted((tmp_path / "new" / "folder").iterdir())
    assert [file.name for file in files] == [f"00000{index}_tensor.npy" for index in range(4)]
    for file, array in zip(files, arrays, strict=True):
        numpy.testing.assert_array_equal(numpy.load(file), array, strict=True)


def test_tensor_names_stay_text_in_saved_paths(tmp_path):
    names = ["../../up", "/head/out:0", "a/b", "a%2Fb", "$(x) \n", "é" * 120, "é" * 119 + "e"]
    echo(
        [{name: numpy.array(index) for index, name in enumerate(names)}], "--save", tmp_path / "in"
    )
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent for path in files} == {tmp_path / "in"}
    assert sorted(int(numpy.load(path)) for path in files) == list(range(len(names)))
    assert numpy.load(tmp_path / "in" / "000000_a%2Fb.npy") == 2


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    result = tensorbus("echo", "seen", "--save", tmp_path / "file" / "below")
    assert result.returncode == 1
    assert "file/below" in result.stderr


@pytest.mark.parametrize("ending", ["ctrl-c", "sigterm", "closed pipe"])
def test_echo_ends_cleanly(ending):
    with started("echo", "seen") as process, tb.Publisher("seen") as publisher:
        await_subscriber(publisher, process)
        publisher.send(rows(1))
        assert process.stdout.readline().startswith("sequence 0")
        if ending == "closed pipe":
            process.stdout.close()
            publisher.send(rows(1))
        else:
            process.send_signal(signal.SIGINT if ending == "ctrl-c" else signal.SIGTERM)
        assert (process.wait(30), process.stderr.read()) == (0, "")


def test_a_full_disk_under_standard_output_is_a_failure():
    with open("/dev/full", "w") as full, started("list", "--json", stdout=full) as process:
        assert "No space left" in finish(process, status=1)[1]


def test_list_shows_the_live_topics():
    assert json.loads(tensorbus("list", "--json").stdout) == []
    with (
        tb.Publisher("camera/left") as publisher,
        tb.Subscriber("camera/left"),
        tb.Subscriber("idle"),
    ):
        publisher.send({"image": rows(2)})
        table = [line.split(maxsplit=3) for line in tensorbus("list").stdout.splitlines()[1:]]
        camera, idle = json.loads(tensorbus("list", "--json").stdout)
    assert table == [
        ["camera/left", "1", "1", "image: float32 [2, 4] on cpu"],
        ["idle", "0", "1", "-"],
    ]
    assert (camera["name"], camera["publishers"][0]["pid"]) == ("camera/left", os.getpid())
    assert camera["publishers"][0]["tensors"] == {"image": {"dtype": "float32", "shape": [2, 4]}}
    assert (idle["publishers"], idle["subscribers"][0]["delivery"]) == ([], "latest")


def findings(status=0, **variables):
    result = tensorbus("doctor", env=os.environ | variables)
    assert result.returncode == status, result.stderr
    lines = (line.split("  ", 1) for line in result.stdout.splitlines() if line[0] != " ")
    return {what: text.strip() for what, text in lines}


def test_doctor_says_what_was_found_and_what_is_missing(runtime_dir):
    found = findings()
    assert runtime_dir in found["runtime folder"]
    assert onnxruntime.__version__ in found["ONNX Runtime"]
    assert found["cuda memory"].startswith("missing" if gpu_problem() else "ok")
    found = findings(TENSORBUS_ORT_LIBRARY="/no/ort.so", TENSORBUS_PLUGIN_DIR="/no/plugins")
    assert found["ONNX Runtime"].startswith("missing")
    assert "/no/ort.so" in found["ONNX Runtime"]
    assert "/no/plugins" in found["cuda memory"]
    assert "/no/plugins" in found["tensorbus provider"]


@pytest.mark.gpu
def test_doctor_finds_the_gpu_and_the_provider():
    found = findings()
    assert found["cuda memory"].startswith("ok")
    assert found["tensorbus provider"].startswith("ok")


def test_doctor_fails_if_peers_cannot_meet():
    assert findings(1, TENSORBUS_RUNTIME_DIR="/dev/null/x")["runtime folder"].startswith("missing")


@pytest.mark.parametrize(
    "call", ["", "dance", "echo", "echo a b", "list --all", "echo a --count 1.5"]
)
def test_a_wrong_call_has_status_2_and_writes_only_to_standard_error(call):
    result = tensorbus(*call.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr


def test_an_empty_folder_name_is_refused_and_not_taken_for_no_saving():
    result = tensorbus("echo", "seen", "--save", "", "--count", 0)
    assert (result.returncode, "name a folder" in result.stderr) == (2, True)


def test_help_and_version_succeed():
    assert tensorbus("--version").stdout.strip() == tb.__version__
    assert "--out-device" in tensorbus("run", "--help").stdout


def test_the_entry_point_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tensorbus", "--version"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "tensorbus._cli" in imported
    assert not imported & {"numpy", "onnxruntime"}
