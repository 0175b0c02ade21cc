"""The figures of a benchmark, and how they are shown."""

import os
import platform
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy

PROGRAMS = Path(__file__).resolve().parent.parent / "build" / "dev" / "bin"


@dataclass
class Timing:
    name: str
    p50_us: float
    p99_us: float

    @classmethod
    def of(cls, name: str, samples_us: Sequence[float]) -> "Timing":
        p50, p99 = numpy.percentile(samples_us, [50, 99])
        return cls(name, float(p50), float(p99))


@dataclass
class Row:
    """Our time beside its peers'. `targets` maps a peer to the highest wanted ratio of medians."""

    case: str
    ours: Timing
    peers: list[Timing] = field(default_factory=list)
    targets: dict[str, float] = field(default_factory=dict)
    # The same for the ratio of 99th percentiles.
    tail_targets: dict[str, float] = field(default_factory=dict)


def gpu_name() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=False)
    return answer.stdout.partition("\n")[0] if answer.returncode == 0 else None


def describe_machine() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "cpu": f"{next(models, platform.machine())} ({len(os.sched_getaffinity(0))} cores)",
        "gpu": gpu_name() or "no GPU",
    }


def print_rows(rows: Sequence[Row]) -> None:
    if not rows:
        return
    width = max(len(timing.name) for row in rows for timing in [row.ours, *row.peers])
    print(f"  {'':{width + 2}} {'p50 µs':>10} {'p99 µs':>10}  ours/theirs")
    for row in rows:
        print(f"  {row.case}")
        for timing in [row.ours, *row.peers]:
            line = f"    {timing.name:{width}} {timing.p50_us:10.2f} {timing.p99_us:10.2f}"
            if timing is not row.ours:
                ratio = row.ours.p50_us / timing.p50_us
                line += f"  {ratio:5.2f}"
                if target := row.targets.get(timing.name):
                    line += f"  (target {target:g}: {'met' if ratio <= target else 'MISSED'})"
                if target := row.tail_targets.get(timing.name):
                    ratio = row.ours.p99_us / timing.p99_us
                    line += f"  p99 {ratio:.2f} ({'met' if ratio <= target else 'MISSED'})"
            print(line, flush=True)
