import json
import os
import threading

import numpy
import pytest
import tensorbus as tb
from serve.tools import tensorbus


@pytest.fixture
def traffic():
    """A topic at work: one subscriber keeps up, and one holds a message and sleeps."""
    frame = numpy.zeros(1024, "uint8")
    done = threading.Event()
    with (
        tb.Subscriber("cam", delivery="lossless") as keen,
        tb.Subscriber("cam", depth=2) as idle,
        tb.Publisher("cam") as publisher,
    ):
        publisher.send(frame)
        held = idle.receive()

        def work():
            while not done.wait(0.002):
                publisher.send(frame)
                keen.receive()

        worker = threading.Thread(target=work)
        worker.start()
        yield keen
        done.set()
        worker.join()
        assert held.sequence == 0


def test_top_reports_rates_latency_drops_and_holders_without_subscribing(traffic):
    keen = traffic
    lines = tensorbus("top", "--json", "--count", 2, "--interval", "3e-1").stdout.splitlines()
    _, (topic,) = map(json.loads, lines)
    (writer,) = topic["publishers"]
    reading, sleeping = sorted(topic["subscribers"], key=lambda peer: peer["dropped"])
    assert (topic["name"], writer["pid"]) == ("cam", os.getpid())
    assert 0 < writer["hz"] <= 600
    assert writer["bytes_per_s"] == pytest.approx(writer["hz"] * 1024)
    assert writer["bytes_copied"] > 0
    assert 0 < reading["p50_us"] <= reading["p99_us"]
    assert (sleeping["hz"], reading["dropped"]) == (0, 0)
    assert sleeping["dropped"] > 0
    assert (1, 2, 3072) in [(one["held"], one["queued"], one["bytes"]) for one in writer["holders"]]
    assert len(writer["holders"]) == 2
    assert keen.dropped == 0


@pytest.mark.usefixtures("traffic")
def test_top_prints_tables():
    text = tensorbus("top", "--count", 1, "--interval", "100ms").stdout
    assert [line.split()[1] for line in text.splitlines()[2:5]] == ["pub", "sub", "sub"]
    assert "3.0 KiB" in text
    assert "1 held, 2 queued" in text


@pytest.mark.parametrize("interval", ["0", "1ms", "86401", "soon", ""])
def test_a_wrong_interval_is_named(interval):
    result = tensorbus("top", "--interval", interval)
    assert result.returncode == 2
    assert "--interval: expected" in result.stderr
