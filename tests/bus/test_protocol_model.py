"""Checks protocol.pml with spin, and shows that the check finds planted faults."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

MODEL = Path(__file__).with_name("protocol.pml")

pytestmark = pytest.mark.skipif(not shutil.which("spin"), reason="needs spin, the model checker")


def check(folder, *definitions):
    def run(*command):
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True
        ).stdout

    shutil.copy(MODEL, folder)
    run("spin", *(f"-D{name}" for name in definitions), "-a", MODEL.name)
    # Partial-order reduction is not sound together with `provided`.
    run("cc", "-O1", "-w", "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c")
    report = run("./pan", "-E", "-w22")
    assert "depth too small" not in report
    return report


@pytest.mark.parametrize("delivery", ["LATEST", "LOSSLESS"])
def test_the_protocol_holds_in_every_interleaving_and_at_every_crash(tmp_path, delivery):
    report = check(tmp_path, delivery)
    assert "errors: 0" in report, report
    assert "Search not completed" not in report
    assert int(re.search(r"(\d+) states, stored", report)[1]) > 10_000


@pytest.mark.parametrize(
    ("fault", "broken"),
    [
        ("DROP_WITHOUT_CAS", "frame|slot_of|drops_made"),
        ("COPY_AFTER_TAKE", "frame"),
        ("PUBLISH_UNFINISHED", "frame"),
        ("TIMEOUT_IS_DEATH", "frame|in_use"),
        ("SLEEP_WITHOUT_LOOKING", "state|in_use"),
    ],
)
def test_a_planted_fault_is_found(tmp_path, fault, broken):
    assert re.search(f"assertion violated .*({broken})", check(tmp_path, f"FAULT_{fault}"))
