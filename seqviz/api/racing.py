"""`seqviz.compare`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from typing import Any

import loky
import pandas as pd
import torch

from seqviz.api.training import open_corpus
from seqviz.data.corpus import Corpus, Progress, quiet
from seqviz.errors import InputError
from seqviz.runs.lifetime import end_with
from seqviz.settings import Settings
from seqviz.tasks import task_named
from seqviz.tasks.columns import Choices
from seqviz.tasks.files import Data
from seqviz.training.baseline import bag_of_words
from seqviz.training.cache import Cache
from seqviz.training.race import CLASSIC, Match, entrants, result_row, verdict


def compare(
    data: Data | list[Data],
    cells: Sequence[str] = CLASSIC,
    seeds: int | Sequence[int] = 3,
    *,
    match: Match = "parameters",
    vary: Mapping[str, Sequence[Any]] | None = None,
    cluster: str | None = None,
    task: str | None = None,
    columns: Choices | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    progress: Progress = quiet,
    **chosen: Any,
) -> pd.DataFrame:
    """Train each cell with each seed on the same batches, and return a row for each run with its test scores.

    `vary` sweeps further settings, as in `{"gate_bias": ["default", "chrono"]}`. The runs use all local cores, or the
    Dask scheduler at `cluster`. A classifier's rows carry the `bag_of_words` accuracy, and `attrs["verdict"]` says
    what the seeds allow one to conclude.
    """
    sources = data if isinstance(data, list) else [data]
    corpora = [open_corpus(one, task, columns, progress, sheet=sheet, header=header) for one in sources]
    named = {corpus.name: corpus for corpus in corpora}
    if len(named) < len(corpora):
        raise InputError("Two of the data sets have the same name, so their rows could not be told apart. Rename one.")
    field = entrants(corpora, [cells] if isinstance(cells, str) else cells, seeds, match, vary, **chosen)
    with _executor(cluster) as executor:
        runs = [executor.submit(_run, named[entrant.data.name], entrant.settings) for entrant in field]
        baselines = {one.name: executor.submit(bag_of_words, one, field[0].settings) for one in corpora}
        _wait([*runs, *baselines.values()], progress)
        rows = [
            result_row(entrant.tags, entrant.settings, **run.result()) for entrant, run in zip(field, runs, strict=True)
        ]
        results = pd.DataFrame(rows)
        results["bag_of_words"] = results["data"].map({name: job.result() for name, job in baselines.items()})
    results = results.dropna(axis=1, how="all")
    kind = task_named(corpora[0].task)
    if len(corpora) == 1 and not vary:
        results.attrs["verdict"] = verdict(results, kind.metric, kind.higher_is_better)
    return results


def _wait(jobs: list[Future[Any]], progress: Progress) -> None:
    pending = set(jobs)
    progress("Training", 0.0)
    while pending:
        done, pending = wait(pending, 0.2, FIRST_COMPLETED)  # Windows delivers Ctrl+C only between waits
        for job in done:
            job.result()  # a failure need not wait for the rest
        if done:
            progress("Training", 1 - len(pending) / len(jobs))


def _run(corpus: Corpus, settings: Settings) -> dict[str, Any]:
    """Everything it needs comes as arguments and goes back as the result, so no disk is shared."""
    torch.set_num_threads(1)
    trainer = Cache().trainer(corpus, settings, racing=True)
    try:
        for _ in trainer.run():
            pass
        scores, problem = trainer.result().evaluate(corpus.test), None
    except InputError as error:  # one cell diverging is a result of the race
        scores, problem = {}, str(error)
    return {"parameters": trainer.network.size, "seconds": trainer.seconds, "scores": scores, "problem": problem}


@contextmanager
def _executor(cluster: str | None) -> Iterator[Executor]:
    if cluster is None:
        workers = loky.get_reusable_executor(
            timeout=120, env={"OMP_NUM_THREADS": "1"}, initializer=end_with, initargs=(os.getpid(),)
        )
        try:
            yield workers
        except BaseException:  # Ctrl+C above all: the runs would go on with nobody waiting for them
            workers.shutdown(kill_workers=True)
            raise
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('A cluster needs Dask. In the checkout, run: pip install ".[cluster]"') from None
    try:
        client = Client(cluster, timeout=5, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {cluster}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
