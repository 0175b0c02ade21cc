"""scikit-build-core's back end, which also asks for cuDNN where a CUDA toolkit comes without it.

pip builds apart from the packages that it installs, so the `cuda` extra would come too late for the
execution provider to be built.
"""

import os
import re
import shutil
import subprocess
import tempfile

from scikit_build_core import build as scikit
from scikit_build_core.build import *  # noqa: F403

Settings = dict[str, str | list[str]] | None


def _is_turned_off(settings: Settings) -> bool:
    variables = ("CMAKE_ARGS", "SKBUILD_CMAKE_ARGS", "SKBUILD_CMAKE_DEFINE")
    asked = [str(settings), *(os.environ.get(name, "") for name in variables)]
    return bool(re.search(r"TENSORBUS_CUDA(:\w+)?\W+(?i:off|false|no|0)\b", " ".join(asked)))


def _finds_cudnn(nvcc: str) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as source:
        print("#include <cudnn_graph.h>", file=source, flush=True)
        return subprocess.run([nvcc, "-E", source.name], capture_output=True).returncode == 0


def cudnn_requirement(settings: Settings) -> list[str]:
    nvcc = shutil.which(os.environ.get("CUDACXX") or "nvcc")
    if not nvcc or _is_turned_off(settings) or _finds_cudnn(nvcc):
        return []
    answer = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    release = re.search(r"release (12|13)\.", answer)
    return [f"nvidia-cudnn-cu{release[1]}>=9,<10"] if release else []


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return scikit.get_requires_for_build_wheel(config_settings) + cudnn_requirement(config_settings)
