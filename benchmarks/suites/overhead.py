"""What tensorbus adds to a run, shown with models so small that little else is left."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy
import onnx.parser
import onnxruntime
import tensorbus as tb
from tensorbus import ort

from benchmarks.overhead_gpu import MODEL, gpu_replay
from benchmarks.report import PROGRAMS, Row, Timing

TARGET = 1.1
BARE = "bare pre-bound Run"
MODELS = {
    "three nodes": MODEL,
    "one node": """<ir_version: 10, opset_import: ["": 21]>
        least (float[1, 4] x) => (float[1, 4] y) { y = Add(x, x) }""",
}


def cases() -> Iterator[tuple[str, Path, int]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        for name, text in MODELS.items():
            onnx.save(onnx.parser.parse_model(text), path)
            yield f"{name}, one address", path, 1
            yield f"{name}, 8 addresses in turn", path, 8


def cpu_from_cpp() -> Iterator[Row]:
    """a tiny model on the CPU, from C++"""
    for case, path, addresses in cases():
        command = [str(PROGRAMS / "overhead_cpu"), str(path), str(addresses)]
        lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
        times = {name: [float(word) for word in words] for name, *words in map(str.split, lines)}
        ours, bare = Timing.of("Model::run", times["ours"]), Timing.of(BARE, times["bare"])
        yield Row(case, ours, [bare], {BARE: TARGET})


def sample(call: Callable[..., object], arguments: list[tuple[object, ...]]) -> float:
    start = time.perf_counter_ns()
    for each in arguments:
        call(*each)
    return (time.perf_counter_ns() - start) / len(arguments) / 1e3


def cpu_from_python() -> Iterator[Row]:
    """a tiny model on the CPU, from Python"""
    for case, path, addresses in cases():
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        model = tb.Model(path, threads=1)
        ours, bare, results = [], [], []
        for index in range(addresses):
            x, y, bare_y = (numpy.full((1, 4), value, "float32") for value in (index + 1, 0, -1))
            binding = session.io_binding()
            binding.bind_ortvalue_input("x", ort.from_input_tensor_msg(x).value())
            binding.bind_ortvalue_output("y", ort.from_output_tensor_msg(bare_y).value())
            ours.append(({"x": x}, {"y": y}))
            bare.append((binding,))
            results.append((y, bare_y))
        contenders = {
            "Model.run": (model.run, ours * (16 // addresses)),
            BARE: (session.run_with_iobinding, bare * (16 // addresses)),
        }
        times: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(2200):  # In turns, so that both meet the same noise.
            for name, (call, arguments) in contenders.items():
                times[name].append(sample(call, arguments))
        assert all(numpy.array_equal(y, bare_y) for y, bare_y in results)
        first, *peers = (Timing.of(name, samples[200:]) for name, samples in times.items())
        yield Row(case, first, peers, {BARE: TARGET})


PARTS = [cpu_from_cpp, cpu_from_python, gpu_replay]
