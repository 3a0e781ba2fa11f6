"""What a command costs and prints before it does any work."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import atexit, sys
from seqviz import cli
atexit.register(lambda: print("loaded:", *sorted({"torch", "pandas", "numpy", "streamlit"} & sys.modules.keys())))
@cli.app.command()
def greek():
    print("\\u0394")
cli.main()
"""


def run(*words, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **variables}
    done = subprocess.run([sys.executable, "-c", SCRIPT, *words], capture_output=True, env=environment)
    return done.stdout.decode().splitlines(), done.stderr.decode()


def test_help_and_a_mistyped_option_load_nothing_heavy(tmp_path):
    printed, _ = run("--help", SEQVIZ_CACHE=str(tmp_path))
    assert printed[-1] == "loaded:" and any("compare" in line for line in printed)
    first, again = (run("train", "--hiden", "3", SEQVIZ_CACHE=str(tmp_path)) for _ in range(2))
    assert again == (["loaded:"], first[1]) and "--hidden" in first[1]


@pytest.mark.platform
def test_any_letter_can_be_printed_to_a_pipe_whatever_the_code_page():
    assert run("greek", PYTHONIOENCODING="cp1252")[0][0] == "Δ"
