import ast
import inspect
import re
from pathlib import Path

import tensorbus as tb
from support.script import run_script
from tensorbus import _core


def public(namespace):
    return {name: value for name, value in vars(namespace).items() if not name.startswith("_")}


def test_importing_loads_neither_cuda_nor_any_array_library():
    run_script("""
        import sys
        assert not {"numpy", "torch", "ml_dtypes", "asyncio", "onnxruntime"} & set(sys.modules)
        sub = tb.Subscriber("t")
        tb.Publisher("t").send(b"x")
        assert sub.receive(0)
        assert "cuda" not in open("/proc/self/maps").read().replace(sys.prefix, "")
    """)


def test_every_public_name_has_a_docstring():
    modules = tb, tb.vision, tb.ort
    named = {name: getattr(of, name) for of in modules for name in of.__all__ if name[0] != "_"}
    for name, value in list(named.items()):
        if inspect.isclass(value):
            named |= {f"{name}.{member}": getattr(value, member) for member in public(value)}
    # nanobind begins a docstring with the signature.
    prose = {name: re.sub(r"^\w*\(.*", "", value.__doc__ or "") for name, value in named.items()}
    assert [name for name, text in prose.items() if not text.strip()] == []


def test_the_stub_has_every_public_name_of_the_extension():
    def declared(body):
        kinds = (ast.FunctionDef, ast.ClassDef)
        return {x.name: x for x in body if isinstance(x, kinds) and not x.name.startswith("_")}

    stub = declared(ast.parse(Path(tb.__file__).with_name("_core.pyi").read_text()).body)
    assert set(stub) == set(public(_core))
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            actual = getattr(_core, name)
            assert set(declared(node.body)) <= set(dir(actual)), name
            assert set(public(actual)) <= set(declared(node.body)) | set(dir(actual.__base__)), name


def test_a_dtype_may_be_spelled_as_any_library_does():
    import ml_dtypes
    import numpy
    import torch

    for name, spellings in {
        "float32": ["float32", "f4", "<f4", numpy.float32, numpy.dtype("f4"), torch.float32],
        "bfloat16": ["bfloat16", ml_dtypes.bfloat16, numpy.dtype("bfloat16"), torch.bfloat16],
        "bool": ["bool", bool, numpy.bool_, torch.bool],
        "int64": [int, numpy.longlong, torch.long],
    }.items():
        assert {tb.allocate(1, spelling).dtype_name for spelling in spellings} == {name}
    assert tb.allocate((), "uint8", torch.device("cpu")).device == "cpu"


def test_backends_lists_the_cpu_and_says_whether_cuda_works():
    cpu, cuda = tb.backends()
    assert (cpu.name, cpu.problem, cpu.devices[0].device) == ("cpu", "", "cpu")
    assert bool(cuda.problem) != bool(cuda.devices)
