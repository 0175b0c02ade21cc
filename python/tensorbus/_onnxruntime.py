"""Finds the library in the onnxruntime wheel, without importing that."""

import os
from importlib.util import find_spec


def find_library() -> str | None:
    spec = find_spec("onnxruntime")
    for package in (spec and spec.submodule_search_locations) or ():
        folder = os.path.join(package, "capi")
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            if name.startswith("libonnxruntime.so"):
                return os.path.join(folder, name)
    return None
