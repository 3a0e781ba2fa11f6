"""How a run is getting on, or how it ended."""

from collections.abc import Callable, Sequence

import streamlit as st

from seqviz.errors import InputError
from seqviz.runs.run import Run, Status
from seqviz.tasks import tasks
from seqviz.tasks.scores import shortfall
from seqviz.ui import caches
from seqviz.ui.text import friendly, plain, score_text

_DEVICES = {"cpu": "the CPU", "cuda": "the GPU (CUDA)", "mps": "the GPU (MPS)"}


def status_of(run: Run) -> Status:
    """Also of a run that was deleted or damaged while a page was showing it."""
    try:
        return caches.pool().status(run) if run.exists else Status(state="failed", message="The run was deleted.")
    except InputError as error:
        return Status(state="failed", message=str(error))


def follow(runs: Sequence[Run], draw: Callable[[dict[Run, Status]], None], every: float = 1.0) -> None:
    """`draw` the runs, and again every so many seconds while one is going. When the last ends, the page is redrawn."""
    was_going = any(status_of(run).active for run in runs)

    @st.fragment(run_every=every if was_going else None)
    def redraw() -> None:
        statuses = {run: status_of(run) for run in runs}
        if was_going and not any(status.active for status in statuses.values()):
            st.rerun()
        with friendly():
            draw(statuses)

    redraw()


def line(run: Run, status: Status) -> None:
    """A bar with the time left while a run is going; after it, how it ended."""
    device = f" on {_DEVICES.get(status.device, status.device)}" if status.device else ""
    if status.active:
        left = f"{_duration(status.seconds_left)} left" if status.seconds_left is not None else "Training"
        st.progress(status.done, plain(status.message or left + device))
    elif status.state == "failed":
        st.error(plain(status.message))
    elif status.state == "stopped":
        stopped = status.message or f"Stopped after {status.done:.0%} of its training{device}."
        st.caption(f":orange-badge[Unfinished] {plain(f'{stopped} {_result(run, status)}')}")
    else:
        st.caption(plain(f"{_result(run, status)} Trained{device}."))
        if run.exists and (warning := shortfall(tasks()[run.plan.task], status.scores)):
            st.warning(plain(warning))


def previews(status: Status) -> None:
    """What a model that writes can write so far."""
    for caption, sample in status.previews.items():
        st.caption(f"**{plain(caption)}** {plain(sample)}")


def _result(run: Run, status: Status) -> str:
    if not status.model:
        return ""
    if not (result := run.model):
        return "Its model has been deleted."
    metric = tasks()[result.task].metric
    score = f", test {metric} {score_text(metric, status.scores[metric])}" if metric in status.scores else ""
    return f"Saved as {result.name}{score}."


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
