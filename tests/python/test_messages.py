import os
import time
import types

import ml_dtypes
import numpy
import pytest
import tensorbus as tb
import torch
from numpy.testing import assert_array_equal
from support.script import run_script

FRAME = numpy.arange(24, dtype="uint8").reshape(2, 4, 3)


@pytest.fixture
def sub():
    with tb.Subscriber("camera") as subscriber:
        yield subscriber


@pytest.fixture
def pub(sub):
    with tb.Publisher("camera") as publisher:
        yield publisher


def test_a_loan_is_published_when_its_block_ends(pub, sub):
    with pub.loan(FRAME.shape, "uint8", stamp_ns=7, frame_id="cam0") as loan:
        numpy.asarray(loan.tensor)[:] = FRAME
        address = loan.tensor.ptr
        assert sub.receive(0) is None
    message = sub.receive(5)
    assert (message.sequence, message.stamp_ns, message.frame_id) == (0, 7, "cam0")
    assert message.tensor.ptr == address
    assert_array_equal(message.tensor, FRAME)
    assert pub.stats.bytes_copied == 0


def test_a_message_from_another_process_arrives_after_that_has_exited(sub):
    run_script("""
        import numpy
        tb.Publisher("camera").send({"a": numpy.arange(5.0), "b": b"xyz"}, frame_id="左")
    """)
    message = sub.receive(5)
    assert message.frame_id == "左"
    assert_array_equal(message["a"], numpy.arange(5.0))
    assert bytes(message["b"]) == b"xyz"


def test_a_block_that_raises_publishes_nothing(pub, sub):
    with pytest.raises(ZeroDivisionError), pub.loan(3, "float32"):
        raise ZeroDivisionError
    pub.loan(3, "float32")
    with pub.loan(3, "float32") as loan:
        loan.release()
    assert sub.receive(0) is None
    assert pub.stats.published == 0


def test_a_loan_is_published_once_and_is_then_read_only(pub, sub):
    with pub.loan(3, "float32") as loan:
        tensor = loan.tensor
        loan.stamp_ns, loan.frame_id = 5, "late"
        loan.publish()
    assert tensor.readonly
    assert not numpy.asarray(tensor).flags.writeable
    assert (loan.sequence, loan.stamp_ns, loan.frame_id) == (0, 5, "late")
    with pytest.raises(tb.ClosedError, match="has been published"):
        loan.publish()
    assert sub.receive(0).frame_id == "late"
    assert sub.receive(0) is None


def test_the_variable_of_a_finished_loan_holds_no_memory():
    size = 4 << 20
    with tb.Publisher("tight", memory_limit=size * 3 // 2) as publisher:
        loans = []
        for _ in range(5):
            with publisher.loan(size, "uint8") as loan:
                loans.append(loan)
        open_loan = publisher.loan(size, "uint8")
        with pytest.raises(tb.LimitError, match="memory_limit"):
            publisher.loan(size, "uint8")
        open_loan.publish()


def test_an_array_keeps_its_message_after_that_is_released(pub, sub):
    pub.send(FRAME)
    with sub.receive(0) as message:
        array = numpy.asarray(message.tensor)
    with pytest.raises(tb.ClosedError, match="released"):
        message["tensor"]
    for _ in range(10):
        pub.send(FRAME + 1)
        sub.receive(0)
    assert sub.stats.held == 1
    assert_array_equal(array, FRAME)
    del array
    assert sub.stats.held == 0


def test_a_message_reads_like_a_dict_and_can_be_sent_on(pub, sub):
    with pub.loan({"boxes": ((0, 4), numpy.float32), "count": [(), torch.int64]}) as loan:
        numpy.asarray(loan["count"])[()] = 9
    pub.send(sub.receive(0))
    message = sub.receive(0)
    assert message.names == tuple(message) == tuple(dict(message)) == ("boxes", "count")
    assert (len(message), "boxes" in message, 1 in message) == (2, True, False)
    assert message["boxes"].shape == (0, 4)
    assert numpy.asarray(message["count"]) == 9
    assert "'boxes': float32 [0, 4] on cpu" in repr(message)
    with pytest.raises(KeyError, match=r"'box'.*'boxes', 'count'"):
        message["box"]
    with pytest.raises(ValueError, match="2 tensors"):
        _ = message.tensor


def test_the_cpus_stream_and_its_handle_need_no_gpu(pub, sub):
    for stream in [tb.Stream("cpu"), tb.Stream("cpu").handle]:
        pub.send(FRAME, stream=stream)
        pub.loan(1, "uint8", stream=stream).publish()
        assert [sub.receive(0, stream).tensor.stream for _ in range(2)] == [None, None]


def test_any_mapping_can_be_sent(pub, sub):
    pub.send(types.MappingProxyType({"frame": FRAME}))
    assert_array_equal(sub.receive(0)["frame"], FRAME)


def records():
    array = numpy.zeros((3, 2), [("flag", "u1"), ("x", ">f4"), ("y", "<c8")])
    array["x"] = numpy.arange(6).reshape(3, 2)
    array["y"] = array["x"] * (1 + 2j)
    return array


@pytest.mark.parametrize(
    "array",
    [
        FRAME[::-1, ::2].T,
        numpy.broadcast_to(FRAME[0], (5, 4, 3)),
        FRAME.astype(ml_dtypes.bfloat16),
        FRAME.astype(">i4")[:, ::-1],
        (FRAME * (1 + 2j)).astype(">c16"),
        numpy.array(3, ">u2"),
        numpy.zeros((0, 3), ">f8"),
        records()["x"],
        records()["y"],
        numpy.float32(2.5),
    ],
    ids=lambda array: f"{array.dtype.str}{array.shape}",
)
def test_send_takes_any_layout_and_byte_order(pub, sub, array):
    pub.send(array)
    received = numpy.asarray(sub.receive(0).tensor)
    assert_array_equal(received, array.astype(array.dtype.newbyteorder("=")), strict=True)
    assert pub.stats.bytes_copied == array.nbytes


def test_send_gives_the_values_of_lazy_torch_views(pub, sub):
    z = torch.tensor([1 + 2j, 3 - 4j])
    pub.send({"conj": z.conj(), "neg": z.conj().imag, "grad": torch.ones(2, requires_grad=True)})
    values = [numpy.asarray(tensor).tolist() for _, tensor in sub.receive(0).items()]
    assert values == [[1 - 2j, 3 + 4j], [-2, 4], [1, 1]]


def test_an_allocated_tensor_is_sent_without_a_copy_even_through_view(pub, sub):
    tensor = tb.allocate((4, 64), "float32")
    pub.send(tb.view(tensor).reshape(256))
    assert sub.receive(0).tensor.ptr == tensor.ptr
    assert pub.stats.bytes_copied == 0
    assert tensor.readonly


def test_latest_drops_the_oldest_and_counts_them(pub, sub):
    before = time.time_ns()
    for _ in range(7):
        pub.send(FRAME)
    message = sub.receive(0)
    assert (message.sequence, sub.dropped, sub.stats.received) == (3, 3, 1)
    assert before <= message.stamp_ns <= time.time_ns()


def test_lossless_times_out_and_loses_nothing():
    with tb.Subscriber("t", depth=1, delivery="lossless") as sub, tb.Publisher("t") as pub:
        waiting = pub.loan(1, "uint8", timeout=0.01)
        pub.send(FRAME)
        with pytest.raises(TimeoutError, match="lossless subscriber"):
            pub.send(FRAME, timeout=0.12)
        with pytest.raises(TimeoutError):
            pub.loan(1, "uint8", timeout=0)
        with pytest.raises(TimeoutError):
            waiting.publish()
        assert sub.receive(0).sequence == 0
        waiting.publish()
        assert (sub.receive(0).sequence, sub.dropped) == (1, 0)


def test_a_late_joiner_gets_the_kept_message():
    with tb.Publisher("map", keep_last=True) as pub:
        pub.send(FRAME)
        assert_array_equal(tb.Subscriber("map").receive(5).tensor, FRAME)


def test_a_reader_that_keeps_everything_gets_the_error():
    with tb.Subscriber("t", max_held=2) as sub, tb.Publisher("t") as pub:
        for _ in range(3):
            pub.send(FRAME)
        kept = [sub.receive(0), sub.receive(0)]
        with pytest.raises(tb.LimitError, match="max_held"):
            sub.receive(0)
        kept[0].release()
        assert sub.receive(0).sequence == 2


def test_topics_lists_each_peer_with_its_figures(pub, sub):
    pub.send(FRAME)
    message = sub.receive(0)
    (topic,) = tb.topics()
    (writer,), (reader,) = topic.publishers, topic.subscribers
    assert (topic.name, writer.process.pid, writer.device) == ("camera", os.getpid(), "cpu")
    assert writer.last_message == {message.names[0]: (FRAME.shape, "uint8")}
    assert [(holder.subscriber_id, holder.held) for holder in writer.holders] == [(reader.id, 1)]
    assert (reader.delivery, reader.depth, reader.stats.received) == ("latest", 4, 1)
    assert sum(reader.latency.counts) == 1
    assert reader.latency.quantile_ns(0) == reader.latency.quantile_ns(1) > 0
    for fraction in 50, -1, float("nan"):
        with pytest.raises(ValueError, match="fraction must be from 0 to 1"):
            reader.latency.quantile_ns(fraction)
    assert "PublisherStats(published=1, bytes_published=24," in repr(topic)
    assert (pub.subscriber_count, sub.publisher_count) == (1, 1)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda _: tb.Publisher(b"t"), TypeError, "topic must be a str"),
        (lambda _: tb.Publisher("t", device="gpu"), ValueError, "'gpu' is no device"),
        (lambda _: tb.Publisher("t", device="cuda:99"), tb.Error, "cuda:99"),
        (lambda _: tb.Publisher("t", memory_limit=-1), ValueError, "memory_limit"),
        (lambda _: tb.Subscriber("t", depth=0), ValueError, "depth"),
        (lambda _: tb.Subscriber("t", depth=1.5), TypeError, "depth"),
        (lambda _: tb.Subscriber("t", delivery="all"), ValueError, "'latest' or 'lossless'"),
        (lambda _: tb.Subscriber("t", spin=None), TypeError, "spin must be a number of seconds"),
        (lambda _: tb.Subscriber("t", spin=float("nan")), ValueError, "from 0 to inf, not nan"),
        (lambda _: tb.Subscriber("t", spin=True), TypeError, "spin must be a number of seconds"),
        (lambda _: tb.Subscriber("t").receive(True), TypeError, "seconds or None, not bool"),
        (lambda _: tb.Subscriber("t").receive(-1), ValueError, "timeout"),
        (lambda _: tb.Subscriber("t").receive(float("nan")), ValueError, "timeout"),
        (lambda _: tb.Subscriber("t").receive("1"), TypeError, "seconds"),
        (lambda pub: pub.loan((2, 3)), TypeError, "a shape and a dtype"),
        (lambda pub: pub.loan((2, -3), "uint8"), ValueError, "negative"),
        (lambda pub: pub.loan((2.0, 3), "uint8"), TypeError, "shape takes integers"),
        (lambda pub: pub.loan((2**62, 4), "uint8"), ValueError, "overflows"),
        (lambda pub: pub.loan(range(10**9), "uint8"), ValueError, "at most 64 axes"),
        (lambda pub: pub.loan(2, "float"), ValueError, "'float' is no dtype"),
        (lambda pub: pub.loan(2, object), ValueError, "holds numbers"),
        (lambda pub: pub.loan(2, ">f4"), ValueError, "byte order"),
        (lambda pub: pub.loan({"a": (2, 3, "uint8")}), TypeError, "'a' needs a pair"),
        (lambda pub: pub.send({}), ValueError, "at least one"),
        (lambda pub: pub.send({1: FRAME}), TypeError, "name must be a str"),
        (lambda pub: pub.send({"a": FRAME, "n": 3}), TypeError, "^'n': .* not int"),
        (lambda pub: pub.send([1, 2]), TypeError, "not list"),
        (lambda pub: pub.send(numpy.array(["a"])), BufferError, "<U1"),
        (lambda pub: pub.send(numpy.ma.array([1], mask=[1])), BufferError, "mask"),
        (lambda pub: pub.send(FRAME, stamp_ns=1.5), TypeError, "stamp_ns"),
        (lambda pub: pub.send(FRAME, stamp_ns=2**63), ValueError, "stamp_ns"),
        (lambda pub: pub.send(FRAME, stream="main"), TypeError, "stream must be"),
        (lambda pub: pub.send(FRAME, stream=-1), ValueError, "for view alone"),
        (lambda pub: pub.send(FRAME, stream=7), ValueError, "no stream handle"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_sent(pub, call, error, words):
    with pytest.raises(error, match=words):
        call(pub)
    assert pub.stats.published == 0


def test_a_forwarded_message_keeps_its_stamp_and_frame_unless_others_are_given():
    with tb.Subscriber("t") as sub, tb.Publisher("t") as pub:
        pub.send({"a": b"x", "b": b"yz"}, stamp_ns=5, frame_id="cam0")
        message = sub.receive(1)
        for given, header in [
            ({}, (5, "cam0")),
            ({"stamp_ns": 6}, (6, "cam0")),
            ({"frame_id": ""}, (5, "")),
        ]:
            pub.send(message, **given)
            forwarded = sub.receive(1)
            assert (forwarded.stamp_ns, forwarded.frame_id) == header
            assert (forwarded.names, bytes(forwarded["b"])) == (("a", "b"), b"yz")
