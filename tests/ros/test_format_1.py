"""Recordings of format version 1 must play for ever. Never write this file's fixture again."""

from pathlib import Path

import numpy
from ros.recordings import by_topic, play

FIXTURE = Path(__file__).with_name("data") / "format-1.mcap"
STAMP = 1_700_000_000_123_456_789


def ramp(dtype, *shape):
    return numpy.arange(numpy.prod(shape, dtype=int)).astype(dtype).reshape(shape)


RECORDED = [
    ("camera", {"tensor": ramp("u1", 4, 6, 3)}, STAMP, "cam0"),
    ("lidar-1", {"xyz": ramp("f4", 5, 3), "ring": ramp("u2", 5)}, STAMP + 1, "lidar"),
    ("camera", {"nv12": ramp("u1", 6, 4)}, STAMP + 2, "cam0"),
    ("camera", {"depth": ramp("u2", 3, 4, 1)}, -1, ""),
    ("lidar-1", {"xyz": ramp("f8", 2, 2, 3), "normal": ramp("f4", 2, 2, 3)}, 0, "lidar"),
    (
        "found",
        {"boxes": ramp("f4", 2, 4), "scores": ramp("f4", 2), "labels": ramp("i8", 2)},
        3,
        "é",
    ),
    ("camera", {"rgb8": ramp("u1", 2, 2, 3)}, 2**63 - 1, "far"),
    ("found", {"a": ramp("bfloat16", 3), "b": ramp("?"), "c": ramp("c8", 0, 2)}, STAMP + 3, ""),
]


def test_the_fixture_plays_whole():
    played, errors = play(FIXTURE, ["camera", "lidar-1", "found"])
    assert by_topic(played) == by_topic(RECORDED)
    assert errors == "tensorbus: played 8 messages\n"
