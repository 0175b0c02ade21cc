"""Each part includes only what lies under it, and only the plugins know of CUDA."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = {"tensor", "memory", "bus"}
MAY_INCLUDE = {
    "tensor": set(),
    "memory": {"tensor"},
    "bus": {"tensor", "memory"},
    "ort": CORE | {"ONNX Runtime"},
    "vision": CORE,
    "serve": CORE | {"ort", "vision", "ONNX Runtime"},
    "ros": CORE | {"vision", "DDS"},
    "cli": CORE | {"ort", "vision", "serve", "ros"},
    "python": CORE | {"ort", "vision", "serve", "ONNX Runtime"},
    "cuda": {"tensor", "memory", "vision", "CUDA"},
    "provider": {"tensor", "CUDA", "ONNX Runtime"},
}
PUBLIC_HEADERS = {
    "tensor": "device dims dlpack dtype error export layout ref tensor timeout typed_view view",
    "memory": "memory stream",
    "bus": "message publisher subscriber topics",
    "ort": "ort",
    "vision": "vision",
    "serve": "model server",
}
OUTSIDE = {
    "CUDA": r"(cuda|cudnn|cublas|nvrtc|nvtx3|cub/|cooperative_groups)",
    "ONNX Runtime": r"onnxruntime",
    "DDS": r"dds/",
}
SOURCES = [
    path.relative_to(ROOT)
    for folder in ("include", "src", "plugins", "python/bindings")
    for path in sorted((ROOT / folder).rglob("*"))
    if path.suffix in (".h", ".hpp", ".cpp", ".cu", ".cuh")
]


def part_of(path):
    if path.parts[0] == "include":
        stem = Path(path.parts[2]).stem
        return next(part for part, stems in PUBLIC_HEADERS.items() if stem in stems.split())
    return "python" if path.parts[0] == "python" else path.parts[1]


def parts_included(path, text):
    text = re.sub(r"#ifdef __CUDACC__.*?#e", "", text, flags=re.S)  # Only a plugin compiles that.
    for mark, name in re.findall(r'^\s*#\s*include ([<"])(.*)[>"]', text, re.M):
        if mark == "<":
            yield from (library for library, start in OUTSIDE.items() if re.match(start, name))
            continue
        for folder in (path.parent, Path("src"), Path("include"), Path("plugins/provider")):
            if (ROOT / folder / name).exists():
                yield part_of((ROOT / folder / name).resolve().relative_to(ROOT.resolve()))
                break


def forbidden(path, text):
    part = part_of(path)
    return set(parts_included(path, text)) - MAY_INCLUDE[part] - {part}


def test_each_part_includes_only_what_it_may():
    assert {part_of(path) for path in SOURCES} == set(MAY_INCLUDE)
    found = {str(path): forbidden(path, (ROOT / path).read_text()) for path in SOURCES}
    assert {path: parts for path, parts in found.items() if parts} == {}


@pytest.mark.parametrize(
    ("path", "include", "part"),
    [
        ("src/memory/x.cpp", '"bus/ring.hpp"', "bus"),
        ("src/bus/x.cpp", '"tensorbus/model.hpp"', "serve"),
        ("src/serve/x.cpp", "<cuda_runtime.h>", "CUDA"),
        ("plugins/provider/ort/x.cpp", '"../../../src/bus/ring.hpp"', "bus"),
    ],
)
def test_a_wrong_include_is_found(path, include, part):
    assert forbidden(Path(path), f"#include {include}\n") == {part}


def test_no_system_header_leaks_through_a_public_one():
    for path in (path for path in SOURCES if path.parts[0] == "include"):
        for name in re.findall(r"^#include <(.*\.h)>", (ROOT / path).read_text(), re.M):
            assert re.match("dlpack/|onnxruntime", name), (path, name)
