"""Bridges, buses and a ROS 2 node, each on a machine of benchmarks/machines.py."""

import contextlib
import functools
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy
import pytest
import tensorbus as tb
from serve.tools import PATIENCE, TENSORBUS

from benchmarks.machines import environment_without_ros, namespace_problem

WAIT = 20  # Seconds, for what takes a fraction of one on an idle machine.
MODULE = Path(tb._core.__file__).parent / "lib" / "libtensorbus_bridge.so"


def require(problem):
    if problem:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)


def require_bridge():
    require(None if MODULE.exists() else "the bridge was not built: install cyclonedds-dev")
    require(namespace_problem())


def eventually(condition, patience=WAIT):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)
    return result


def bus(name):
    """Handles that are made inside it join the bus of that name."""
    return mock.patch.dict(os.environ, TENSORBUS_DOMAIN=name)


def receive(subscriber):
    message = subscriber.receive(WAIT)
    assert message is not None, "no message came"
    return message


def arrays(message):
    return {name: numpy.asarray(message[name]) for name in message.names}


class Bridge:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def notes(self):
        """What it has written to standard error."""
        return self._log.read_text()

    def await_note(self, text):
        eventually(lambda: text in self.notes or self.process.poll() is not None)
        assert text in self.notes

    def stop(self):
        """Ctrl-C. Gives (carried, dropped, skipped) for each route."""
        self.process.send_signal(signal.SIGINT)
        table = self.process.communicate(timeout=PATIENCE)[0]
        assert self.process.returncode == 0, self.notes
        rows = [re.split(r"  +", line) for line in table.splitlines()[1:]]
        return {route: (int(a), int(b), int(c)) for route, a, _, b, c in rows}


def bridge_command(machine, arguments):
    return [*machine.prefix, TENSORBUS, "bridge", *arguments.split()]


@contextlib.contextmanager
def bridge(machine, arguments, **variables):
    with tempfile.NamedTemporaryFile() as log:
        command = bridge_command(machine, arguments)
        environment = environment_without_ros() | variables
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as process:
            running = Bridge(process, Path(log.name))
            try:
                running.await_note("is up in ROS domain")
                yield running
            finally:
                process.terminate()  # If killed, it would stay in the graph for its lease.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                process.kill()
                print(running.notes)


def refusal(machine, arguments, status=2, **variables):
    """Why a bridge does not start."""
    done = subprocess.run(
        bridge_command(machine, arguments),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        env=environment_without_ros() | variables,
    )
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


class RosNode:
    """Has the methods of `Client` in rclpy_node.py."""

    def __init__(self, process):
        self._process = process

    def __getattr__(self, method):
        return functools.partial(self._call, method)

    def _call(self, method, *arguments, **keywords):
        pickle.dump((method, arguments, keywords), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def receive(self, topic):
        data = self.take(topic, WAIT)
        assert data is not None, "no message came"
        return data


@contextlib.contextmanager
def ros_node(machine, variables):
    command = [*machine.prefix, sys.executable, Path(__file__).with_name("rclpy_node.py")]
    pipe, environment = subprocess.PIPE, environment_without_ros() | variables
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:
        try:
            yield RosNode(process)
        finally:
            process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()  # rclpy's executor can spin for ever once it is shut down.
