"""Runs the GPU tests of models on the simulated GPU, with the provider's host interpreter.

That shows where tensors are placed, what is copied, and which streams are waited for. It shows
nothing of CUDA itself. A process chooses its GPU plugin once, so they run in another.
"""

import os
import subprocess
import sys

import pytest
from serve.tools import PROGRAMS, ROOT, call
from support.script import run_script

from serve import models

SUITES = ["tests/serve/test_model.py", "tests/serve/test_model_gpu.py", "tests/ort", "tests/cli"]
SUITES += ["tests/ros/test_round_trip.py", "tests/bridge/test_machines.py", "tests/vision"]
SUITES += ["tests/serve/test_server_frames.py", "tests/serve/test_server_topics.py"]


@pytest.mark.timeout(300)
def test_the_gpu_tests_pass(tmp_path):
    libraries, plugins = PROGRAMS.parent / "lib", tmp_path / "simulated"
    plugins.mkdir()
    for name, library in (
        ("libtensorbus_cuda.so", libraries / "simulated" / "libtensorbus_cuda.so"),
        ("libtensorbus_provider.so", libraries / "libreference_provider.so"),
        ("libtensorbus_inspector.so", libraries / "libtensorbus_inspector.so"),
    ):
        if not library.exists():
            pytest.skip(f"needs {library.name}, which `./dev build` makes")
        (plugins / name).symlink_to(library)
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--tb=short", *SUITES]
    command += ["-k", "not examples", f"--basetemp={tmp_path / 'tests'}", "-p", "no:cacheprovider"]
    environment = os.environ | {"TENSORBUS_PLUGIN_DIR": str(plugins), "TENSORBUS_REQUIRE_GPU": "1"}
    environment["CUDA_VISIBLE_DEVICES"] = ""  # PyTorch must not bring real streams into this.
    call(*command, cwd=ROOT, env=environment)


@pytest.mark.parametrize(
    "statement",
    [
        "tb.Model(path, 'cuda:0')",
        "tb.ort.configure_session_options(onnxruntime.SessionOptions(), 'cuda:0')",
    ],
)
def test_a_provider_that_lacks_a_library_names_the_extra(tmp_path, statement):
    simulated = PROGRAMS.parent / "lib" / "simulated" / "libtensorbus_cuda.so"
    (tmp_path / simulated.name).symlink_to(simulated)
    link = ["c++", "-shared", "-xc++", os.devnull, f"-L{tmp_path}", "-Wl,--no-as-needed", "-o"]
    subprocess.run([*link, tmp_path / "libabsent.so"], check=True)
    subprocess.run([*link, tmp_path / "libtensorbus_provider.so", "-labsent"], check=True)
    code = f"""
        import onnxruntime
        path = {str(models.write("double", tmp_path))!r}
        try:
            {statement}
        except tb.Error as error:
            print(error)
    """
    said = run_script(code, TENSORBUS_PLUGIN_DIR=str(tmp_path))
    assert "libabsent.so" in said
    assert "`cuda` extra" in said
