"""Processes that do their slow set-up side by side, and then measure one at a time."""

import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

Job = Callable[[Callable[[], None]], Any]


def _serve(job: Job, parent: Connection) -> None:
    waiting = [True]

    def await_turn() -> None:
        if waiting:
            waiting.clear()
            parent.send(None)
            parent.recv()

    try:
        outcome = (job(await_turn), None)
    except Exception:
        outcome = (None, traceback.format_exc())
    await_turn()
    parent.send(outcome)


class Worker:
    """Runs `job(await_turn)` in a fresh process. Its first call of `await_turn` ends its set-up."""

    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self._link, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(job, theirs))
        self._process.start()
        theirs.close()

    def await_set_up(self) -> None:
        self._link.poll(None)

    def take_turn(self) -> Any:
        """Returns the job's result once its process, and so its GPU memory, is gone."""
        try:
            self._link.recv()
            self._link.send(None)
            result, failure = self._link.recv()
        except (EOFError, BrokenPipeError):
            result, failure = None, "its process died"
        self._process.join(30)
        self.stop()
        if failure:
            raise RuntimeError(failure)
        return result

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
