"""docs/operators.md lists the provider's own table. TENSORBUS_UPDATE_DOCS=1 rewrites that list."""

import collections
import ctypes
import os
import re
from pathlib import Path

import onnx

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/operators.md"
LIST = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.S)


def generated():
    read = ctypes.CDLL(
        str(ROOT / "build/dev/lib/libreference_provider.so")
    ).tensorbus_provider_operators
    read.restype = ctypes.c_char_p
    newest, *lines = read().decode().split("\n")
    groups = collections.defaultdict(list)
    for line in lines:
        name, first, types, known, limits = line.split("\t")
        notes = [limits] if limits else []
        if onnx.defs.has(name):
            inputs = onnx.defs.get_schema(name).inputs
            if known := [f"`{inputs[int(i)].name}`" for i in known.split()]:
                notes.insert(0, "known " + ", ".join(known))
            if int(first) > 9 and onnx.defs.has(name, int(first) - 1):
                notes.append(f"from opset {first}")
        groups[types, "; ".join(notes)].append(name)
    rows = [
        f"| {', '.join(names)} | {key[0]} | {key[1]} |" for key, names in sorted(groups.items())
    ]
    head = f"{len(lines)} operators, in opsets 9 to {newest}.\n"
    return "\n".join([head, "| operators | types | limits |", "| --- | --- | --- |", *rows, ""])


def test_the_page_lists_every_operator():
    text = PAGE.read_text()
    if os.environ.get("TENSORBUS_UPDATE_DOCS"):
        PAGE.write_text(text := LIST.sub(lambda _: generated(), text))
    assert LIST.search(text)[0] == generated(), "run this test with TENSORBUS_UPDATE_DOCS=1"
