"""`./dev bench [NAME] [--json FILE]`: runs benchmarks beside their peers, and prints ratios."""

import argparse
import contextlib
import dataclasses
import importlib
import json
import os
import pkgutil
from pathlib import Path

from benchmarks import suites
from benchmarks.report import describe_machine, print_rows


def main() -> None:
    names = sorted(module.name for module in pkgutil.iter_modules(suites.__path__))
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("name", nargs="?", choices=names, help="one benchmark; all by default")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the parts named so")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    arguments = parser.parse_args()
    os.chdir(os.environ.get("TENSORBUS_CALLER_DIR", "."))

    machine = describe_machine()
    print(", ".join(machine.values()))
    results: dict[str, list[dict[str, object]]] = {}
    for name in [arguments.name] if arguments.name else names:
        suite = importlib.import_module(f"{suites.__name__}.{name}")
        parts = [part for part in suite.PARTS if arguments.only in part.__name__]
        if not arguments.name:  # A part that one suite borrows from another runs once.
            parts = [part for part in parts if part.__module__ == suite.__name__]
        with getattr(suite, "prepared", contextlib.nullcontext)(parts):
            for part in parts:
                print(f"\n{name}: {part.__doc__}", flush=True)
                rows = list(part())
                print_rows(rows)
                results.setdefault(name, []).extend(
                    {"part": part.__doc__, **dataclasses.asdict(row)} for row in rows
                )
                if arguments.json:
                    arguments.json.write_text(json.dumps({"machine": machine, **results}, indent=1))


main()
