"""Records and plays through the command line."""

import contextlib
import re
from pathlib import Path

import tensorbus as tb
from ros.arrays import contents
from serve.tools import await_subscriber, finish, host, started, tensorbus


@contextlib.contextmanager
def recording(path, topics, *options, device="cpu", **keywords):
    """Gives the recorder's process, and a publisher for each topic."""
    with contextlib.ExitStack() as stack:
        publishers = {t: stack.enter_context(tb.Publisher(t, device=device)) for t in topics}
        process = stack.enter_context(started("record", *topics, "-o", path, *options, **keywords))
        for publisher in publishers.values():
            await_subscriber(publisher, process)
        yield process, publishers


def record(path, sent, *options, device="cpu"):
    """`sent` lists (topic, arrays, stamp, frame)."""
    topics = dict.fromkeys(topic for topic, *_ in sent)
    options = "--count", len(sent), *options
    with recording(path, topics, *options, device=device) as (process, publishers):
        for topic, arrays, stamp, frame in sent:
            publishers[topic].send(arrays, stamp_ns=stamp, frame_id=frame)
        return finish(process)[1]


def by_topic(sent):
    """In a form that compares all that a recording keeps."""
    topics = {}
    for topic, arrays, stamp, frame in sent:
        topics.setdefault(topic, []).append((contents(arrays), stamp, frame))
    return topics


def play(path, topics, *options, status=0):
    """What was played, as `record` takes it, and the command's standard error."""
    played = []
    with contextlib.ExitStack() as stack:
        subscribers = [stack.enter_context(tb.Subscriber(topic, depth=4096)) for topic in topics]
        done = tensorbus("play", path, "--rate", "inf", *options)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        for subscriber in subscribers:
            while (message := subscriber.receive(0)) is not None:
                arrays = {name: host(message[name]) for name in message.names}
                played.append((subscriber.topic, arrays, message.stamp_ns, message.frame_id))
            assert subscriber.dropped == 0
    return played, done.stderr


def stamps(path, *options, status=0):
    """Those that are played on the topic `t`, and the command's standard error."""
    played, errors = play(path, ["t"], *options, status=status)
    return [stamp for _, _, stamp, _ in played], errors


def memory_kib(process, kind):
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
