"""Waiting for a subscriber on asyncio's event loop."""

import asyncio
import os
from typing import Any

from tensorbus._core import ClosedError, Message, Subscriber


async def receive(subscriber: Subscriber, timeout: float | None, stream: Any) -> Message | None:
    loop = asyncio.get_running_loop()
    deadline = None if timeout is None else loop.time() + timeout
    # Other tasks get a turn even when a message always waits. Nothing is awaited once one has been
    # taken, so a cancellation cannot lose it.
    await asyncio.sleep(0)
    while (message := subscriber.receive(0, stream)) is None:
        if deadline is not None and loop.time() >= deadline:
            return None
        await _until_readable(subscriber.fileno(), deadline)
    return message


async def next_message(subscriber: Subscriber) -> Message | None:
    try:
        return await receive(subscriber, None, None)
    except ClosedError:
        raise StopAsyncIteration from None


async def _until_readable(descriptor: int, deadline: float | None) -> None:
    loop = asyncio.get_running_loop()
    woken = asyncio.Event()
    # The loop keeps one callback for each descriptor, and several tasks may wait.
    duplicate = os.dup(descriptor)
    timer = None if deadline is None else loop.call_at(deadline, woken.set)
    try:
        loop.add_reader(duplicate, woken.set)
        await woken.wait()
    finally:
        if timer:
            timer.cancel()
        loop.remove_reader(duplicate)
        os.close(duplicate)
