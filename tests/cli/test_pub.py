import io
import os
import pickle
import signal
import subprocess
import time

import ml_dtypes
import numpy
import pytest
import tensorbus as tb
from serve.tools import (
    DEVICES,
    assert_same,
    await_message,
    finish,
    rows,
    started,
    tensorbus,
)

CUBE = numpy.arange(24).reshape(2, 3, 4)
TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def saved(array, version=None):
    file = io.BytesIO()
    numpy.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def zipped():
    file = io.BytesIO()
    numpy.savez(file, x=CUBE)
    return file.getvalue()


@pytest.fixture
def subscriber():
    with tb.Subscriber("files", depth=256) as subscriber:
        yield subscriber


@pytest.mark.parametrize("device", DEVICES)
def test_files_arrive_as_numpy_would_load_them(tmp_path, subscriber, device):
    arrays = [
        numpy.asarray((CUBE * (1 + 2j) if "c" in code else CUBE).astype(order + code), order=layout)
        for code in TYPES
        for order in "<>"
        for layout in "CF"
    ]
    arrays += [numpy.array(2.5), numpy.zeros((0, 3), ">i4"), numpy.ones((1,) * 32), CUBE[::-1, ::2]]
    files = [saved(array) for array in arrays]
    files += [saved(CUBE, (2, 0)), saved(CUBE, (3, 0))]
    # As Python 2 and other languages' libraries write them.
    files += [
        with_header("{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }\n", b"abcd"),
        with_header('{"shape":(2,),"fortran_order":True,"descr":"u1"}', b"ab"),
    ]
    arrays += [CUBE, CUBE, numpy.frombuffer(b"abcd", "<i2")[None], numpy.frombuffer(b"ab", "u1")]
    paths = [tmp_path / f"fr ame {index}.NPY" for index in range(len(files))]
    for path, contents in zip(paths, files, strict=True):
        path.write_bytes(contents)

    with started("pub", "files", *paths, "--device", device, "--frame-id", "eye") as process:
        for array in arrays:
            message = await_message(subscriber, process)
            assert (message.tensor.device, message.frame_id) == (device, "eye")
            assert_same(message.tensor, array.astype(array.dtype.newbyteorder("=")))
        finish(process)


REFUSED = {
    "No such file": None,
    "it is empty": b"",
    "cut off inside its header": saved(CUBE)[:40],
    r"cut off: int64 [2, 3, 4] needs 192 bytes, but it has 191": saved(CUBE)[:-1],
    "more data follows": saved(CUBE) * 2,
    "pickled Python objects": saved(numpy.array([{}, 1], object)),
    "it is a pickle": pickle.dumps(CUBE),
    "structured array": saved(numpy.zeros(2, [("x", "f4"), ("y", "f4")])),
    "strings": saved(numpy.array(["cat"])),
    "dates": saved(numpy.array(["2020-01-01"], "datetime64[D]")),
    "Name their type with --dtype": saved(numpy.zeros(2, ml_dtypes.bfloat16)),
    "numpy.savez": zipped(),
    "not a .npy, JPEG or PNG file": b"1,2,3\n4,5,6\n",
    "version 4": b"\x93NUMPY\4\0" + bytes(64),
    "claims 4294967295 bytes": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "expected an extent": with_header("{'descr': 'u1', 'fortran_order': False, 'shape': (-1,)}"),
    "lacks one of": with_header("{'descr': 'u1', 'shape': ()}", b"a"),
    "needs 1099511627776 bytes": with_header(
        "{'descr': 'u1', 'fortran_order': False, 'shape': (1048576, 1048576)}"
    ),
    "4611686018427387904": with_header(
        f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**62}, 4)}}"
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_named_with_the_cause_before_anything_is_sent(tmp_path, subscriber, cause):
    numpy.save(tmp_path / "good.npy", CUBE)
    if REFUSED[cause] is not None:
        (tmp_path / "bad.npy").write_bytes(REFUSED[cause])
    result = tensorbus("pub", "files", "good.npy", "bad.npy", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("tensorbus: cannot read 'bad.npy': ")
    assert cause in result.stderr
    assert subscriber.receive(0) is None


def test_dtype_names_what_numpy_saved_as_raw_bytes(tmp_path, subscriber):
    numpy.save(tmp_path / "x.npy", rows(2).astype(ml_dtypes.bfloat16))
    assert tensorbus("pub", "files", tmp_path / "x.npy", "--dtype", "bfloat16").returncode == 0
    tensor = subscriber.receive(10).tensor
    assert tensor.dtype == ml_dtypes.bfloat16
    assert (numpy.asarray(tensor).astype("float32") == rows(2)).all()
    assert (
        "size of float32"
        in tensorbus("pub", "files", tmp_path / "x.npy", "--dtype", "float32").stderr
    )


def test_a_pipe_is_read_once_and_can_be_looped(subscriber):
    read, write = os.pipe()
    os.write(write, saved(CUBE))
    os.close(write)
    with started("pub", "files", "/dev/stdin", "--loop", "--rate", 200, stdin=read) as process:
        os.close(read)
        for _ in range(3):
            assert_same(await_message(subscriber, process).tensor, CUBE)


def test_rate_spaces_the_messages(tmp_path, subscriber):
    numpy.save(tmp_path / "x.npy", CUBE)
    start = time.time_ns()
    tensorbus("pub", "files", *[tmp_path / "x.npy"] * 4, "--rate", 10)
    stamps = [subscriber.receive(10).stamp_ns for _ in range(4)]
    assert stamps[-1] - start >= 0.3e9


@pytest.mark.parametrize("rate", ["0", "-1", "nan", "inf", "fast"])
def test_a_rate_must_be_a_positive_number(rate):
    result = tensorbus("pub", "files", "x.npy", f"--rate={rate}")
    assert result.returncode == 2
    assert "--rate" in result.stderr


@pytest.mark.parametrize("flags", ["--loop", "--loop --rate 0.01"])
def test_ctrl_c_ends_it_cleanly(tmp_path, subscriber, flags):
    numpy.save(tmp_path / "x.npy", CUBE)
    with started("pub", "files", tmp_path / "x.npy", *flags.split()) as process:
        await_message(subscriber, process)
        process.send_signal(signal.SIGINT)
        assert finish(process) == ("", "")


def test_wait_holds_the_first_message_back_until_someone_listens(tmp_path):
    numpy.save(tmp_path / "x.npy", CUBE)
    with started("pub", "files", tmp_path / "x.npy", "--wait", 1) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        with tb.Subscriber("files") as late:
            assert_same(await_message(late, process).tensor, CUBE)


def test_a_forgotten_topic_is_not_taken_from_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.npy", "b.npy"):
        numpy.save(name, numpy.zeros(2))
    result = tensorbus("pub", "a.npy", "b.npy")
    assert result.returncode == 2
    assert "'a.npy' is a file. Name a topic first" in result.stderr
