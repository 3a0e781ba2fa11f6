"""What the tasks that write have in common: choosing the next token, and showing that choice at each step."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import regex
import torch
from torch import Tensor

from seqviz.data.words import UNSPACED
from seqviz.nets.network import Batch, Network
from seqviz.settings import Settings
from seqviz.tasks.reading import Reading, Readout, check_length, likeliest
from seqviz.tasks.scores import frequency_losses
from seqviz.tasks.stepwise import Answers, Stepwise
from seqviz.trace_options import Sampling

END = "<end>"
MOST_UNKNOWN = 0.2  # a larger share of unknown tokens is pointed out
PREVIEW_TEMPERATURES = (0.3, 0.8, 1.3)
WORD_START = "▁"  # how a subword vocabulary marks the space before a word

_VISIBLE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})
_NEEDLESS_SPACE = regex.compile(
    r" (?=[.,;:!?)%]|n't\b|'(?:s|re|ve|ll|d|m)\b|['-] \w)|(?<=[($]) |(?<= ['-]) "
    rf"|(?<=[{UNSPACED}]) (?=[{UNSPACED}])"
)


class Sampler:
    """Picks tokens from raw outputs, never one that is `barred`. Its randomness follows from the seed alone."""

    def __init__(self, options: Sampling, barred: Sequence[int] = ()) -> None:
        self.options, self.barred = options, list(barred)
        self.rng = np.random.default_rng(options.seed)

    def __call__(self, logits: Tensor) -> int:
        scores = logits.double().cpu().numpy().copy()
        scores[self.barred] = -np.inf
        if 0 < self.options.top_k < len(scores):
            scores[np.argsort(-scores, kind="stable")[self.options.top_k :]] = -np.inf
        # The largest of the scores plus Gumbel noise is a draw from softmax(scores / temperature).
        return int((scores + self.options.temperature * self.rng.gumbel(size=len(scores))).argmax())


@torch.no_grad()
def write(network: Network, ids: Sequence[int], pick: Sampler, length: int, stop: int | None = None) -> list[int]:
    """Up to `length` tokens that follow `ids`. The state is carried along, so each costs one step."""
    written: list[int] = []
    states = None
    while len(written) < length:
        logits, states = network.advance(torch.tensor([written[-1:] or ids], device=network.device), states)
        if (token := pick(logits[0])) == stop:
            break
        written.append(token)
    return written


class Writer(Stepwise):
    """A task whose outputs are the tokens it reads."""

    metric = "loss"
    higher_is_better = False
    baselines = {
        "baseline": "guessing by how common each token is",
        "without_memory": "guessing from the current token alone",
        "copying_the_source": "copying the source",
    }

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        answers, outputs = self.answers(network, self.examples(rows, settings)), network.architecture.outputs
        targets, unknown = answers.targets, self._unknown(answers)
        commonest = np.bincount(targets[~unknown], minlength=1).argmax()
        guesses = Answers(targets, np.full_like(targets, commonest), frequency_losses(targets, outputs))
        baseline = {f"{name}_baseline": value for name, value in self.strictly(guesses, outputs).means().items()}
        share = {"unknown_share": float(unknown.mean())} if unknown.any() else {}
        return self.strictly(answers, outputs).means() | baseline | share

    def strictly(self, answers: Answers, outputs: int) -> Answers:
        """To predict "unknown" is not to predict the token.

        It counts as a mistake, and its loss rises by that of a blind guess among as many tokens as there are `outputs`.
        """
        unknown = self._unknown(answers)
        losses = answers.losses + unknown * math.log(outputs)
        return Answers(answers.targets, np.where(unknown, -1, answers.predicted), losses)

    def _unknown(self, answers: Answers) -> np.ndarray:
        unknown = self.tokenizer.unknown if self.tokenizer else None
        return answers.targets == (-1 if unknown is None else unknown)

    @classmethod
    def caveats(cls, scores: Mapping[str, float]) -> list[str]:
        share = scores.get("unknown_share", 0)
        return [f"{share:.0%} of the tokens are not in the model's vocabulary."] if share > MOST_UNKNOWN else []

    def output_names(self, network: Network) -> Sequence[str]:
        vocabulary, count = self.tokenizer.vocabulary if self.tokenizer else (), network.architecture.outputs
        return [*vocabulary[:count], *map(str, range(len(vocabulary), count))]

    def barred(self, network: Network) -> list[int]:
        """The outputs that are never written: the unknown token, and any that could not be read back."""
        unknown = self.tokenizer.unknown if self.tokenizer else None
        a = network.architecture
        return [index for index in range(a.outputs) if index == unknown or index >= a.tables[0].rows]

    def spell(self, ids: Sequence[int]) -> list[str]:
        """Each id as the vocabulary has it, or as a number."""
        vocabulary = self.tokenizer.vocabulary if self.tokenizer else ()
        return [vocabulary[index] if index < len(vocabulary) else str(index) for index in ids]

    def join(self, ids: Sequence[int], before: str = "") -> str:
        """`before`, continued by the text of `ids`."""
        if self.tokenizer and self.tokenizer.kind != "word":
            return before + "".join(self.spell(ids)).replace(WORD_START, " ")
        return before.rstrip() + _NEEDLESS_SPACE.sub("", "".join(f" {word}" for word in self.spell(ids)))

    def extend(self, reading: Reading, written: Sequence[int], text: str) -> Reading:
        """`reading`, followed by the steps that the model wrote."""
        prompt_length, count = len(reading.tokens), len(written)
        check_length(prompt_length + count)
        inputs = torch.cat([reading.batch.inputs, torch.tensor([written], dtype=torch.int64)], 1)
        return replace(
            reading,
            tokens=reading.tokens + [_plain(piece) for piece in self.spell(written)],
            batch=Batch(inputs, reading.batch.lengths + count, handover=reading.batch.handover),
            known=reading.known + [True] * count,
            positions=reading.positions + [reading.positions[-1] + step + 1 for step in range(count)],
            given=prompt_length,
            text=text,
        )

    def describe(self, network: Network, reading: Reading, logits: Tensor, first: int = 0) -> Readout:
        """The likeliest next tokens and the surprise at each step, from (steps, outputs) of step `first` onwards."""
        steps, scores = len(reading.tokens), logits.log_softmax(-1)
        surprise, doubt = np.full((2, steps), np.nan)
        doubt[first:] = torch.special.entr(scores.exp()).sum(-1).numpy()
        if network.architecture.tables:
            following = reading.batch.inputs[0, first + 1 :]
            possible = (following < scores.shape[1]).nonzero()[:, 0]
            surprise[possible.numpy() + first + 1] = -scores[possible, following[possible]].numpy()
        names = [_plain(name).translate(_VISIBLE) for name in self.output_names(network)]
        choices = [list[tuple[str, float]]() for _ in range(first)] + likeliest(scores.exp(), names)
        return Readout(
            title="Surprise at each token, in nats",
            curves={"surprise": surprise, "doubt about the next": doubt},
            domain=None,
            tint=np.minimum(surprise / math.log(max(len(names), 2)), 1),
            tint_key=("", "surprising"),
            verdicts=[f"next: {best[0][0]} {best[0][1]:.2f}" if best else "" for best in choices],
            choices=choices,
            summary=reading.text,
        )


def _plain(piece: str) -> str:
    return piece.removeprefix(WORD_START) or " "
