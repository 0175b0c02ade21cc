"""Each way to install builds the last commit from nothing, and then does the main job."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from docs.pages import snippets
from PIL import Image
from serve.tools import PROGRAMS, ROOT, call, finish, started

from serve import models

pytestmark = [pytest.mark.long, pytest.mark.timeout(3600)]


def clone(folder):
    call("git", "clone", ROOT, folder)
    return folder


def environment_in(folder, *requirements):
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin" / "pip", "install", *requirements, cwd=folder)
    return folder


def assert_labels_a_photo(prefix, folder, **variables):
    """With nothing of this checkout, nor of the tests' own environment."""
    folder.mkdir()
    Image.new("RGB", (64, 48), "green").save(folder / "lawn.jpg")
    environment = {"PATH": f"{prefix}/bin", "HOME": str(folder), **variables}
    environment["TENSORBUS_RUNTIME_DIR"] = os.environ["TENSORBUS_RUNTIME_DIR"]
    there = {"program": "tensorbus", "cwd": folder, "env": environment}
    run = "--in camera --out labels --normalize unit --top-k 1 --wait 1 --count 1"
    with (
        started("echo", "labels", "--json", "--count", 1, **there) as echo,
        started("run", models.write("colour", folder).name, *run.split(), **there) as server,
        started("pub", "camera", "lawn.jpg", "--wait", 1, **there) as camera,
    ):
        finish(server), finish(camera)
        assert json.loads(finish(echo)[0])["tensors"]["labels"]["values"] == [1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as `pip install` of that does."""
    folder = tmp_path_factory.mktemp("wheel")
    source = clone(folder / "source")
    make_sdist = "import sys, scripts.build_backend as b; b.build_sdist(sys.argv[1])"
    call(sys.executable, "-c", make_sdist, folder, cwd=source)
    shutil.rmtree(source)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", *folder.glob("*.tar.gz"), cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_needs_only_its_extra_and_loads_nothing_of_cuda(wheel, tmp_path):
    assert ("-abi3-" in wheel.name) == (sys.version_info >= (3, 12))
    prefix = environment_in(tmp_path / "env", f"{wheel}[onnx]")
    assert_labels_a_photo(prefix, tmp_path / "empty")
    example = "".join(snippets("README.md", "python")) + "print(open('/proc/self/maps').read())"
    assert "libcu" not in call(prefix / "bin" / "python", "-c", example, cwd=tmp_path / "empty")

    (package,) = prefix.glob("lib/*/site-packages/tensorbus")
    for library in [*package.rglob("*.so"), package / "bin" / "tensorbus"]:
        searched = [line for line in call("readelf", "-d", library).splitlines() if "PATH" in line]
        assert "/tmp/" not in "".join(searched), library


def test_the_cuda_extra_gives_the_provider_its_libraries(wheel, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc, to build the provider")
    extra = "cuda12" if "release 12" in call("nvcc", "--version") else "cuda"
    prefix = environment_in(tmp_path / "env", f"{wheel}[{extra}]")
    (provider,) = prefix.rglob("libtensorbus_provider.so")
    lines = call("ldd", provider, env={"PATH": os.defpath}).splitlines()
    found = [line.split()[2] for line in lines if line.strip().startswith(("libcu", "libnvrtc"))]
    assert len(found) >= 2
    assert [path for path in found if not Path(path).is_relative_to(prefix)] == []
    assert_labels_a_photo(prefix, tmp_path / "empty")


def test_pip_installs_from_git(tmp_path):
    url = f"git+{clone(tmp_path / 'source').as_uri()}"
    assert_labels_a_photo(environment_in(tmp_path / "env", url, "onnxruntime"), tmp_path / "empty")


def assert_serves_cpp(prefix, folder):
    runtime = PROGRAMS.parent / "onnxruntime"
    library = str(runtime / "lib" / "libonnxruntime.so.1")
    assert_labels_a_photo(prefix, folder / "empty", TENSORBUS_ORT_LIBRARY=library)
    examples = folder / "examples"
    call("cmake", ROOT / "examples/cpp", "-B", examples, f"-DCMAKE_PREFIX_PATH={prefix};{runtime}")
    call("cmake", "--build", examples)
    usage = subprocess.run([examples / "model_node"], capture_output=True, text=True)
    assert usage.stderr.startswith("usage: ")


def test_cmake_installs_as_the_manual_says(tmp_path):
    source, prefix = clone(tmp_path / "source"), tmp_path / "prefix"
    script = "".join(snippets("cpp.md", "sh")).replace("PREFIX", '"$1"')
    call("bash", "-ec", script, "bash", prefix, cwd=source)
    shutil.rmtree(source)
    assert_serves_cpp(prefix, tmp_path)


def test_colcon_builds_it_in_a_workspace(tmp_path):
    tools = tmp_path / "tools"
    colcon = environment_in(tools, "colcon-common-extensions") / "bin" / "colcon"
    workspace = clone(tmp_path / "workspace" / "src" / "tensorbus").parents[1]
    listed = call(colcon, "list", "-n", "--base-paths", "src", "src/tensorbus/ros", cwd=workspace)
    assert listed.split() == ["tensorbus", "tensorbus_msgs"]
    call(colcon, "build", cwd=workspace)
    assert_serves_cpp(workspace / "install" / "tensorbus", tmp_path)


def test_it_builds_for_arm_and_passes_under_qemu(tmp_path):
    if not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")):
        pytest.skip("needs the packages of docs/installing.md, 'Arm and Jetson'")
    (script,) = [text for text in snippets("installing.md", "sh") if "aarch64" in text]
    assert "100% tests passed" in call("bash", "-ec", script, cwd=clone(tmp_path / "source"))
