import gc

import onnxruntime
import pytest

from .harness import LIBRARY, NAME, devices


@pytest.fixture(scope="package", autouse=True)
def provider():
    """Registers the provider for these tests alone, unless an earlier test has done so."""
    if devices():
        yield
        return
    onnxruntime.register_execution_provider_library(NAME, str(LIBRARY))
    yield
    gc.collect()
    onnxruntime.unregister_execution_provider_library(NAME)
