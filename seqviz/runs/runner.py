"""Carrying out a run: train, and keep its folder up to date."""

import io
import math
import pickle
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
import torch

from seqviz import paths
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.runs.run import Run
from seqviz.training.baseline import bag_of_words
from seqviz.training.cache import Cache, scored
from seqviz.training.history import History

MAX_SNAPSHOTS = 12
SNAPSHOT_BYTES = 24_000_000  # for all of one run's


class Every:
    """Does something at most every so many seconds, and less often if it would take over a tenth of the time."""

    def __init__(self, seconds: float, action: Callable[[], None], first: float = 0.0) -> None:
        self.seconds, self.action, self.due = seconds, action, time.monotonic() + first

    def tick(self) -> None:
        if (began := time.monotonic()) >= self.due:
            self.action()
            self.due = began + max(self.seconds, 10 * (time.monotonic() - began))


class Runner:
    def __init__(self, run: Run, cache: Cache) -> None:
        self.run, self.cache, self.plan, self.status = run, cache, run.plan, run.status

    def steps(self) -> Iterator[None]:
        """Yields after every update, so that one worker can take several runs forward together."""
        try:
            yield from self._train()
        except _Stopped:
            self._tell(state="stopped", message="Stopped before the first update.")
        except (InputError, MemoryError, torch.OutOfMemoryError) as error:
            cause = str(error) if isinstance(error, InputError) else "Out of memory. Use a smaller batch or model."
            self._tell(state="failed", message=cause)

    def _train(self) -> Iterator[None]:
        run, plan = self.run, self.plan
        self._progress("Preparing the data", 0.0)
        own = run.data_folder.exists()
        corpus = self.cache.corpus((plan.race or run.id) if own else "", plan.data, lambda: run.corpus(self._progress))
        start = Model.open(run.start_file) if run.start_file.exists() else None
        limits = run.workspace.limits
        most = limits.parameters if limits else None
        self.trainer = trainer = self.cache.trainer(corpus, plan.settings, start, racing=bool(plan.race), most=most)
        if limits and trainer.batch_values > limits.batch_values:
            raise InputError(
                "One batch would take too much of this server's memory. Lower the batch size or the length."
            )
        self.history = History(trainer.total, trainer.data.task.metric)
        self._restore()
        self._tell(message="", parameters=trainer.network.size, device=trainer.device.type)
        self.began = time.monotonic(), trainer.update

        chores = [Every(0.15, self._report), Every(2.0, self.checkpoint, first=2.0)]
        marks = set()
        if not plan.race:
            chores += [Every(0.3, lambda: trainer.current().save(run.model_file)), Every(2.0, self._preview)]
            count = min(MAX_SNAPSHOTS, SNAPSHOT_BYTES // len(self._weights()))
            marks = set(np.rint(np.linspace(0, 1, count) ** 2 * trainer.total))  # most change comes early
        if trainer.update == 0 and marks:
            paths.write_whole(run.snapshot_file(0), self._weights())
        marks, out_of_time = {mark for mark in marks if mark > trainer.update}, False
        for point in trainer.run():
            if not run.exists:  # deleted from the command line
                run.delete()
                return
            self.history.add(point)
            if passed := {mark for mark in marks if mark <= point.update}:
                marks -= passed
                paths.write_whole(run.snapshot_file(point.update), self._weights())
            for chore in chores:
                chore.tick()
            out_of_time = bool(limits and time.monotonic() - self.began[0] > limits.seconds)
            if out_of_time or run.stop_file.exists():
                break
            yield

        finished = trainer.update == trainer.total
        if not finished:
            self.checkpoint()
        self._report(message="Scoring on the test data")
        # A stopped run keeps the model that was on show; a finished one, the best that it passed through.
        model = scored(replace(trainer.result() if finished else trainer.current(), name=plan.name), corpus)
        if not finished:
            stopped = f"Its training was stopped at update {trainer.update:,} of {trainer.total:,}."
            model = replace(model, card=model.card.replace(notes=(*model.card.notes, stopped)))
        model.save(run.model_file)
        if plan.with_baseline:
            self._tell(baseline=bag_of_words(corpus, plan.settings))
        model_id = None if plan.race else run.keep_model(model)
        note = "Stopped at this server's time limit." if out_of_time and not finished else ""
        scores = model.card.scores.get(corpus.name, {})
        state = "done" if finished else "stopped"
        self._tell(state=state, message=note, scores=scores, model=model_id, seconds_left=None)
        if finished:
            paths.remove(run.checkpoint_file)

    def _weights(self) -> bytes:
        trained = {name: value for name, value in self.trainer.network.named_parameters() if value.requires_grad}
        return safetensors.torch.save(
            {name: value.detach().to("cpu", torch.float16) for name, value in trained.items()}
        )

    def _tell(self, **changes: Any) -> None:
        self.status = self.status.replace(**changes)
        self.run.report(self.status)

    def _progress(self, message: str, done: float) -> None:
        if self.run.stop_file.exists() and not self.run.checkpoint_file.exists():
            raise _Stopped
        if message != self.status.message or math.floor(done * 100) != math.floor(self.status.done * 100):
            self._tell(state="running", message=message, done=done)

    def _report(self, message: str = "") -> None:
        trainer, (since, first) = self.trainer, self.began
        left = (time.monotonic() - since) / max(1, trainer.update - first) * (trainer.total - trainer.update)
        self._tell(message=message, done=trainer.update / trainer.total, seconds_left=left, history=self.history.rows)

    def _preview(self) -> None:
        with torch.no_grad():
            self.status = self.status.replace(previews=self.trainer.data.task.preview(self.trainer.current().network))

    def checkpoint(self) -> None:
        buffer = io.BytesIO()
        torch.save({"trainer": self.trainer.state(), "history": self.history.closed}, buffer)
        paths.write_whole(self.run.checkpoint_file, buffer.getvalue())

    def _restore(self) -> None:
        if self.run.checkpoint_file.exists():
            try:
                content = io.BytesIO(paths.read_whole(self.run.checkpoint_file))
                saved = torch.load(content, map_location="cpu", weights_only=True)
                self.trainer.restore(saved["trainer"])
            except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError):
                raise InputError("This run's checkpoint is damaged, so it cannot go on. Train it anew.") from None
            self.history.closed = saved["history"]


class _Stopped(Exception):
    pass
