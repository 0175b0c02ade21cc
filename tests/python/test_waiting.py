import asyncio
import select
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorbus as tb
from support.script import run_script, start_script

BLOCKING_CALLS = {
    "receive": "tb.Subscriber('quiet').receive()",
    "iteration": "next(tb.Subscriber('quiet', spin=float('inf')))",
    "wait_any": "tb.wait_any([tb.Subscriber('quiet')])",
    "wait_for_subscribers": "pub.wait_for_subscribers(2)",
    "loan": "pub.loan(1, 'uint8')",
    "send": "pub.send(b'x', timeout=1000)",
}


@pytest.mark.parametrize("call", BLOCKING_CALLS.values(), ids=BLOCKING_CALLS)
def test_a_blocking_call_answers_ctrl_c(call):
    with start_script(f"""
        sub, pub = tb.Subscriber("t", 1, "lossless"), tb.Publisher("t")
        pub.send(b"full")
        try:
            print("waiting", flush=True)
            {call}
        except KeyboardInterrupt:
            print("interrupted")
    """) as child:
        try:
            assert child.stdout.readline() == "waiting\n"
            time.sleep(0.08)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=10) == ("interrupted\n", "")
        finally:
            child.kill()


def test_a_timeout_lasts_as_long_as_asked():
    with tb.Subscriber("t") as sub, tb.Publisher("other") as pub:
        start = time.monotonic()
        assert sub.receive(timeout=0.13) is None
        assert pub.wait_for_subscribers(1, timeout=0.02) is False
        assert time.monotonic() - start >= 0.15


def test_closing_ends_the_waits_of_other_threads():
    full = tb.Subscriber("t", 1, "lossless")
    sub, pub = tb.Subscriber("quiet"), tb.Publisher("t")
    pub.send(b"x")
    with full, ThreadPoolExecutor(4) as pool:
        iteration = pool.submit(list, sub)
        waits = [pool.submit(sub.receive), pool.submit(pub.send, b"y")]
        waits.append(pool.submit(pub.wait_for_subscribers, 2))
        time.sleep(0.05)
        assert not any(wait.done() for wait in [iteration, *waits])
        sub.close()
        pub.close()
        assert iteration.result(10) == []
        assert [type(wait.exception(10)) for wait in waits] == [tb.ClosedError] * 3
    assert (sub.closed, pub.closed) == (True, True)


def test_threads_pass_every_message_in_order():
    def produce():
        for number in range(2000):
            pub.send(number.to_bytes(4, "little"))

    with (
        ThreadPoolExecutor(1) as pool,
        tb.Subscriber("t", 2, "lossless") as sub,
        tb.Publisher("t") as pub,
    ):
        producer = pool.submit(produce)
        for number, message in zip(range(2000), sub, strict=False):
            assert int.from_bytes(bytes(message.tensor), "little") == number
        producer.result(10)


def test_the_descriptor_is_readable_while_a_message_waits():
    with tb.Subscriber("t") as sub, tb.Publisher("t") as pub:
        assert sub.receive(0) is None
        pub.send(b"a")
        pub.send(b"b")
        for _ in range(2):
            assert select.select([sub], [], [], 5)[0] == [sub]
            assert sub.receive(0)
        assert select.select([sub], [], [], 0)[0] == []


def test_wait_any_gives_the_subscriber_with_a_message():
    subscribers = [tb.Subscriber("a"), tb.Subscriber("b")]
    assert tb.wait_any(subscribers, 0.01) is None
    tb.Publisher("b").send(b"x")
    assert tb.wait_any(iter(subscribers), 5) is subscribers[1]
    with pytest.raises(TypeError, match="not str"):
        tb.wait_any(["a"])


def test_async_for_shares_messages_among_tasks_and_ends_on_close():
    async def collect(sub):
        return [message.sequence async for message in sub]

    async def main():
        with tb.Subscriber("t", 64) as sub, tb.Publisher("t") as pub:
            readers = asyncio.gather(collect(sub), collect(sub))
            for _ in range(20):
                pub.send(b"x")
                await asyncio.sleep(0.001)
            while sub.stats.received < 20:
                await asyncio.sleep(0.001)
        first, second = await readers
        assert sorted(first + second) == list(range(20))

    asyncio.run(asyncio.wait_for(main(), 10))


def test_an_async_receive_that_times_out_or_is_cancelled_loses_nothing():
    async def main():
        with tb.Subscriber("t") as sub, tb.Publisher("t") as pub:
            assert await sub.receive_async(timeout=0.01) is None
            waiting = asyncio.create_task(sub.receive_async())
            await asyncio.sleep(0.01)
            pub.send(b"x")
            waiting.cancel()
            assert (await sub.receive_async(5)).sequence == 0

    asyncio.run(main())


def test_daemon_threads_may_wake_while_the_interpreter_ends():
    run_script("""
        import threading, time
        def poll(sub):
            while True:
                sub.receive(0.0005)
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)
        for _ in range(3):
            threading.Thread(target=poll, args=[tb.Subscriber("t")], daemon=True).start()
        time.slow_exit = SlowExit()
        time.sleep(0.01)
    """)
