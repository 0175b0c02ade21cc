"""Lists the public interface, a line for each thing that a user's program can depend on.

Run it to write interface.txt again.
"""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LISTING = Path(__file__).with_name("interface.txt")
COMPILER = "clang++-22"
NOT_FOR_USERS = "tb.ort.tensor_of(", "tb.ort.OrtTensorView.__init__("


def is_public(name):
    return not name.startswith("_") or name.endswith("__")


def parameters(function):
    """Without annotations. Those that are only keywords come apart, since more may be added."""
    arguments = ast.parse(ast.unparse(function)).body[0].args
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    keywords = [
        argument.arg + (f"={ast.unparse(default)}" if default else "")
        for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    arguments.kwonlyargs, arguments.kw_defaults = [], []
    return [ast.unparse(arguments), *(f"*, {keyword}" for keyword in keywords)]


def python_names(body, scope):
    for node in body:
        if isinstance(node, ast.ClassDef) and is_public(node.name):
            yield f"{scope}.{node.name}"
            yield from python_names(node.body, f"{scope}.{node.name}")
        elif isinstance(node, ast.FunctionDef) and is_public(node.name):
            if "property" in map(ast.unparse, node.decorator_list):
                yield f"{scope}.{node.name}"
            else:
                yield from (f"{scope}.{node.name}({text})" for text in parameters(node))
        elif isinstance(node, ast.AnnAssign) and is_public(node.target.id):
            yield f"{scope}.{node.target.id}"


def python_interface():
    package = ROOT / "python" / "tensorbus"
    modules = {"_core.pyi": "tb", "_decorator.py": "tb", "_server.py": "tb"}
    modules["_ort_values.py"] = "tb.ort"
    modules |= {path.name: f"tb.{path.stem}" for path in package.glob("[a-z]*.py")}
    for file, scope in modules.items():
        for line in python_names(ast.parse((package / file).read_text()).body, scope):
            if not line.startswith(NOT_FOR_USERS):
                yield line


def command_line():
    def usage(*command):
        program = Path(sys.executable).with_name("tensorbus")
        return subprocess.check_output([program, *command, "--help"], text=True)

    commands = re.findall(r"^  (\w+) ", usage().partition("SUBCOMMANDS")[2], re.M)
    for command in [[], *map(str.split, commands)]:
        for names in re.findall(r"^ {2,10}(-\w, +--[\w-]+|--?[\w-]+)", usage(*command), re.M):
            yield from (" ".join(["tensorbus", *command, flag]) for flag in re.split(", +", names))


def literals(node):
    """The numbers and constants that a default value is made of."""
    if "value" in node:
        yield str(node["value"])
    elif "referencedDecl" in node and node["referencedDecl"]["kind"] != "FunctionDecl":
        yield node["referencedDecl"]["name"]
    for child in node.get("inner", []):
        if not child.get("kind", "").endswith("Comment"):
            yield from literals(child)


def cpp_names(node, scope):
    """Fields are listed after the one before them, since initialisers depend on their order."""
    visible = node.get("tagUsed") != "class"
    before = "{"
    for child in node.get("inner", []):
        kind, name = child.get("kind", ""), child.get("name", "")
        if kind == "AccessSpecDecl":
            visible = child["access"] == "public"
        if not visible or not name or name == "detail" or child.get("isImplicit"):
            continue
        if "detail::" in child.get("type", {}).get("qualType", ""):
            continue
        if kind == "ClassTemplateDecl":
            record = next(part for part in child["inner"] if part["kind"] == "CXXRecordDecl")
            yield from cpp_names(record, f"{scope}::{name}")
        elif kind == "CXXRecordDecl" and child.get("completeDefinition"):
            bases = (f", a {base['type']['qualType']}" for base in child.get("bases", []))
            yield f"{scope}::{name}{''.join(bases)}"
        elif kind == "FieldDecl" and (default := " ".join(literals(child))):
            yield f"{scope}::{name} = {default}"
        if kind.endswith("TemplateDecl") or kind in ("VarDecl", "TypeAliasDecl"):
            yield f"{scope}::{name}"
        elif kind in ("NamespaceDecl", "CXXRecordDecl", "EnumDecl"):
            yield from cpp_names(child, f"{scope}::{name}")
        elif kind in ("FieldDecl", "EnumConstantDecl"):
            yield f"{scope}::{name}: {child['type']['qualType']}, after {before}"
            before = name
        elif kind in ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl"):
            yield f"{scope}::{name}: {child['type']['qualType']}"


def cpp_interface():
    commands = json.loads((ROOT / "build" / "dev" / "compile_commands.json").read_text())
    example = next(entry for entry in commands if entry["file"].endswith("own_session.cpp"))
    folders = re.findall(r"-isystem (\S+)", example["command"])
    headers = sorted((ROOT / "include" / "tensorbus").glob("*.hpp"))
    command = [COMPILER, "-std=c++20", "-xc++", "-", "-fsyntax-only", f"-I{ROOT / 'include'}"]
    command += [f"-isystem{folder}" for folder in folders]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=tensorbus"]
    source = "".join(f'#include "{header}"\n' for header in headers)
    dump = subprocess.check_output(command, input=source, text=True)
    for node in json.loads("[" + dump.replace("\n}\n{", "\n},{") + "]"):
        if node["name"] == "tensorbus":
            yield from cpp_names(node, "tensorbus")


def provider_interface():
    header = (ROOT / "plugins/provider/include/tensorbus_provider.h").read_text()
    code = re.sub(r"/\*.*?\*/|//[^\n]*", "", header, flags=re.S)
    yield from re.findall(r"^#define \w+ \S+", code, re.M)
    code = re.sub(r'^(#.*|extern "C" {|})$', "", code, flags=re.M)
    for declaration in re.findall(r"[^;{]+(?:{[^}]*}[^;]*)?;", code):
        yield " ".join(declaration.split())


def interface():
    return {*python_interface(), *command_line(), *cpp_interface(), *provider_interface()}


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in sorted(interface())))
