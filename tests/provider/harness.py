"""Plain sessions on the provider: the real one, or with no GPU the host interpreter."""

import ctypes
import functools
import itertools
import os
import sysconfig
from pathlib import Path

import numpy
import onnx
import onnxruntime
import pytest
from support.gpu import gpu_problem

NAME = "TensorbusExecutionProvider"
NVIDIA = 0x10DE
GRAPHS = {"enable_cuda_graph": 1, "min_num_runs_before_cuda_graph_capture": 0}

if gpu_problem():
    # "generated" runs the CUDA device, and its kernels, on a stand-in for CUDA.
    KIND = os.environ.get("TENSORBUS_TEST_PROVIDER", "reference")
    LIBRARY = Path(__file__).resolve().parents[2] / f"build/dev/lib/lib{KIND}_provider.so"
    anywhere = []
else:
    LIBRARY = Path(sysconfig.get_path("platlib")) / "tensorbus/lib/libtensorbus_provider.so"
    anywhere = [pytest.mark.gpu]

_ids = itertools.count()


class Stats(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_uint64)
        for name in (
            "runs",
            "replays",
            "captures",
            "plans",
            "bytes_copied",
            "nodes_claimed",
            "nodes_left",
        )
    ]


@functools.cache
def library():
    return ctypes.CDLL(str(LIBRARY))


def devices():
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]


def stats_of(stats_id):
    stats = Stats()
    size = ctypes.c_size_t(ctypes.sizeof(stats))
    failed = library().tensorbus_provider_stats(stats_id.encode(), ctypes.byref(stats), size)
    return None if failed else stats


class Session(onnxruntime.InferenceSession):
    """Unless it is `split`, a node that the provider declines is an error."""

    def __init__(self, model, *, device=0, split=False, optimize=False, log=False, **options):
        settings = session_options(optimize)
        settings.log_severity_level = 1 if log else 4
        settings.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not split)))
        options = {
            "stats_id": f"test-{next(_ids)}",
            "use_tf32": 0,
            "cudnn_conv_algo_search": "HEURISTIC",
        } | options
        self.stats_id = options["stats_id"]
        settings.add_provider_for_devices(
            [devices()[device]], {key: str(value) for key, value in options.items()}
        )
        super().__init__(model, settings, enable_fallback=False)

    @property
    def stats(self):
        return stats_of(self.stats_id)

    @property
    def nodes_left(self):
        text = ctypes.create_string_buffer(512)
        found = []
        while (
            library().tensorbus_provider_node_left(
                self.stats_id.encode(),
                ctypes.c_size_t(len(found)),
                text,
                ctypes.c_size_t(len(text)),
            )
            >= 0
        ):
            found.append(text.value.decode())
        return found

    def bind(self, inputs, outputs):
        binding = self.io_binding()
        for name, value in inputs.items():
            binding.bind_ortvalue_input(name, value)
        for name, value in outputs.items():
            binding.bind_ortvalue_output(name, value)
        return binding


def session_options(optimize):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    if not optimize:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return settings


def run_options(**entries):
    options = onnxruntime.RunOptions()
    for key, value in entries.items():
        options.add_run_config_entry(key, str(value))
    return options


def on_device(array, device=0):
    return onnxruntime.OrtValue.ortvalue_from_numpy(array, "gpu", device, NVIDIA)


def on_cpu(model, feeds):
    settings = session_options(optimize=False)
    settings.log_severity_level = 4
    return onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"]).run(None, feeds)


def run_bound(session, feeds, like):
    """Results of the types and shapes of `like`. A plain run takes no bfloat16."""
    binding = session.io_binding()
    feeds = {name: array.copy() for name, array in feeds.items()}
    results = [numpy.zeros_like(array, order="C") for array in like]

    def place(array):
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        return "cpu", 0, kind, array.shape, array.ctypes.data

    for name, array in feeds.items():
        binding.bind_input(name, *place(array))
    for output, array in zip(session.get_outputs(), results, strict=True):
        binding.bind_output(output.name, *place(array))
    session.run_with_iobinding(binding)
    return results


def assert_close(got, expected, tolerance=1e-4):
    """Each element is within `tolerance` of the largest expected one."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        numpy.testing.assert_array_equal(got, expected)
        return
    scale = float(numpy.abs(expected).max(initial=1e-2, where=numpy.isfinite(expected)))
    numpy.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale)


def assert_agrees(session, model, feeds, tolerance=1e-4):
    for got, expected in zip(session.run(None, feeds), on_cpu(model, feeds), strict=True):
        assert_close(got, expected, tolerance)
