import io
import os
import signal
import struct
import subprocess
import sys
import time

import numpy
import pytest
import tensorbus as tb
from PIL import Image
from ros.arrays import noise
from ros.mcap_files import numbered, summary_of, write_mcap
from ros.recordings import (
    by_topic,
    memory_kib,
    play,
    record,
    stamps,
)
from serve.tools import await_message, finish, started, tensorbus, wait_until

from ros import messages as m

pytest.importorskip("mcap")
pytest.importorskip("rosbags")
import zstandard
from mcap.writer import CompressionType, IndexType, Writer
from rosbags import rosbag2

FRAME = noise((6, 8, 3), "u1")
DEPTH = noise((6, 8), "u2")
POINTS = noise((1, 5), [("x", "f4"), ("y", "f4"), ("z", "f4"), ("ring", "u2")])
XYZ = numpy.stack([POINTS[0][axis] for axis in "xyz"], -1)
FLOATS = numpy.arange(6, dtype="f4")
MS = 10**6
ENTRIES = [
    ("/cam/image_raw", 1 * MS, m.image(FRAME, "bgr8", padding=4)),
    ("/chatter", 2 * MS, m.make("std_msgs/msg/String", "hello")),
    ("/depth", 3 * MS, m.image(DEPTH, "16UC1", order=">", stamp=5, frame="ir")),
    ("/lidar", 4 * MS, m.cloud(POINTS)),
    ("/tensor", 5 * MS, m.tensor(FLOATS, (3, 2), (1, 3))),
]
PLAYED = by_topic(
    [
        ("cam/image_raw", {"bgr8": FRAME}, m.STAMP, "cam0"),
        ("depth", {"16UC1": DEPTH}, 5, "ir"),
        ("lidar", {"xyz": XYZ, "ring": POINTS[0]["ring"]}, m.STAMP, "cam0"),
        ("tensor", {"tensor": FLOATS.reshape(2, 3).T}, 5 * MS, ""),
    ]
)
LAYOUTS = {
    "zstd": {},
    "lz4": {"compression": CompressionType.LZ4},
    "plain": {"compression": CompressionType.NONE, "enable_crcs": False},
    "unindexed": {"index_types": IndexType.NONE},
    "no channels in the summary": {"repeat_channels": False, "repeat_schemas": False},
    "no chunks": {"use_chunking": False},
}


def write_bag(path, entries, storage="MCAP", mode="NONE"):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if mode != "NONE":
        writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        for topic, log_time, message in entries:
            connection = writer.add_connection(topic, message.__msgtype__, typestore=m.store())
            writer.write(connection, log_time, m.serialize(message))
    return path


def write_numbers(path, numbers, step=1, **options):
    return write_mcap(path, [("/t", n * step, numbered(n)) for n in numbers], **options)


def refusal(*arguments, status=1):
    done = tensorbus("play", *arguments)
    assert done.returncode == status, done.stderr
    return done.stderr


@pytest.mark.parametrize("mode", ["NONE", "STORAGE", "MESSAGE"])
def test_a_bag_that_rosbags_wrote_is_played(tmp_path, mode):
    played, errors = play(write_bag(tmp_path / "bag", ENTRIES, mode=mode), PLAYED)
    assert by_topic(played) == PLAYED
    assert errors.splitlines() == [
        "tensorbus: skipping 'chatter': 'std_msgs/msg/String' is no image, point cloud or tensor",
        "tensorbus: played 4 messages",
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_that_mcap_wrote_is_played_in_the_order_of_time(tmp_path, layout):
    order = numpy.random.default_rng(1).permutation(60).tolist()
    entries = ENTRIES + [("/t", 1 + number // 2, numbered(number)) for number in order]
    path = write_mcap(tmp_path / "a.mcap", entries, chunk_size=400, **LAYOUTS[layout])
    played = by_topic(play(path, [*PLAYED, "t"])[0])
    assert [stamp for _, stamp, _ in played.pop("t")] == sorted(order, key=lambda n: n // 2)
    assert played == PLAYED


def test_chunks_that_all_overlap_in_time_take_bounded_memory(tmp_path):
    early, late = (
        (m.TENSORS, m.serialize(numbered(0))),
        (m.TENSORS, m.serialize(numbered(1, 4 << 20))),
    )
    entries = [("/early", 1, early), ("/late", 2, late)] * 128
    path = write_mcap(tmp_path / "a.mcap", entries, enable_crcs=False)
    subscriber = tb.Subscriber("late", delivery="lossless")
    with subscriber, started("play", path, "--rate", "inf") as process:
        for _ in range(100):
            await_message(subscriber, process)
        assert memory_kib(process, "VmHWM") < 400 * 1024
        subscriber.close()
        errors = finish(process)[1]
    assert "too far out of order" in errors
    assert errors.endswith("played 256 messages\n")


def test_a_folder_is_played_file_after_file_even_if_its_recorder_was_killed(tmp_path):
    for part in range(11):
        write_numbers(tmp_path / f"bag_{part}.mcap", range(3 * part, 3 * part + 3), chunk_size=1)
    last = tmp_path / "bag_10.mcap"
    last.write_bytes(last.read_bytes()[: summary_of(last).chunk_indexes[-1].chunk_start_offset + 9])
    (tmp_path / "bag_11.mcap").touch()
    (tmp_path / "._bag_0.mcap").write_text("resource fork")
    played, errors = stamps(tmp_path)
    assert played == list(range(32))
    assert "bag_10.mcap' is cut off" in errors
    assert "bag_11.mcap' is empty" in errors


def test_files_that_overlap_in_time_each_keep_their_pauses(tmp_path):
    for name in "left", "right":
        write_numbers(tmp_path / f"{name}.mcap", range(1, 4), step=1000 * 10**9)
    start = time.monotonic()
    done = tensorbus("play", tmp_path, "--rate", 5000, "--progress")
    assert time.monotonic() - start >= 0.8
    assert "right.mcap' overlaps an earlier file in time" in done.stderr
    assert " of 4000.0 s" in done.stderr
    assert done.stderr.endswith("played 6 messages\n")


def test_compressed_images_are_decoded(tmp_path):
    def saved(array, kind):
        file = io.BytesIO()
        Image.fromarray(array).save(file, kind)
        return file.getvalue()

    jpeg, grey = saved(FRAME, "JPEG"), FRAME[..., 0].copy()
    inverse = numpy.array([[0, 102, 52]], "u2")
    cases = [
        ("bgr8; jpeg compressed bgr8", jpeg, {"rgb8": numpy.array(Image.open(io.BytesIO(jpeg)))}),
        ("png", saved(FRAME, "PNG"), {"rgb8": FRAME}),
        ("png", saved(grey, "PNG"), {"mono8": grey}),
        ("bayer_rggb8; png compressed ", saved(grey, "PNG"), {"bayer_rggb8": grey}),
        ("16UC1; compressedDepth png", bytes(12) + saved(DEPTH, "PNG"), {"16UC1": DEPTH}),
        (
            "32FC1; compressedDepth",
            struct.pack("<iff", 0, 100, 2) + saved(inverse, "PNG"),
            {"32FC1": numpy.array([[numpy.nan, 1, 2]], "f4")},
        ),
    ]
    entries = [
        ("/t", 1, m.make(m.COMPRESSED, m.header(), text, numpy.frombuffer(data, "u1")))
        for text, data, _ in [("h264", b"\0\0\0\1", None), *cases]
    ]
    played, errors = play(write_mcap(tmp_path / "a.mcap", entries), ["t"], status=1)
    assert by_topic(played) == by_topic(("t", arrays, m.STAMP, "cam0") for _, _, arrays in cases)
    assert "cannot read the image of the format 'h264'" in errors


def test_topics_are_chosen_and_renamed(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", ENTRIES)
    options = "--topic", "/depth", "--topic", "lidar", "--remap", "/depth:=/d", "--remap", "lidar=l"
    played, errors = play(path, [*PLAYED, "d", "l"], *options)
    assert by_topic(played) == {"d": PLAYED["depth"], "l": PLAYED["lidar"]}
    assert "skipping" not in errors
    for option, value, cause in (
        ("--topic", "cam", "'cam' is not in the recording; it has 'cam/image_raw', 'depth'"),
        ("--topic", "chatter", "of a type that is not played"),
        ("--remap", "depth", "expected OLD=NEW"),
        ("--remap", "depth=", "a topic needs a name"),
        ("--rate", "0", "above 0"),
        ("--rate", "nan", "above 0"),
    ):
        assert cause in refusal(path, option, value, status=2)


def test_the_rate_scales_the_recorded_pauses(tmp_path):
    path = write_numbers(tmp_path / "a.mcap", range(3), step=1000 * 10**9)
    start = time.monotonic()
    done = tensorbus("play", path, "--rate", 5000, "--progress")
    assert time.monotonic() - start >= 0.4
    assert done.stderr.startswith("tensorbus: 0.0 of ")
    assert done.stderr.endswith("played 3 messages\n")


def test_it_waits_for_subscribers_and_loops_until_ctrl_c(tmp_path):
    path = write_numbers(tmp_path / "a.mcap", range(3), step=MS)
    with started("play", path, "--wait", 1, "--loop") as process:
        wait_until(tb.topics, process)
        with tb.Subscriber("t", delivery="lossless") as subscriber:
            assert [await_message(subscriber, process).stamp_ns for _ in range(7)] == [
                0,
                1,
                2,
            ] * 2 + [0]
            process.send_signal(signal.SIGINT)
            assert "played" in finish(process)[1]


@pytest.mark.parametrize("options", [["--wait", 2], ["--rate", 1e-300]])
def test_ctrl_c_ends_any_wait(tmp_path, options):
    with started("play", write_numbers(tmp_path / "a.mcap", range(2)), *options) as process:
        wait_until(tb.topics, process)
        process.send_signal(signal.SIGINT)
        finish(process)


def test_a_malformed_message_is_named_and_skipped(tmp_path):
    bad = [numbered(9), m.tensors({"a": FLOATS}, frame="x" * 300), m.tensors({"a\0b": FLOATS})]
    bad[0] = (m.TENSORS, m.serialize(bad[0])[:-1])
    entries = [("/t", 1, message) for message in [numbered(0), *bad, numbered(1)]]
    played, errors = stamps(write_mcap(tmp_path / "a.mcap", entries), status=1)
    assert played == [0, 1]
    assert "the message of 't' logged at 1 ns: the message is cut off" in errors
    assert errors.endswith("played 2 messages, and skipped 3 that cannot be read\n")


@pytest.mark.parametrize("compression", ["zstd", "lz4", "none"])
def test_a_damaged_chunk_is_named_and_the_others_are_played(tmp_path, compression):
    path = tmp_path / "a.mcap"
    sent = [("t", {"x": noise(1 << 20, "u1")}, stamp, "") for stamp in range(3)]
    record(path, sent, "--compression", compression)
    whole, start = path.read_bytes(), summary_of(path).chunk_indexes[1].chunk_start_offset

    def flip(at):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at:][1:])

    for at in 0, 8, 25, 33, 37, 5000:  # Opcode, length, size, checksum, compression, data.
        flip(start + at)
        played, errors = stamps(path, status=1)
        assert played == [0, 2]
        assert f"the chunk at byte {start} is damaged" in errors
    flip(len(whole) - 300)
    played, errors = stamps(path)
    assert played == [0, 1, 2]
    assert "damaged summary" in errors


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        (2**60, "would decompress to 1.0 EiB, more than the limit of 2.0 GiB"),
        (2**30, "holds something that is no record"),
        (100, "decompresses to more than it declares"),
    ],
)
def test_a_decompression_bomb_is_named_and_takes_no_memory(tmp_path, declared, cause):
    # One frame of zeros, again and again: 1 GiB in all.
    bomb = zstandard.compress(bytes(1 << 20)) * 1024
    fields = struct.pack("<QQQII4sQ", 9, 9, declared, 0, 4, b"zstd", len(bomb)) + bomb
    path = write_numbers(tmp_path / "a.mcap", range(2))
    chunk = summary_of(path).chunk_indexes[0]
    end = chunk.chunk_start_offset + chunk.chunk_length
    path.write_bytes(path.read_bytes()[:end] + struct.pack("<BQ", 6, len(fields)) + fields)
    with tb.Subscriber("t") as subscriber, started("play", path, "--loop") as process:
        for _ in range(3):  # Into the second round.
            await_message(subscriber, process)
        assert memory_kib(process, "VmHWM") < 100 * 1024
        process.send_signal(signal.SIGINT)
        assert cause in finish(process, 1)[1]


def test_a_newer_format_is_refused_by_name(tmp_path):
    path = tmp_path / "a.mcap"
    with open(path, "wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        writer.add_metadata("tensorbus", {"format_version": "2"})
        writer.add_message(writer.register_channel("/t", "cdr", 0), 1, b"", 1)
        writer.finish()
    whole = path.read_bytes()
    for data in whole, whole[:-50]:
        path.write_bytes(data)
        assert "format version '2', but this tensorbus reads version 1" in refusal(path)
    path.write_bytes(whole.replace(b"MCAP0", b"MCAP1"))
    assert "MCAP version '1', which is newer" in refusal(path)


def test_what_cannot_be_played_says_why(tmp_path):
    (tmp_path / "nothing").mkdir()
    (tmp_path / "empty.mcap").touch()
    (tmp_path / "text.mcap").write_text("hello, this is text")
    (tmp_path / "old.bag").write_text("#ROSBAG V2.0\n")
    os.mkfifo(tmp_path / "pipe")
    write_bag(tmp_path / "sqlite", ENTRIES, storage="SQLITE3")
    write_bag(tmp_path / "packed", ENTRIES, mode="FILE")
    write_mcap(tmp_path / "chatter.mcap", ENTRIES[1:2])
    for name, cause in {
        "missing.mcap": "No such file or directory",
        "nothing": "no .mcap file",
        "empty.mcap": "it is empty",
        "text.mcap": "does not start as an MCAP file does",
        "old.bag": "ROS 1 bag, not MCAP. Convert it",
        "pipe": "no regular file",
        "sqlite": "sqlite3 bag, not MCAP. Convert it",
        "packed": "zstd -d",
        "chatter.mcap": "all its topics are skipped",
    }.items():
        assert cause in refusal(tmp_path / name)


def test_the_advice_for_a_sqlite3_bag_works(tmp_path):
    bag = write_bag(tmp_path / "bag", ENTRIES, storage="SQLITE3")
    advice = refusal(bag).partition("rosbags-convert")[2].split()
    arguments = [{"BAG": bag, "FOLDER": tmp_path / "new"}.get(word, word) for word in advice]
    subprocess.run([sys.executable, "-m", "rosbags.convert", *arguments], check=True)
    assert by_topic(play(tmp_path / "new", PLAYED)[0]) == PLAYED


def test_a_file_s_text_stays_text(tmp_path):
    entries = [("/é\x1b[2J####", 1, numbered(0)), ("/t", 2, numbered(1))]
    path = write_mcap(tmp_path / "a.mcap", entries, enable_crcs=False)
    path.write_bytes(path.read_bytes().replace(b"####", b"\x9b\xe2\x82!"))
    played, errors = stamps(path)
    assert played == [1]
    assert r"skipping 'é\x1b[2J\x9b\xe2\x82!'" in errors
