"""The GPU half of `./dev bench overhead`; overhead_gpu.cpp does the timing."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx.parser
import onnxruntime

from benchmarks.report import PROGRAMS, Row, Timing, gpu_name

TARGET_US = 10
BARE = "bare cudaGraphLaunch"
MODEL = """
<ir_version: 10, opset_import: ["": 21]>
tiny (float[1, 4] x) => (float[1, 4] y)
<float[4, 4] weights = {1, 0, 2, 0, 0, 1, 0, 2, 3, 0, 1, 0, 0, 3, 0, 1},
 float[4] bias = {1, 2, 3, 4}>
{
    product = Gemm(x, weights, bias)
    hidden = Relu(product)
    y = MatMul(hidden, weights)
}
"""


def gpu_replay() -> Iterator[Row]:
    """a tiny model on the GPU, with new addresses for each run"""
    program = PROGRAMS / "overhead_gpu"
    if not gpu_name() or not program.exists():
        print("  skipped: needs a GPU, and the execution provider")
        return
    runtime = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    provider = PROGRAMS.parent / "lib" / "libtensorbus_provider.so"
    with tempfile.NamedTemporaryFile(suffix=".onnx") as model:
        onnx.save(onnx.parser.parse_model(MODEL), model.name)
        command = [program, runtime, provider, model.name]
        lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    samples = {name: [float(time) for time in times] for name, *times in map(str.split, lines)}
    for until, case in [("done", "until the GPU is done"), ("queued", "until the call returns")]:
        ours = Timing.of("Session::Run", samples[f"ours_{until}"])
        bare = Timing.of(BARE, samples[f"bare_{until}"])
        extra = f"{ours.p50_us - bare.p50_us:+.1f} µs, of at most {TARGET_US}"
        yield Row(f"{case}: {extra}", ours, [bare], {BARE: round(1 + TARGET_US / bare.p50_us, 2)})
