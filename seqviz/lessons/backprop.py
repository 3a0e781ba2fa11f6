"""Backpropagation through time by hand, on a plain RNN small enough to check with a pencil."""

from dataclasses import dataclass

import numpy as np

INPUTS = np.array([1.0, 0.5, -0.5, 0.5])
TARGET = 1.0
W = np.array([0.8, -0.4])
U = np.array([[0.5, -0.3], [0.2, 0.6]])
V = np.array([1.0, -0.5])
RATE = 0.2


@dataclass(frozen=True)
class Worked:
    """hₜ = tanh(W·xₜ + U·hₜ₋₁), the answer is V·h at the last step, and the loss is half its squared error."""

    states: np.ndarray  # (steps + 1, units), from the zero state on
    answer: float
    loss: float
    arriving: np.ndarray  # (steps, units): the loss's gradient at each step's state
    inside: np.ndarray  # (steps, units): the same, inside the tanh
    shares: np.ndarray  # (steps, units, units): what each step adds to the gradient of U

    @property
    def gradient(self) -> np.ndarray:
        return np.asarray(self.shares.sum(0))


def work(u: np.ndarray = U) -> Worked:
    """Read the inputs, then send the error back through them."""
    states = np.zeros((len(INPUTS) + 1, len(u)))
    for step, x in enumerate(INPUTS):
        states[step + 1] = np.tanh(W * x + u @ states[step])
    answer = float(V @ states[-1])

    arriving, inside = np.zeros((2, len(INPUTS), len(u)))
    message = (answer - TARGET) * V
    for step in reversed(range(len(INPUTS))):
        arriving[step] = message
        inside[step] = message * (1 - states[step + 1] ** 2)
        message = u.T @ inside[step]
    shares = inside[:, :, None] * states[:-1, None, :]
    return Worked(states, answer, (answer - TARGET) ** 2 / 2, arriving, inside, shares)


def updated(worked: Worked) -> np.ndarray:
    """U after one step of gradient descent."""
    return np.asarray(U - RATE * worked.gradient)
