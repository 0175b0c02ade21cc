import contextlib
import re
import resource
import signal
import struct
import subprocess
import time

import numpy
import pytest
import tensorbus as tb
from ros.arrays import noise
from ros.assorted import FOUND, FRAME, POINTS, assorted
from ros.mcap_files import summary_of
from ros.recordings import by_topic, memory_kib, play, record, recording, stamps
from serve.tools import (
    await_message,
    await_subscriber,
    finish,
    started,
    tensorbus,
    wait_until,
)

from ros import messages as m

pytest.importorskip("mcap")
pytest.importorskip("rosbags")
from mcap.exceptions import EndOfFile
from mcap.reader import make_reader
from mcap.records import Chunk, Message, MessageIndex
from mcap.stream_reader import StreamReader, get_chunk_data_stream
from rosbags.highlevel import AnyReader

MIB = noise(1 << 20, "u1")


@pytest.mark.parametrize("compression", ["zstd", "lz4", "none"])
def test_mcap_reads_a_changing_topic_as_a_few_channels_of_one_type_each(tmp_path, compression):
    path, sent = tmp_path / "a.mcap", [("t", arrays, 1, "") for arrays in assorted()]
    record(path, sent, "--compression", compression)
    summary = summary_of(path)
    assert {index.compression or "none" for index in summary.chunk_indexes} == {compression}
    names = [channel.topic for channel in summary.channels.values()]
    assert len(set(names)) == len(names) == 8
    with open(path, "rb") as file:
        assert len(list(make_reader(file, validate_crcs=True).iter_messages())) == len(sent)


def test_rosbags_reads_images_clouds_and_tensors_by_the_schemas_in_the_file(tmp_path):
    sent = [("cam", {"tensor": FRAME}), ("lidar", POINTS), ("found", FOUND)]
    record(tmp_path / "a.mcap", [(*entry, m.STAMP, "base") for entry in sent], "--bgr")
    with AnyReader([tmp_path / "a.mcap"]) as reader:
        read = {c.topic: reader.deserialize(data, c.msgtype) for c, _, data in reader.messages()}
    assert [message.__msgtype__ for message in read.values()] == [m.IMAGE, m.CLOUD, m.TENSORS]
    assert {(m.stamp_of(x), x.header.frame_id) for x in read.values()} == {(m.STAMP, "base")}
    assert m.serialize(read["/cam"]) == m.serialize(m.image(FRAME, "bgr8", frame="base"))
    assert m.points_of(read["/lidar"])["y"].tobytes() == POINTS["xyz"][:, 1].tobytes()
    assert m.contents(m.arrays_of(read["/found"])) == m.contents(FOUND)


def test_the_indexes_and_statistics_are_true(tmp_path):
    path, before = tmp_path / "a.mcap", time.time_ns()
    record(path, [("ab"[i % 2], {"x": MIB[:300_000]}, i, "") for i in range(10)])
    data, summary = path.read_bytes(), summary_of(path)
    assert summary.statistics.channel_message_counts == {1: 5, 2: 5}
    assert summary.statistics.chunk_count == len(summary.chunk_indexes) > 1
    assert before < summary.statistics.message_start_time < summary.statistics.message_end_time
    assert summary.statistics.message_end_time < time.time_ns()
    for channel in summary.channels.values():
        assert channel.metadata["topic_type_hash"] == m.store().hash_rihs01(m.TENSORS)
        assert channel.metadata["offered_qos_profiles"] == ""

    def record_at(offset):
        with open(path, "rb") as file:
            file.seek(offset)
            return next(StreamReader(file, skip_magic=True, emit_chunks=True).records)

    indexed = []
    for index in summary.chunk_indexes:
        chunk = record_at(index.chunk_start_offset)
        assert isinstance(chunk, Chunk)
        stream, size = get_chunk_data_stream(chunk, validate_crc=True)
        records = stream.read(size)
        end = index.chunk_start_offset + index.chunk_length
        assert data[end - index.compressed_size : end] == chunk.data
        for channel, offset in index.message_index_offsets.items():
            entries = record_at(offset)
            assert isinstance(entries, MessageIndex)
            for log_time, at in entries.records:
                assert (records[at], records[at + 9]) == (5, channel)
                assert records[at + 15 : at + 23] == log_time.to_bytes(8, "little")
                assert index.message_start_time <= log_time <= index.message_end_time
                indexed.append(log_time)
    assert len(set(indexed)) == 10


def test_topics_get_names_that_ros_takes_and_play_under_their_own(tmp_path):
    names = {"a-b": "/a_b_2", "a_b": "/a_b", "3d//é/": "/n3d/___/_", "a_b/tensors": "/a_b/tensors"}
    sent = [(topic, {"rgb8": FRAME}, 1, "") for topic in names] + [("a_b", FOUND, 2, "")]
    record(tmp_path / "a.mcap", sent)
    channels = summary_of(tmp_path / "a.mcap").channels.values()
    assert [channel.topic for channel in channels] == [*names.values(), "/a_b/tensors_2"]
    assert by_topic(play(tmp_path / "a.mcap", names)[0]) == by_topic(sent)


def test_ctrl_c_keeps_what_was_published_and_finishes_the_file(tmp_path):
    path = tmp_path / "a.mcap"
    with recording(path, ["t", "/t", "silent"]) as (process, publishers):
        process.send_signal(signal.SIGSTOP)
        for stamp in range(300):
            publishers["t"].send(FRAME, stamp_ns=stamp)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        output, errors = finish(process)
    assert output == ""
    assert "'t': 300 recorded, 0 missed\ntensorbus: 'silent': 0 recorded" in errors
    assert stamps(path) == (list(range(300)), "tensorbus: played 300 messages\n")


@pytest.mark.parametrize("delivery", ["latest", "lossless"])
def test_a_busy_publisher_does_not_put_off_ctrl_c(tmp_path, delivery):
    with recording(tmp_path / "a.mcap", ["t"], "--delivery", delivery) as (process, publishers):
        publishers["t"].send(FOUND)
        process.send_signal(signal.SIGINT)
        while process.poll() is None:
            publishers["t"].send(FOUND)
        finish(process)
    assert summary_of(tmp_path / "a.mcap").statistics.message_count > 0


def test_a_recording_of_nothing_is_a_sound_file(tmp_path):
    assert tensorbus("record", "t", "-o", tmp_path / "a.mcap", "--count", 0).returncode == 0
    assert summary_of(tmp_path / "a.mcap").statistics.message_count == 0
    assert stamps(tmp_path / "a.mcap", "--loop") == ([], "tensorbus: played 0 messages\n")


def test_a_slow_topic_reaches_the_file_and_outlives_a_kill(tmp_path):
    path = tmp_path / "a.mcap"

    def messages_in_file():
        count = 0
        with contextlib.suppress(EndOfFile, OSError, struct.error), open(path, "rb") as file:
            for entry in StreamReader(file).records:
                count += isinstance(entry, Message)
        return count

    with recording(path, ["t"]) as (process, publishers):
        for stamp in 1, 2:
            publishers["t"].send(FRAME, stamp_ns=stamp)
            wait_until(lambda: time.sleep(0.02) or messages_in_file() == stamp, process)  # noqa: B023
        process.kill()
    played, errors = stamps(path)
    assert played == [1, 2]
    assert "is cut off" in errors


def test_a_file_cut_anywhere_plays_its_whole_chunks(tmp_path):
    record(tmp_path / "a.mcap", [("t", {"x": MIB}, stamp, "") for stamp in range(3)])
    data = (tmp_path / "a.mcap").read_bytes()
    chunks = summary_of(tmp_path / "a.mcap").chunk_indexes
    ends = [chunk.chunk_start_offset + chunk.chunk_length for chunk in chunks]
    for size in 8, 50, ends[0] - 1, ends[0], ends[0] + 5, ends[1] + 60, ends[2] + 90, len(data) - 1:
        (tmp_path / "cut.mcap").write_bytes(data[:size])
        played, errors = stamps(tmp_path / "cut.mcap")
        assert played == [stamp for stamp, end in enumerate(ends) if end <= size]
        assert "is cut off" in errors


@pytest.mark.parametrize("room_for_index", [True, False])
def test_a_full_disk_leaves_a_file_that_plays(tmp_path, room_for_index):
    sent = [("t", {"x": MIB}, stamp, "") for stamp in range(3)]
    record(tmp_path / "whole.mcap", sent, "--compression", "none")
    third = summary_of(tmp_path / "whole.mcap").chunk_indexes[2].chunk_start_offset
    limit = third + (100_000 if room_for_index else 100)

    path = tmp_path / "a.mcap"
    with recording(path, ["t"], "--compression", "none") as (process, publishers):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        for _, arrays, stamp, _ in sent:
            publishers["t"].send(arrays, stamp_ns=stamp)
        errors = finish(process, 1)[1]
    assert f"cannot write '{path}': File too large. It holds the first 2 messages" in errors
    assert ("has no index" in errors) != room_for_index
    assert stamps(path)[0] == [0, 1]
    if room_for_index:
        assert summary_of(path).statistics.message_count == 2


def send_into_a_stalled_pipe(path, *options):
    """The recorder writes to a pipe that is read only once the publisher has finished, or waits."""
    options = "--compression", "none", "--buffer", "4MiB", *options
    with (
        open(path, "wb") as file,
        recording("/dev/stdout", ["t"], *options) as (process, publishers),
    ):
        sent = 0
        with contextlib.suppress(TimeoutError):
            while sent < 40:
                publishers["t"].send(MIB, stamp_ns=sent, timeout=0.3)
                sent += 1
        wait_until(lambda: tb.topics()[0].subscribers[0].stats.received >= min(sent, 5), process)
        with subprocess.Popen(["cat"], stdin=process.stdout, stdout=file):
            wait_until(lambda: tb.topics()[0].subscribers[0].stats.received == sent, process)
            process.send_signal(signal.SIGINT)
            errors = process.stderr.read()
        assert process.wait() == 0
    return sent, errors


def test_a_slow_disk_stalls_no_publisher_and_what_is_missed_is_counted(tmp_path):
    sent, errors = send_into_a_stalled_pipe(tmp_path / "a.mcap")
    recorded, missed = map(int, re.search(r"'t': (\d+) recorded, (\d+) missed", errors).groups())
    assert (sent, recorded + missed) == (40, 40)
    assert missed > 0
    played, errors = stamps(tmp_path / "a.mcap")
    assert len(played) == recorded
    assert f"missed {missed} messages of 't'" in errors


def test_with_lossless_delivery_the_publisher_waits_for_the_disk(tmp_path):
    sent, _ = send_into_a_stalled_pipe(tmp_path / "a.mcap", "--delivery", "lossless")
    assert sent < 40
    assert stamps(tmp_path / "a.mcap")[0] == list(range(sent))


def test_a_publisher_with_little_memory_is_recorded(tmp_path):
    options = "-o", tmp_path / "a.mcap", "--delivery", "lossless", "--count", 30
    with (
        tb.Publisher("t", memory_limit=16 << 20) as pub,
        started("record", "t", *options) as process,
    ):
        await_subscriber(pub, process)
        for stamp in range(30):
            pub.send(MIB, stamp_ns=stamp)
        finish(process)
    assert stamps(tmp_path / "a.mcap")[0] == list(range(30))


def test_an_existing_file_is_replaced_only_when_asked(tmp_path):
    path = tmp_path / "a.mcap"
    path.write_text("precious")
    done = tensorbus("record", "t", "-o", path)
    assert (done.returncode, "--force" in done.stderr) == (1, True)
    assert tensorbus("record", "a\\b", "-o", path, "--force").returncode == 2
    assert path.read_text() == "precious"
    record(path, [("t", FOUND, 7, "")], "--force")
    assert stamps(path)[0] == [7]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["-o", "missing/a.mcap"], 1, "No such file or directory"),
        (["-o", "."], 1, "Is a directory"),
        (["-o", "/dev/full"], 1, "No space left on device"),
        (["-o", ""], 2, "name a file"),
        (["-o", "a.mcap", "--compression", "gzip"], 2, "expected zstd, lz4 or none"),
        ([], 2, "--output is required"),
    ],
)
def test_a_wrong_call_names_its_cause(tmp_path, options, status, cause):
    done = tensorbus("record", "t", *options, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (status, True), done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.timeout(600)
@pytest.mark.parametrize("count", [500, pytest.param(10240, marks=pytest.mark.long)])
def test_memory_does_not_grow_with_the_file(tmp_path, count):
    path, zeros = tmp_path / "a.mcap", numpy.zeros(1 << 20, "u1")
    recorder, player = [], []
    with recording(path, ["t"], "--delivery", "lossless") as (process, publishers):
        for number in range(1, count + 1):
            publishers["t"].send(zeros)
            if number in (100, count):
                recorder.append(memory_kib(process, "RssAnon"))
        process.send_signal(signal.SIGINT)
        finish(process)
    subscriber = tb.Subscriber("t", delivery="lossless")
    with subscriber, started("play", path, "--rate", "inf") as process:
        for number in range(count):
            await_message(subscriber, process)
            if number in (100, count - 20):
                player.append(memory_kib(process, "RssAnon"))
        finish(process)
    print(f"KiB after 100 MiB and after {count}: record {recorder}, play {player}")
    for early, late in recorder, player:
        assert late - early < 8 * 1024
        assert late < 64 * 1024
