"""Reads and makes files with the `mcap` package, which shares no code with ours."""

import numpy
import pytest

from ros import messages as m

pytest.importorskip("mcap")
from mcap.reader import make_reader
from mcap.writer import Writer


def summary_of(path):
    with open(path, "rb") as file:
        return make_reader(file).get_summary()


def numbered(number, size=4):
    return m.tensors({"n": numpy.full(size, number % 256, "u1")}, stamp=number)


def write_mcap(path, entries, **options):
    """`entries` lists (topic, log time, message); a message may be (type name, bytes)."""
    with open(path, "wb") as file:
        writer = Writer(file, **options)
        writer.start("ros2")
        channels = {}
        for topic, time, message in entries:
            is_raw = isinstance(message, tuple)
            name, data = message if is_raw else (message.__msgtype__, m.serialize(message))
            if topic not in channels:
                text = m.store().generate_msgdef(name, ros_version=2)[0]
                schema = writer.register_schema(name, "ros2msg", text.encode())
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], time, data, time)
        writer.finish()
    return path
