"""The worker process.

It reads one job to a line, carries out the job's runs together, and answers with a line. It ends with its server; the
runs go on from their checkpoints when a server is back.
"""

import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import filelock
import torch

from seqviz.data.corpora import source
from seqviz.errors import InputError
from seqviz.runs.run import Run
from seqviz.runs.runner import Runner
from seqviz.runs.workspace import Limits, Workspace
from seqviz.training.cache import Cache
from seqviz.training.setup import settings_for

TOGETHER = 6  # runs that one worker holds in memory at a time


def carry_out(runs: list[Run], cache: Cache) -> list[str]:
    """Take the runs forward by turns. Returns, for each, why it could not even record its failure, or ""."""
    problems = dict.fromkeys(runs, "")
    waiting, going = list(runs), dict[Run, Iterator[None]]()
    while waiting or going:
        if waiting and len(going) < TOGETHER:
            run = waiting.pop(0)
            going[run] = _steps(run, cache)
            continue
        for run, steps in list(going.items()):
            try:
                next(steps)
            except StopIteration:
                del going[run]
            except Exception as error:  # one run's failure must not end the others
                del going[run]
                if not isinstance(error, InputError):
                    traceback.print_exc()
                problems[run] = str(error)
    return list(problems.values())


def _steps(run: Run, cache: Cache) -> Iterator[None]:
    # The lock is held if another server on the same folder is already training this run.
    with suppress(filelock.Timeout), filelock.FileLock(run.folder / "lock", timeout=2):
        if run.status.active:
            yield from Runner(run, cache).steps()


def _warm_up(cache: Cache) -> None:
    """One update of the sidebar's first choice, which pays for every lazy import before anyone is waiting."""
    reviews = source("reviews")
    corpus = cache.corpus("", reviews.name, lambda: reviews.load(Path()))
    next(cache.trainer(corpus, settings_for(corpus, device="cpu")).run())


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    cache = Cache()
    torch.set_num_threads(1)
    with suppress(InputError):
        _warm_up(cache)
    print("ready", file=answers, flush=True)
    # Only an idle worker may wait on its input: on Windows, SciPy cannot load while any thread does.
    for line in sys.stdin:
        job = json.loads(line)
        torch.set_num_threads(job["threads"])
        limits = job["limits"] and Limits(**job["limits"])
        workspace = Workspace(Path(job["home"]), Path(job["data"]), tuple(map(Path, job["offered"])), limits)
        print(json.dumps(carry_out([Run(workspace, name) for name in job["runs"]], cache)), file=answers, flush=True)
        torch.cuda.empty_cache()  # for other workers and programs; it touches no GPU that was not used
