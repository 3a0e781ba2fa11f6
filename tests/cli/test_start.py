"""What a command costs and prints before it does any work."""

import os
import subprocess
import sys

import pytest

from seqviz import trace_options
from seqviz.fields import controls
from seqviz.nets.cells import CELLS
from seqviz.nets.names import TRAINABLE
from seqviz.tasks import tasks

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


def test_help_loads_nothing_heavy():
    printed, _ = run("--help")
    assert printed[-1] == "loaded:" and any("compare" in line for line in printed)
    printed, _ = run("train", "--help")
    assert printed[-1] == "loaded:" and any("mamba" in line for line in printed)


@pytest.mark.parametrize(
    ("command", "typed", "meant"),
    [("train", "--hiden", "--hidden"), ("trace", "--temprature", "--temperature"), ("import", "--lables", "--labels")],
)
def test_a_mistyped_option_loads_nothing_heavy_even_the_first_time(command, typed, meant, tmp_path):
    printed, error = run(command, typed, "3", SEQVIZ_CACHE=str(tmp_path))
    assert printed == ["loaded:"] and meant in error


def test_what_help_offers_is_every_trainable_cell_and_every_option_of_a_task():
    assert [*TRAINABLE, "gru-reset-before"] == list(CELLS)
    offered = {control for declared in trace_options.ALL for control in controls(declared)}
    assert offered == {control for task in tasks().values() for control in controls(task.Options)}


@pytest.mark.platform
def test_any_letter_can_be_printed_to_a_pipe_whatever_the_code_page():
    assert run("greek", PYTHONIOENCODING="cp1252")[0][0] == "Δ"
