"""What users' programs depend on: names, stubs, exported symbols and the CMake package."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorbus as tb
from tensorbus import _core

from python import listing

PREFIX = Path(_core.__file__).parent


@pytest.mark.skipif(not shutil.which(listing.COMPILER), reason=f"needs {listing.COMPILER}")
def test_the_public_interface_is_the_listed_one():
    listed, actual = set(listing.LISTING.read_text().splitlines()), listing.interface()
    assert sorted(listed - actual) == [], "make sure that programs which use these still work"
    assert sorted(actual - listed) == [], "run tests/python/listing.py to list these"


def test_the_stubs_pass_stubtest():
    allowlist = Path(__file__).with_name("stubtest_allowlist.txt")
    command = [sys.executable, "-m", "mypy.stubtest", "tensorbus", "--allowlist", allowlist]
    command += ["--mypy-config-file", "pyproject.toml"]
    result = subprocess.run(command, cwd=listing.ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_stub_has_the_parameters_of_each_function():
    def outline(function):
        return [re.sub(r"=[^,]*", "=", text) for text in listing.parameters(function)]

    def compare(body, owner):
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield from compare(node.body, getattr(owner, node.name, None))
            elif isinstance(node, ast.FunctionDef) and not node.name.startswith("__"):
                yield from compare_function(node, getattr(owner, node.name, None))
            elif isinstance(node, ast.FunctionDef) and node.name == "__init__":
                yield from compare_function(node, owner.__init__)

    def compare_function(stub, function):
        signatures = getattr(function, "__nb_signature__", [])
        if len(signatures) == 1 and not stub.decorator_list:
            actual = ast.parse(re.sub(r"\\=?\d+", "0", signatures[0][0]) + ": ...").body[0]
            yield stub.name, outline(stub), outline(actual)

    stub = ast.parse(Path(tb.__file__).with_name("_core.pyi").read_text())
    pairs = list(compare(stub.body, _core))
    assert len(pairs) > 20
    assert [pair for pair in pairs if pair[1] != pair[2]] == []


def exports(library):
    command = ["nm", "--dynamic", "--demangle", "--defined-only", "-j", library]
    return subprocess.check_output(command, text=True).splitlines()


def test_the_library_exports_only_its_own_names_and_marks_the_private_ones():
    versions = {"TENSORBUS", "TENSORBUS_PRIVATE"}  # The linker defines a symbol for each.
    names = set(exports(PREFIX / "lib/libtensorbus.so")) - versions
    assert "tensorbus::version()@@TENSORBUS" in names
    assert [name for name in names if not re.match(r"([a-z ]+ )?tensorbus::", name)] == []
    private = {name for name in names if name.endswith("@@TENSORBUS_PRIVATE")}
    assert private == {name for name in names if name.startswith("tensorbus::detail::")}


def test_each_module_exports_only_its_entry_points():
    modules = [_core.__file__, *PREFIX.glob("lib/libtensorbus_*.so")]
    names = [name for module in modules for name in exports(module)]
    entry_point = r"tensorbus_\w+|PyInit__core|CreateEpFactories|ReleaseEpFactory"
    assert [name for name in names if not re.fullmatch(entry_point, name)] == []


def test_the_listing_has_every_exported_python_name():
    from tensorbus import ort

    listed = {line.partition("(")[0] for line in listing.LISTING.read_text().splitlines()}
    scopes = {"tb": tb, "tb.vision": tb.vision, "tb.ort": ort}
    names = {f"{scope}.{name}" for scope, module in scopes.items() for name in module.__all__}
    assert names - listed == {"tb.vision"}


def find_package(folder, arguments, then=""):
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(user NONE)"]
    lines += [f"find_package(tensorbus {arguments})", then]
    (folder / "CMakeLists.txt").write_text("\n".join(lines))
    command = ["cmake", "-S.", "-Bbuild", f"-DCMAKE_PREFIX_PATH={PREFIX}"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return result.returncode, " ".join(result.stderr.split())


def test_a_component_is_found_if_it_was_built(tmp_path):
    then = 'message("${tensorbus_provider_FOUND}:${tensorbus_PROVIDER_LIBRARY}")'
    library = PREFIX / "lib" / "libtensorbus_provider.so"
    expected = f"1:{library}" if library.exists() else "0:"
    assert find_package(tmp_path, "REQUIRED OPTIONAL_COMPONENTS provider", then) == (0, expected)


def test_an_unknown_component_is_named(tmp_path):
    status, errors = find_package(tmp_path, "REQUIRED COMPONENTS onnx")
    assert status != 0
    assert "The component onnx does not exist; there are ort, cuda and provider" in errors
