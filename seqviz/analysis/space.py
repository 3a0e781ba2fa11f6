"""Where does the state travel? Its principal components, and the slow points that shape its path."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.analysis.moments import Moments
from seqviz.analysis.passages import Data, Passages
from seqviz.analysis.scanning import states
from seqviz.analysis.subject import Subject
from seqviz.analysis.subjects import Analysable
from seqviz.data.corpus import Progress, quiet
from seqviz.nets.anatomy import State, Weights
from seqviz.tracing.trace import Place, Trace

CLOUD = 1_500  # states kept to draw
STARTS, SEARCH_STEPS = 64, 300
SLOW = 0.02  # a slow point moves less than this share of a usual step
SAME = 0.03  # two points are one if they are closer than this share of the states' spread
EIGEN_WORK = 1.5e9  # the sum of size³ over the Jacobians that are solved
LEVELS = 12  # points on the line of evidence


@dataclass(frozen=True, repr=False)
class Space:
    """One layer's hidden states in their first two principal components, `x` and `y`.

    `value` is the chance of the second of two labels at a state. It is NaN unless the head reads this state alone.
    """

    subject: Subject
    place: Place
    mean: Tensor
    axes: Tensor  # (width of hidden, 2)
    shares: tuple[float, float]  # of the variance, along `x` and `y`
    cloud: pd.DataFrame  # x, y, value: a sample of the corpus's states
    slow_points: pd.DataFrame  # x, y, value, speed, time_constant (in steps), stable
    searched: bool  # for slow points, which takes a layer that can be stepped from any state

    def path(self, trace: Trace) -> pd.DataFrame:
        """One input's states in the order they were read: `step`, `token`, `x`, `y`, `value`."""
        read = trace.at(*self.place)
        steps = range(read.start, read.start + read.steps)
        hidden = torch.tensor(read.signals[read.cell.output]).reshape(read.steps, -1)
        table = _locate(self.subject, self.place, self.mean, self.axes, hidden)
        table.insert(0, "step", steps)
        table.insert(1, "token", trace.tokens[steps.start : steps.stop])
        return table if read.direction == "forward" else table[::-1].reset_index(drop=True)

    @property
    def evidence(self) -> pd.DataFrame:
        """The line along which evidence adds up: the mean state at each level of `value`. Empty if there is none."""
        known = self.cloud.dropna()
        return known.groupby(known["value"].rank(method="first") * LEVELS // (len(known) + 1)).mean()


def state_space(
    model: Analysable,
    data: Data = None,
    *,
    layer: int = -1,
    direction: str | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> Space:
    """The principal components of a layer's states over a corpus, and its slow points.

    A slow point is a state that hardly moves while the layer reads its average input. Its time constant is the steps
    in which the longest-lived nudge shrinks by a factor of e, or grows by it if the point is not `stable`. They are not
    looked for in a person's module, whose step cannot be run on its own.
    """
    passages, rng = Passages.of(model, data, **options), np.random.default_rng(0)
    subject = passages.subject
    place = subject.place(layer, direction)
    moments, inputs, sample = Moments(), [], []
    for seen in states(passages, [place], progress, "Collecting states", gates=False):
        moments.add(hidden := seen.output)
        sample.append(hidden[rng.permutation(len(hidden))[: 1 + CLOUD * len(hidden) // passages.tokens]])
        if seen.mean_input is not None:
            inputs.append(seen.mean_input * len(hidden))
    variances, vectors = torch.linalg.eigh(moments.covariance)
    variances, axes = (torch.nn.functional.pad(part.flip(-1), (0, 1))[..., :2] for part in (variances, vectors))
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # the same way up on every machine
    first, second = (variances / moments.covariance.trace().clamp(min=1e-24)).tolist()

    w, slow = subject.weights(place), pd.DataFrame(columns=["x", "y", "value", "speed", "time_constant", "stable"])
    if w is not None:
        visited = torch.cat([_joined(w, seen.signals) for seen in states(passages.sample(4_000), [place], quiet, "")])
        usual_input, stride = torch.stack(inputs).sum(0) / moments.count, float(visited.diff(dim=0).norm(dim=1).mean())
        starts = visited[rng.permutation(len(visited))[:STARTS]]
        hidden, facts = _slow_points(w, usual_input, starts, stride, progress)
        slow = pd.concat([_locate(subject, place, moments.mean, axes, hidden), facts], axis=1)
    cloud = passages.label(_locate(subject, place, moments.mean, axes, torch.cat(sample)))
    return Space(subject, place, moments.mean, axes, (first, second), cloud, slow, searched=w is not None)


@torch.no_grad()
def _locate(subject: Subject, place: Place, mean: Tensor, axes: Tensor, hidden: Tensor) -> pd.DataFrame:
    table = pd.DataFrame(((hidden - mean) @ axes).numpy(), columns=["x", "y"])
    chances = subject.read_out(place, hidden[:1])
    # Two outputs that are not one another's complement, such as two forecasts, are not evidence for and against.
    if chances is None or chances.shape[1] != 2 or not torch.allclose(chances.sum(1), chances.new_ones(())):
        return table.assign(value=np.nan)
    chances = subject.read_out(place, hidden)
    assert chances is not None
    return table.assign(value=chances[:, 1].numpy())


def _joined(w: Weights, signals: State) -> Tensor:
    """All of a cell's states in one row."""
    return torch.cat([signals[name].flatten(1) for name in w.cell.states], 1)


@torch.enable_grad()
def _slow_points(
    w: Weights, x: Tensor, starts: Tensor, stride: float, progress: Progress
) -> tuple[Tensor, pd.DataFrame]:
    """Descend on the speed |F(s) − s|² from states that the network visits (Sussillo and Barak, 2013).

    Gives the layer's output at each slow point, and its speed and time constant.
    """
    shapes, wx = {name: value.shape[1:] for name, value in w.zeros(1).items()}, w.W(x).detach()

    def advance(rows: Tensor) -> State:
        parts = rows.split([shape.numel() for shape in shapes.values()], 1)
        before = {name: part.unflatten(1, shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
        return w.cell.step(w, wx.expand(len(rows), -1), before, lambda _, value: value)

    def step(rows: Tensor) -> Tensor:
        return _joined(w, advance(rows))

    points, spread = starts.clone().requires_grad_(), float((starts - starts.mean(0)).norm(dim=1).mean())
    momentum, size = torch.zeros_like(starts), torch.zeros(len(starts), 1)
    for count in range(SEARCH_STEPS):
        if not count % 30:
            progress("Finding slow points", count / SEARCH_STEPS)
        [slope] = torch.autograd.grad((step(points) - points).square().sum(), points)
        # Adam with one scale for each point, so that none is pushed along the directions that are already slow.
        momentum = 0.9 * momentum + 0.1 * slope
        size = 0.9 * size + 0.1 * slope.square().sum(1, keepdim=True)
        points.data -= 0.1 * spread * (1 - count / SEARCH_STEPS) ** 2 * momentum / (size.sqrt() + 1e-12)
    ends = points.detach()
    speeds = (step(ends) - ends).detach().norm(dim=1)

    kept: list[int] = []
    for row in speeds.argsort().tolist():
        if speeds[row] <= SLOW * stride and not ((ends[kept] - ends[row]).norm(dim=1) <= SAME * spread).any():
            kept.append(row)
    kept = kept[: max(2, int(EIGEN_WORK / ends.shape[1] ** 3))]
    radii = np.array([_radius(step, ends[row]) for row in kept])
    with np.errstate(divide="ignore"):
        facts = {"speed": speeds[kept].numpy(), "time_constant": 1 / np.abs(np.log(radii)), "stable": radii <= 1}
    return advance(ends)[w.cell.output][kept].detach(), pd.DataFrame(facts)


def _radius(step: Callable[[Tensor], Tensor], point: Tensor) -> float:
    """The Jacobian's largest eigenvalue in size. Each copy of the point gives one of its rows."""
    copies = point.repeat(len(point), 1).requires_grad_()
    [jacobian] = torch.autograd.grad(step(copies).trace(), copies)
    return float(torch.linalg.eigvals(jacobian).abs().max())
