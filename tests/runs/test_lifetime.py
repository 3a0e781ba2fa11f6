"""No worker outlives the process that started it, however that ends."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.platform

# Each says "ready" once its workers are training.
POOL = """
import time
from seqviz.data.corpora import source
from seqviz.runs.pool import Pool
from seqviz.runs.run import Run
from seqviz.runs.workspace import Workspace
from seqviz.training.setup import settings_for
run = Run.create(Workspace(), source("recall-5"), settings_for(source("recall-5"), epochs=10_000))
Pool(1).submit([run])
while run.status.state != "running":
    time.sleep(0.05)
print("ready", flush=True)
time.sleep(600)
"""
COMPARE = """
import seqviz, signal, sys
def progress(message, done):
    if message == "Training" and done:
        print("ready", flush=True)
        if sys.argv[1] == "interrupted":
            signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
seqviz.compare("recall-5", ["rnn"], 1, vary={"epochs": [1, 10_000]}, progress=progress)
"""


def environment():
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "LOKY_MAX_CPU_COUNT": "1"}


def alive(process):
    try:
        return process.is_running() and (sys.platform == "win32" or process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("script", "ending"),
    [(POOL, "killed"), (COMPARE, "killed"), (COMPARE, "interrupted")],
    ids=["server killed", "compare killed", "compare interrupted"],
)
def test_workers_end_with_their_command(script, ending):
    with psutil.Popen([sys.executable, "-c", script, ending], stdout=subprocess.PIPE, env=environment()) as command:
        assert command.stdout.readline().strip() == b"ready"
        family = [command, *command.children(recursive=True)]
        try:
            if ending == "killed":
                assert len(family) > 1
                command.kill()
            for _ in range(600):  # far less than the runs would take
                if not any(map(alive, family)):
                    break
                time.sleep(0.05)
            assert not any(map(alive, family))
        finally:
            for process in filter(alive, family):
                process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="one process cannot send Ctrl+C to just one other there")
def test_ctrl_c_ends_a_command_that_is_inside_a_long_library_call():
    script = """
import hashlib, signal
from seqviz import cli
@cli.app.command()
def busy():
    print("ready", flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # many minutes, without a return to Python
signal.signal(signal.SIGINT, signal.default_int_handler)
cli.main()
"""
    with subprocess.Popen([sys.executable, "-c", script, "busy"], stdout=subprocess.PIPE, env=environment()) as command:
        try:
            command.stdout.readline()
            time.sleep(0.2)
            command.send_signal(signal.SIGINT)
            assert command.wait(30) == 130
        finally:
            command.kill()
