"""What `import tensorbus` adds to a program that has NumPy."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.report import Row, Timing

PROGRAM = """
from time import perf_counter as now
start = now()
import numpy
between = now()
import tensorbus
print(now() - between, between - start)
"""


def imports() -> Iterator[Row]:
    """In a new interpreter, NumPy first; ours is to take at most 30 ms"""
    runs = [subprocess.check_output([sys.executable, "-c", PROGRAM]).split() for _ in range(31)]
    ours, numpy = ([float(run[column]) * 1e6 for run in runs[1:]] for column in (0, 1))
    yield Row("import", Timing.of("tensorbus", ours), [Timing.of("NumPy", numpy)])


PARTS = [imports]
