"""Runs Python code in a process of its own."""

import os
import subprocess
import sys
import textwrap


def _command(code):
    return [sys.executable, "-c", "import tensorbus as tb\n" + textwrap.dedent(code)]


def run_script(code, **environment):
    """What the code printed. It must end well and quietly."""
    done = subprocess.run(
        _command(code), capture_output=True, text=True, timeout=60, env=os.environ | environment
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def start_script(code):
    pipe = subprocess.PIPE
    return subprocess.Popen(_command(code), stdin=pipe, stdout=pipe, stderr=pipe, text=True)
