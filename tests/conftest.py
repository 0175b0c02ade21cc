import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from support.gpu import gpu_problem

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Tests share compiled kernels with each other, and leave none among the user's.
os.environ.setdefault("TENSORBUS_CACHE_DIR", str(Path(__file__).parents[1] / "build/test-cache"))
# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked `long`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := gpu_problem()):
        if os.environ.get("TENSORBUS_REQUIRE_GPU"):
            pytest.fail(f"needs a GPU: {problem}")
        pytest.skip(f"needs a GPU: {problem}")


@pytest.fixture(autouse=True)
def runtime_dir(monkeypatch):
    """Gives each test, and the processes that it starts, a bus of their own."""
    folder = tempfile.mkdtemp(prefix="tensorbus-test-")
    monkeypatch.setenv("TENSORBUS_RUNTIME_DIR", folder)
    monkeypatch.delenv("TENSORBUS_DOMAIN", raising=False)
    monkeypatch.delenv("TENSORBUS_GROUP", raising=False)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
