"""Follows the tutorial as it is written."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from serve.tools import finish, started

from docs.pages import snippets, text_of

DOCTOR, TWO_PROCESSES, A_MODEL = snippets("tutorial.md", "sh")


@pytest.fixture(autouse=True)
def saved_files(tmp_path, monkeypatch):
    files = re.findall(r"Save this as `(.*?)`.*?```python\n(.*?)```", text_of("tutorial.md"), re.S)
    assert len(files) == len(snippets("tutorial.md", "python"))
    for name, code in files:
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def test_two_processes_print_what_it_shows():
    with started("-ec", DOCTOR + TWO_PROCESSES, program="bash") as shell:
        assert finish(shell)[0].endswith(*snippets("tutorial.md", "text"))


@pytest.mark.long
@pytest.mark.timeout(600)
def test_the_model_labels_each_photo():
    samples = Path(pytest.importorskip("skimage").__file__).parent / "data"
    Path("photos").mkdir()
    for number in range(8):  # More than a queue holds, and the cat is the first to be dropped.
        shutil.copy(samples / ("coffee.png" if number else "chelsea.png"), f"photos/{number}.png")
    options = {"program": "bash", "start_new_session": True, "stderr": subprocess.STDOUT}
    with started("-ec", A_MODEL + "wait", **options) as shell:
        try:
            labels = (line for line in shell.stdout if re.fullmatch(r"[\w ,]+: \d+%\n", line))
            assert ["cat" in next(labels) for _ in range(8)] == [True] + [False] * 7
        finally:
            os.killpg(shell.pid, signal.SIGKILL)
