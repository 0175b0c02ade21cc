import pytest

pytest.importorskip("scikit_build_core")
from scripts.build_backend import cudnn_requirement


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    def install(release, has_cudnn):
        nvcc = tmp_path / "nvcc"
        answer = f'[ "$1" = --version ] && echo "tools, release {release}, V{release}.88"'
        nvcc.write_text(f"#!/bin/sh\n{answer} || exit {int(not has_cudnn)}\n")
        nvcc.chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    for name in "CUDACXX", "CMAKE_ARGS", "SKBUILD_CMAKE_ARGS", "SKBUILD_CMAKE_DEFINE":
        monkeypatch.delenv(name, raising=False)
    return install


def test_cudnn_is_asked_for_only_beside_a_toolkit_that_lacks_it(toolkit):
    assert cudnn_requirement(None) == []
    toolkit("13.0", has_cudnn=True)
    assert cudnn_requirement(None) == []
    toolkit("13.0", has_cudnn=False)
    assert cudnn_requirement(None) == ["nvidia-cudnn-cu13>=9,<10"]
    toolkit("12.8", has_cudnn=False)
    assert cudnn_requirement({"cmake.define.TENSORBUS_CUDA": "ON"}) == ["nvidia-cudnn-cu12>=9,<10"]
    toolkit("11.8", has_cudnn=False)
    assert cudnn_requirement(None) == []


def test_a_build_without_cuda_downloads_nothing_of_it(toolkit, monkeypatch):
    toolkit("13.0", has_cudnn=False)
    assert cudnn_requirement({"cmake.define.TENSORBUS_CUDA": "OFF"}) == []
    monkeypatch.setenv("CMAKE_ARGS", "-DTENSORBUS_CUDA:STRING=off")
    assert cudnn_requirement(None) == []
