"""Many to one: read a whole text, then name its class."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from seqviz.data.batching import Examples
from seqviz.data.corpus import Corpus, split, text_keys
from seqviz.data.layout import SAMPLE_ROWS
from seqviz.data.tables import TABLE_SUFFIXES
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError, unknown
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.settings import Settings
from seqviz.tasks import rarity, rehearsal
from seqviz.tasks.base import Rerun, Task, outputs
from seqviz.tasks.columns import MIN_EXAMPLES, MIN_ROWS, Role, repeats, shortest, wordiest
from seqviz.tasks.reading import CHOICES, Reading, Readout, check_text, likeliest, read
from seqviz.tasks.scores import class_scores, frequency_losses, macro_f1, never_found

MAX_CUTS = 64
"""A network that looks ahead is run anew for each prefix, so a long text gets this many, evenly spaced."""
MOST_CLASSES = 200  # for which each token's evidence is counted
SMALL = 5_000  # training rows


def _repetitive(cells: pd.DataFrame) -> list[str]:
    """The columns that could be classes. If one column is all that is left, that one."""
    return (
        list(cells)
        if cells.shape[1] == 1
        else [name for name in cells if repeats(cells[name]) and cells[name].nunique() > 1]
    )


class Classify(Task):
    """Rows have `text` and `label`. With two labels, a `probability` of the second may soften the training targets."""

    name = "classify"
    title = "Classify"
    rank = 0
    corpus = "reviews"
    defaults = {"dropout": 0.25, "input_dropout": 0.25, "holding": True}
    roles = {
        "text": Role(("review", "sentence", "comment", "message", "tweet", "content", "body", "phrase"), wordiest),
        "label": Role(
            ("sentiment", "class", "target"), _repetitive, hints=("category", "topic", "intent", "stars", "rating")
        ),
    }
    suffixes = TABLE_SUFFIXES
    file_help = "A column of text and a column of labels, with any number of classes."
    baselines = {"baseline": "always answering the commonest class"}

    labels: tuple[str, ...]

    @classmethod
    def suits(cls, cells: pd.DataFrame) -> bool:
        if {"text", "label"} <= {name.casefold() for name in cells}:
            return True
        texts = [name for name in wordiest(cells) if cells[name].str.contains(r"[^\W\d_]{2}|[^\x00-\x7f]").any()]
        free = [name for name in texts if cells[name].nunique() > MIN_ROWS or cells[name].str.contains(" ").any()]
        classes = [name for name in cells if repeats(cells[name]) and cells[name].str.count(" ").mean() < 3]
        if len(cells) < SAMPLE_ROWS:  # a longer file may be sorted, with one class at its top
            classes = [name for name in classes if cells[name].nunique() > 1]
        return any(text != label for text in free for label in classes)

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        rows = rows.assign(label=rows["label"].map(label_key))
        no_text, no_label = rows["text"] == "", rows["label"] == ""
        rows = rows[~(no_text | no_label)]
        rare = text_keys(rows["text"]).groupby(rows["label"]).transform("nunique") < MIN_EXAMPLES
        if rows["label"].nunique() == 1:
            raise InputError(f"Every row has the label {rows['label'].iloc[0]!r}. A classifier needs at least two.")
        if (~rare).sum() < MIN_ROWS or rows["label"][~rare].nunique() < 2:
            raise InputError(
                f"Too few rows: {len(rows)} have text and a label, in {rows['label'].nunique()} classes. "
                f"Training needs at least {MIN_ROWS}, and {MIN_EXAMPLES} different texts in each of two classes."
            )
        skipped = {
            "no text": int(no_text.sum()),
            "no label": int((no_label & ~no_text).sum()),
            f"a label with fewer than {MIN_EXAMPLES} different texts": int(rare.sum()),
        }
        train, validation, test = split(rows[~rare].reset_index(drop=True))
        samples = shortest(validation["text"])
        return Corpus(
            name,
            cls.name,
            train,
            validation,
            test,
            defaults=_against_memorising(train),
            samples=samples,
            skipped=skipped,
        )

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        labels = sorted(rows["label"].unique())
        if len(labels) < 2:
            raise InputError(f"Every example has the label {labels[0]!r}. A classifier needs at least two.")
        tokenizer = tokenizer or Tokenizer.fit(rows["text"].tolist(), settings.tokens, settings.vocabulary)
        return cls(tokenizer=tokenizer, labels=tuple(labels))

    def architecture(self, settings: Settings) -> Architecture:
        return self.assemble(settings, outputs=1 if len(self.labels) == 2 else len(self.labels))

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        number = {label_key(label): index for index, label in enumerate(self.labels)}
        targets = np.array([number.get(label_key(label), -1) for label in rows["label"].tolist()])
        if (targets < 0).any():
            raise unknown("label", rows["label"].iloc[int(targets.argmin())], self.labels)
        if training and "probability" in rows:
            second = rows["probability"].fillna(pd.Series(targets, rows.index)).to_numpy(np.float32)
            targets = np.stack([1 - second, second], 1)
        examples = Examples.of(self._encode(rows["text"].tolist()), targets)
        if not training:
            return examples
        kept = np.minimum(examples.lengths, settings.max_length)  # the end, where the verdict usually is
        return replace(examples, starts=examples.starts + examples.lengths - kept, lengths=kept)

    def epoch(self, examples: Examples, rng: np.random.Generator) -> Examples:
        return rarity.evened(examples, rng)

    def token_evidence(self, examples: Examples) -> np.ndarray | None:
        if self.tokenizer is None or len(self.labels) > MOST_CLASSES or not rarity.has_rare_class(examples):
            return None
        return rarity.telling_tokens(examples, len(self.tokenizer))

    def _encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        if self.tokenizer is None:
            raise InputError("This model has no vocabulary, so it cannot read text. Give it token ids.")
        sequences = self.tokenizer.encode(texts)
        for number, sequence in enumerate(sequences, 1):
            if not len(sequence):
                raise InputError(f"Text {number} of {len(sequences)} is empty. Type a few words, or leave it out.")
        return sequences

    def loss(self, network: Network, batch: Batch, noise: Dropout | None = None) -> Tensor:
        assert batch.targets is not None
        return cross_entropy(_logits(network(batch, noise=noise)), batch.targets)

    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        truth, predicted, loss = self._answers(network, examples)
        return {"accuracy": float((truth == predicted).mean()), "f1": macro_f1(truth, predicted), "loss": loss}

    def merit(self, scores: Mapping[str, float]) -> float:
        return scores["f1"]

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        truth, predicted, loss = self._answers(network, self.examples(rows, settings))
        losses = {"loss": loss, "loss_baseline": float(frequency_losses(truth, len(self.labels)).mean())}
        return class_scores(truth, predicted, self.labels) | losses

    @classmethod
    def caveats(cls, scores: Mapping[str, float]) -> list[str]:
        return never_found(scores)

    def _answers(self, network: Network, examples: Examples) -> tuple[np.ndarray, np.ndarray, float]:
        """The true classes, the predicted ones and the mean loss."""
        logits, targets = _logits(outputs(network, examples)), torch.as_tensor(examples.targets)
        truth = targets.argmax(-1) if targets.is_floating_point() else targets
        return truth.numpy(), logits.argmax(-1).numpy(), float(cross_entropy(logits, targets))

    @property
    def typed_help(self) -> str:
        labels = ", ".join(self.labels[:12]) + ", …" * (len(self.labels) > 12)
        return f"{super().typed_help} The label is one of: {labels}"

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        if self.tokenizer and all(np.ndim(sequence) == 0 for sequence in inputs):
            sequences = self._encode([check_text(text) for text in inputs])
        else:
            sequences = [
                read(sequence, self.tokenizer, network.architecture).batch.inputs[0].numpy() for sequence in inputs
            ]
        return pd.DataFrame(self.values(outputs(network, Examples.of(sequences))).numpy(), columns=list(self.labels))

    def output_names(self, network: Network) -> Sequence[str]:
        return self.labels

    def values(self, outputs: Tensor) -> Tensor:
        return _logits(outputs).softmax(-1)

    def invent(self, network: Network, examples: Examples, rng: np.random.Generator) -> Examples:
        if not (tables := network.architecture.tables):
            return super().invent(network, examples, rng)
        size = tables[0].rows
        return Examples.of(rehearsal.random_tokens(size, rng) + rehearsal.variations(examples, size, rng)[::3])

    def drift(self, before: Tensor, after: Tensor) -> Tensor:
        return rehearsal.divergence(_logits(before), _logits(after))

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        steps, architecture = len(top), network.architecture
        if architecture.looks_ahead or architecture.readout in ("mean", "max"):
            when = "if the text ended here"
            cuts = torch.linspace(1, steps, min(steps, MAX_CUTS)).round().long()
            chances = torch.full((steps, len(self.labels)), torch.nan)
            for lengths in cuts.split(8):
                prefixes = reading.batch.inputs[:, : int(lengths[-1])].repeat_interleave(len(lengths), 0)
                chances[lengths - 1] = self.values(rerun(Batch(prefixes, lengths)))
        else:
            when, chances = "so far", self.values(network.head(top))
        return self._describe(chances, when)

    def _describe(self, probabilities: Tensor, when: str) -> Readout:
        binary, chances = len(self.labels) == 2, probabilities.numpy()
        choices = likeliest(probabilities, self.labels)
        for skipped in np.flatnonzero(np.isnan(chances[:, 0])):
            choices[skipped] = []
        shown = [1] if binary else np.argsort(-chances[-1], kind="stable")[:CHOICES].tolist()
        return Readout(
            title=f"Chance of {self.labels[1] if binary else 'each class'} {when}",
            curves={self.labels[index]: chances[:, index] for index in shown},
            domain=(0.0, 1.0),
            tint=2 * chances[:, 1] - 1 if binary else chances[:, shown[0]],
            tint_key=(self.labels[0] if binary else "", self.labels[shown[0]]),
            verdicts=[f"{step[0][0]} {step[0][1]:.2f}" if step else "" for step in choices],
            choices=[] if binary else choices,
        )


def _against_memorising(train: pd.DataFrame) -> dict[str, Any]:
    """Settings for a small file with many words that come once: new texts will have as many that it never met."""
    if len(train) > SMALL:
        return {}
    texts = train["text"].tolist()
    counts = np.bincount(np.concatenate(Tokenizer.fit(texts, "word", 200_000).encode(texts)), minlength=1)
    if (counts == 1).sum() < 0.05 * counts.sum():
        return {}
    return {"token_dropout": 0.25, "input_dropout": 0.4, "embedding": 64}


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """One spelling for "Positive " and "positive.", and for "1.0" and "1"."""
    spelled = " ".join(unicodedata.normalize("NFKC", label).lower().split())
    return re.sub(r"^(-?\d+)[.,]0+$|(?<=[^\W\d])\.$", r"\1", spelled)


def _logits(outputs: Tensor) -> Tensor:
    """One output is the log-odds of the second class, so the first stands at 0."""
    return pad(outputs, (1, 0)) if outputs.shape[-1] == 1 else outputs
