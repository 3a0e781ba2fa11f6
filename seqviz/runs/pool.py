"""The server's side of training: a bounded queue in front of warm worker processes."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

import loky

from seqviz.errors import InputError
from seqviz.runs.run import Run, Status, survey
from seqviz.runs.workspace import Workspace

MAX_WAITING = 40  # jobs
RESTARTS = 2  # of a worker that dies during one job
Job = tuple[Run, ...]

# In this order, so that a worker gives way and can be ended while it is still loading PyTorch.
_WORKER = (
    "from seqviz.runs import lifetime; lifetime.end_with({server}); lifetime.give_way(); "
    "lifetime.preload('seqviz.runs.worker'); from seqviz.runs.worker import main; main()"
)


class Pool:
    def __init__(self, workers: int | None = None) -> None:
        self.cores = loky.cpu_count()
        self.size = workers or min(self.cores, 8)
        self._waiting: list[Job] = []
        self._busy: list[Job] = []
        self._failures: dict[Run, str] = {}  # kept here too, since a full disk cannot record them
        self._changed = threading.Condition()
        self._started, self._closed = 0, False
        self.processes: list[subprocess.Popen[str]] = []

    def warm(self, count: int = 1) -> None:
        """Have at least `count` workers, so that a run does not wait for PyTorch to load."""
        with self._changed:
            while self._started < min(count, self.size):
                self._started += 1
                threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, runs: Sequence[Run]) -> None:
        """Several runs are dealt out among the workers, each of which takes its share forward together."""
        jobs = [tuple(runs[first :: self.size]) for first in range(min(self.size, len(runs)))]
        with self._changed:
            if len(self._waiting) + len(jobs) > MAX_WAITING:
                for run in runs:
                    run.report(run.status.replace(state="failed", message=_FULL))
                raise InputError(_FULL)
            for run in runs:
                self._failures.pop(run, None)
            self._waiting += jobs
            self.warm(len(self._waiting) + len(self._busy))
            self._changed.notify_all()

    def admit(self, workspace: Workspace, count: int = 1) -> None:
        """On a shared server, each visitor trains one thing at a time."""
        if workspace.limits is None:
            return
        if count > workspace.limits.runs:
            raise InputError(f"That makes {count} runs; this server allows {workspace.limits.runs}. Use fewer seeds.")
        with self._changed:
            runs = [run for job in self._waiting + self._busy for run in job if run.workspace.home == workspace.home]
        if any(run.exists and run.status.active for run in runs):
            raise InputError("You already have a run going. Wait for it, or stop it.")

    def resume(self, workspace: Workspace) -> None:
        """Take up the runs that an earlier server left unfinished."""
        groups: dict[str, list[Run]] = {}
        with self._changed:
            for run, plan, status in survey(workspace)[0][::-1]:
                if status.active and not self.holds(run) and run not in self._failures:
                    groups.setdefault(plan.race or run.id, []).append(run)
            for runs in groups.values():
                with suppress(InputError):
                    self.submit(runs)

    def holds(self, run: Run) -> bool:
        with self._changed:
            return any(run in job for job in self._waiting + self._busy)

    def status(self, run: Run) -> Status:
        """The run's status, with its place in the queue while it waits."""
        status = run.status
        with self._changed:
            if run in self._failures:
                return status.replace(state="failed", message=self._failures[run])
            place = next((number for number, job in enumerate(self._waiting, 1) if run in job), 0)
            queued = place and len(self._busy) >= self.size
        if status.state != "waiting":
            return status
        return status.replace(message=f"Waiting: number {place} in the queue" if queued else "Starting")

    def stop(self, runs: Sequence[Run]) -> None:
        """End the runs, keeping their models so far. One that is still waiting leaves the queue."""
        with self._changed:
            for run in runs:
                if any(run in job for job in self._waiting):
                    run.report(run.status.replace(state="stopped", message="Stopped while it waited."))
                elif run.status.active:
                    run.stop()
            self._waiting = [job for job in self._waiting if not set(job) <= set(runs)]

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for process in self.processes:
            process.kill()
            process.wait()

    def _serve(self) -> None:
        process = self._spawn()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed:
                    return
                self._busy.append(job := self._waiting.pop(0))
            problems = [_KILLED] * len(job)
            for _ in range(1 + RESTARTS):
                if answer := self._ask(process, job):
                    problems = json.loads(answer)
                    break
                if self._closed:
                    return
                process = self._spawn()
            with self._changed:
                self._busy.remove(job)
                self._failures |= {run: problem for run, problem in zip(job, problems, strict=True) if problem}
            for run in self._failures.keys() & job:
                with suppress(InputError):
                    if run.exists and run.status.active:
                        run.report(self.status(run))

    def _ask(self, process: subprocess.Popen[str], job: Job) -> str:
        """The worker's answer, or "" if it died."""
        assert process.stdin and process.stdout
        workspace, alone = job[0].workspace, self.cores // 2
        try:
            threads = 1 if job[0].plan.race else max(1, min(alone, 4))  # fixed, so that a seed gives one result
        except InputError as error:
            return json.dumps([str(error)] * len(job))
        order = asdict(workspace) | {"runs": [run.id for run in job], "threads": threads}
        with suppress(OSError):
            print(json.dumps(order, default=str), file=process.stdin, flush=True)
        return str(process.stdout.readline())

    def _spawn(self) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER.format(server=os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        with self._changed:
            self.processes = [other for other in self.processes if other.poll() is None] + [process]
            if self._closed:
                process.kill()
        assert process.stdout
        process.stdout.readline()
        return process


_FULL = f"The training queue is full ({MAX_WAITING} are waiting). Try again in a minute."
_KILLED = (
    "The training process was killed again and again, most likely for lack of memory. Use a smaller batch or model."
)
