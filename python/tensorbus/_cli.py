"""The `tensorbus` command: becomes the native program, having told it where ONNX Runtime is."""

import os
import sys

from tensorbus import _core, _onnxruntime


def main() -> None:
    if not os.environ.get("TENSORBUS_ORT_LIBRARY") and (library := _onnxruntime.find_library()):
        os.environ["TENSORBUS_ORT_LIBRARY"] = library
    program = os.path.join(os.path.dirname(_core.__file__), "bin", "tensorbus")
    os.execv(program, [program, *sys.argv[1:]])
