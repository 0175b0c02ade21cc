"""A server in this process, with a publisher for each input topic, stepped by the test."""

import contextlib

import numpy
import pytest
import tensorbus as tb
from serve.tools import PATIENCE, host

from serve import models


class Rig:
    def __init__(self, stack, path, device, inputs, output, camera_device, **options):
        topics = list(inputs.values()) if isinstance(inputs, dict) else inputs
        self.rejections = []
        self.results = {
            topic: stack.enter_context(tb.Subscriber(topic, depth=256))
            for topic in ([output] if isinstance(output, str) else output)
        }
        model = tb.Model(path, device, threads=1)
        options["on_reject"] = lambda what, reason: self.rejections.append(f"{what}: {reason}")
        self.server = stack.enter_context(tb.Server(model, inputs, output, **options))
        self.sources = {
            topic: stack.enter_context(tb.Publisher(topic, device=camera_device))
            for topic in ([topics] if isinstance(topics, str) else topics)
        }

    def send(self, topic, contents, **keywords):
        self.sources[topic].send(contents, timeout=PATIENCE, **keywords)

    def result(self, topic="out"):
        return self.results[topic].receive(PATIENCE)

    def answer(self, contents):
        """One message through the server."""
        self.send("in", contents)
        assert self.server.step(PATIENCE), self.rejections
        return arrays_of(self.result())

    def rejection(self, contents):
        self.send("in", contents)
        assert not self.server.step(PATIENCE)
        return self.rejections.pop()


def arrays_of(message):
    return {name: host(message[name]) for name in message.names}


def solid(colour, height=8, width=8):
    return numpy.full((height, width, len(colour)), colour, "uint8")


@pytest.fixture
def rig(tmp_path):
    with contextlib.ExitStack() as stack:

        def make(model, device="cpu", inputs="in", output="out", camera_device="cpu", **options):
            path = models.write(model, tmp_path)
            return Rig(stack, path, device, inputs, output, camera_device, **options)

        yield make
