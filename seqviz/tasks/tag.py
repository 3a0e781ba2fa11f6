"""Many to many, in step: one tag for each word."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import PurePath
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.data.batching import IGNORE, Examples
from seqviz.data.conll import as_sentences, has_sentences_and_tags, has_word_lines, read_conllu, read_word_lines
from seqviz.data.corpus import Corpus, split, text_keys
from seqviz.data.layout import Sheet
from seqviz.data.tables import decode, from_frame
from seqviz.data.tokenizer import UNKNOWN, Tokenizer
from seqviz.data.words import spelling
from seqviz.errors import InputError, Spec
from seqviz.nets.architecture import Architecture, Embedding
from seqviz.nets.network import Batch, Network
from seqviz.settings import Settings
from seqviz.tasks.base import Rerun
from seqviz.tasks.columns import MIN_ROWS, Columns, Role, complete, find_columns, nth_of_two, shortest
from seqviz.tasks.reading import Reading, Readout, check_length, check_text, likeliest
from seqviz.tasks.rehearsal import random_tokens
from seqviz.tasks.scores import class_scores, frequency_losses, marks_spans, never_found, span_scores, spans
from seqviz.tasks.stepwise import SCORED_STEPS, Stepwise

MAX_CUTS = 128
"""Finding where looking ahead mattered takes a run for each word, so it is done for this many at the start."""
FEATURE_WIDTH = 16
MIN_FEATURE_COUNT = 3  # a rarer suffix or shape is read as unknown


def shape(word: str) -> str:
    """Capitals, small letters and digits, with runs merged: "McCoy-2" is "XxXx-d"."""
    kinds = "".join("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
    return re.sub(r"(.)\1+", r"\1", kinds)[:6]


FEATURES: dict[str, Callable[[str], str]] = {
    "last two letters": lambda word: word[-2:].lower(),
    "last three letters": lambda word: word[-3:].lower(),
    "shape": shape,
}
"""What a step carries beside its word. It is all that the network knows of a word it has never seen."""


class Tag(Stepwise):
    """Rows have `text` and `tags`, with as many tags as words, each separated by spaces."""

    name = "tag"
    title = "Tag each word"
    rank = 2
    corpus = "ud-ewt"
    defaults = {"hidden": 64, "dropout": 0.2, "input_dropout": 0.2, "token_dropout": 0.15, "gate_bias": "default"}
    roles = {
        "text": Role(("sentence", "words", "tokens", "word", "token", "form"), nth_of_two(0)),
        "tags": Role(("tag", "labels", "label", "pos", "upos", "pos_tags", "ner_tags", "ner"), nth_of_two(1)),
        "group": Role(
            ("sentence", "sentence #", "sentence_id", "sentence id", "sent_id", "sentence_idx"), optional=True
        ),
    }
    suffixes = (".conllu", ".conll", ".iob", ".bio")
    file_help = "CoNLL or CoNLL-U; a table with a word and its tag in each row; or one with a sentence and its tags."
    baselines = {"baseline": "always answering the commonest tag", "without_memory": "each word's commonest tag"}

    tokenizer: Tokenizer
    tags: tuple[str, ...]
    features: dict[str, tuple[str, ...]]  # the known values of each of FEATURES, the unknown one first

    @classmethod
    def open(cls, content: bytes, name: str) -> Sheet | None:
        suffix = PurePath(name).suffix.lower()
        if suffix == ".conllu":
            return Sheet(read_conllu(decode(content, name), name))
        if suffix in (*cls.suffixes, ".txt", ".tsv"):
            text = decode(content, name)
            if suffix in cls.suffixes or has_word_lines(text):
                return Sheet(read_word_lines(text, name))
        return None

    @classmethod
    def suits(cls, cells: pd.DataFrame) -> bool:
        names = {name.casefold() for name in cells}
        if names & {"word", "token"} and names & {"tags", "tag", "pos", "upos", "ner"}:
            return True
        return has_sentences_and_tags(cells)

    @classmethod
    def find_columns(cls, cells: pd.DataFrame, chosen: Columns) -> Columns:
        return find_columns(cells, cls.roles, cls._word_column(cells) | chosen, cls.roles)

    @staticmethod
    def _word_column(cells: pd.DataFrame) -> Columns:
        """Beside a column of single words, one called "sentence" only says which belong together."""
        names = [name for name in cells if name.casefold() in ("word", "token")]
        return {"text": names[0]} if len(names) == 1 else {}

    @classmethod
    def select(cls, cells: pd.DataFrame, columns: Columns) -> pd.DataFrame:
        rows = pd.DataFrame({role: cells[columns[role]] for role in ("text", "tags") if role in columns})
        return as_sentences(rows, cells[columns["group"]] if columns.get("group") else None)

    def inputs(self, data: Any, columns: Columns) -> list[Any]:
        """A table with a word in each row is read as sentences."""
        if isinstance(data, pd.DataFrame) and (word := self._word_column(cells := from_frame(data).cells)):
            rows = self.select(cells, find_columns(cells, self.roles, word, ["group"]))
            return rows["text"].str.split().tolist()
        return super().inputs(data, columns)

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        rows, skipped = complete(rows)
        words, tags = (rows[column].map(lambda cell: len(cell.split())) for column in ("text", "tags"))
        if (uneven := words != tags).mean() > 0.5:
            row = uneven.idxmax()
            raise InputError(
                f"{rows['text'][row]!r:.60} has {words[row]} words and {tags[row]} tags, and most rows are like it. "
                "Give one tag for each word, with spaces around punctuation too."
            )
        rows, _ = complete(rows[~uneven])
        if len(used := set(" ".join(rows["tags"]).split())) < 2:
            raise InputError(f"Every word has the tag {used.pop()!r}. A tagger needs at least two.")
        skipped["not as many tags as words"] = int(uneven.sum())
        if text_keys(rows["text"]).nunique() < MIN_ROWS:
            note = "Too few of the sentences differ to hold any out, so there is no test score."
            samples = shortest(rows["text"])
            return Corpus(name, cls.name, rows, rows, rows[:0], samples=samples, skipped=skipped, notes=(note,))
        train, validation, test = split(rows, by=None)
        return Corpus(name, cls.name, train, validation, test, samples=shortest(validation["text"]), skipped=skipped)

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        if (tokenizer.kind if tokenizer else settings.tokens) != "word":
            raise InputError("A tag belongs to a whole word, so tagging needs word tokens. Set tokens to 'word'.")
        words = Counter(" ".join(rows["text"]).split())

        def known(form: Callable[[str], str], least: int) -> tuple[str, ...]:
            counts: Counter[str] = Counter()
            for word, count in words.items():
                counts[form(word)] += count
            return UNKNOWN, *(value for value, count in counts.most_common() if count >= least and value != UNKNOWN)

        return cls(
            tokenizer=tokenizer
            or Tokenizer(kind="word", vocabulary=known(spelling, 1)[: settings.vocabulary], unspaced=True),
            tags=tuple(sorted(set(" ".join(rows["tags"]).split()))),
            features={name: known(feature, MIN_FEATURE_COUNT) for name, feature in FEATURES.items()},
        )

    def architecture(self, settings: Settings) -> Architecture:
        tables = [Embedding(rows=len(self.tokenizer), width=settings.embedding)]
        tables += [Embedding(rows=len(values), width=FEATURE_WIDTH) for values in self.features.values()]
        return self.assemble(settings, tables=tables, readout="steps", outputs=len(self.tags))

    @cached_property
    def _feature_ids(self) -> dict[str, dict[str, int]]:
        return {name: {value: index for index, value in enumerate(values)} for name, values in self.features.items()}

    def _encode(self, sentences: Iterable[Sequence[str]]) -> list[np.ndarray]:
        """(words, 1 + features) ids for each sentence."""

        @cache
        def ids(word: str) -> list[int]:
            features = (known.get(FEATURES[name](word), 0) for name, known in self._feature_ids.items())
            return [self.tokenizer.ids.get(spelling(word), 0), *features]

        return [np.array([ids(word) for word in words]) for words in sentences]

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        """A tag that training never met has no output, so its word is left unscored."""
        number = {tag: index for index, tag in enumerate(self.tags)}
        inputs = self._encode(text.split() for text in rows["text"])
        targets = [np.array([number.get(tag, IGNORE) for tag in tags.split()]) for tags in rows["tags"]]
        for text, words, tags in zip(rows["text"], inputs, targets, strict=True):
            if training and (tags == IGNORE).any():
                raise InputError(f"{text!r:.60} has a tag that the model does not know. Use: {', '.join(self.tags)}.")
            if len(words) != len(tags) or not len(words):
                raise InputError(f"{text!r:.60} has {len(words)} words and {len(tags)} tags. Give one for each word.")
        if all((tags == IGNORE).all() for tags in targets):
            raise InputError(f"None of these tags is one that the model knows. Use: {', '.join(self.tags)}.")
        examples = Examples.stepwise(inputs, targets)
        return examples.cut(settings.max_length) if training else examples

    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        answers = self.answers(network, examples)
        if not marks_spans(self.tags):
            return answers.means()
        truth, predicted = (spans([self.tags[index] for index in ids]) for ids in (answers.targets, answers.predicted))
        return answers.means() | {"f1": span_scores(truth, predicted)["f1"]}

    def merit(self, scores: Mapping[str, float]) -> float:
        return scores.get("f1", scores["accuracy"])

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        """Here a tag that training never met counts as a mistake. Unknown words are also scored apart."""
        examples = self.examples(rows, settings)
        predicted = np.empty(len(examples.inputs), np.int64)
        plan = list(examples.by_length(SCORED_STEPS))
        for sentences, batch in zip(plan, examples.batches(plan, network.device), strict=True):
            for at, chosen in zip(sentences, network(batch).argmax(-1).cpu().numpy(), strict=True):
                predicted[examples.starts[at] :][: examples.lengths[at]] = chosen[: examples.lengths[at]]
        true_tags = " ".join(rows["tags"]).split()
        number = {tag: index for index, tag in enumerate(dict.fromkeys([*self.tags, *true_tags]))}
        truth = np.array([number[tag] for tag in true_tags])
        scores = class_scores(truth, predicted, list(number))
        if marks_spans(list(number)):
            names = np.array(list(number), object)
            sets = (spans(np.insert(names[ids], examples.starts, "O").tolist()) for ids in (truth, predicted))
            scores = {name: value for name, value in scores.items() if ": " not in name} | span_scores(*sets)
        scores["loss"] = self.score(network, examples)["loss"]
        scores["loss_baseline"] = float(frequency_losses(truth, len(number)).mean())
        if (new := examples.inputs[:, 0] == self.tokenizer.unknown).any():
            scores["accuracy_on_unknown_words"] = float((truth == predicted)[new].mean())
        return scores

    @classmethod
    def caveats(cls, scores: Mapping[str, float]) -> list[str]:
        return never_found(scores)

    def read(self, network: Network, sequence: Any, options: Spec) -> Reading:
        """A sentence as typed, or a list of its words."""
        if isinstance(sequence, list | tuple):
            words = [check_text(word) for word in sequence]
            ends = (np.cumsum([len(word) + 1 for word in words]) - 1).tolist()
        else:
            tokens = self.tokenizer.split(check_text(sequence))
            words, ends = [token.text for token in tokens], [token.end for token in tokens]
        check_length(len(words))
        [ids] = self._encode([words])
        batch = Batch(torch.tensor(ids[None]), torch.tensor([len(words)]))
        return Reading(words, batch, (ids[:, 0] != self.tokenizer.unknown).tolist(), ends)

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        """A row for each word: the number of its `input`, the `word`, its `tag` and that tag's `probability`."""
        answers = []
        for number, sequence in enumerate(inputs):
            reading = self.read(network, sequence, Spec())
            choices = likeliest(self.values(network(reading.batch))[0], self.tags)
            answers += [(number, word, *best[0]) for word, best in zip(reading.tokens, choices, strict=True)]
        return pd.DataFrame(answers, columns=["input", "word", "tag", "probability"])

    def invent(self, network: Network, examples: Examples, rng: np.random.Generator) -> Examples:
        words = self.tokenizer.vocabulary
        runs = random_tokens(len(words), rng)
        return Examples.of(
            self._encode([words[at].title() if rng.random() < 0.15 else words[at] for at in ids] for ids in runs)
        )

    def output_names(self, network: Network) -> Sequence[str]:
        return self.tags

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        chances = self.values(network.head(top))
        sure, chosen = chances.max(-1)
        curves, marks = {"chance of the chosen tag": sure.numpy()}, {}
        if network.architecture.looks_ahead:
            early = self._without_later_words(reading.batch, rerun)
            curves["if the text ended here"] = np.full(len(top), np.nan)
            for step, (row, tag) in enumerate(zip(early, chosen.tolist(), strict=False)):
                curves["if the text ended here"][step] = row[tag]
                if (first := int(row.argmax())) != tag:
                    marks[step] = f"{self.tags[first]} if the text ended here; later words make it {self.tags[tag]}."
        choices = likeliest(chances, self.tags)
        captions = [best[0][0] for best in choices]
        return Readout(
            title="How sure it is of each tag",
            curves=curves,
            domain=(0.0, 1.0),
            tint=1 - sure.numpy(),
            tint_key=("", "unsure"),
            verdicts=[f"{best[0][0]} {best[0][1]:.2f}" for best in choices],
            choices=choices,
            captions=captions,
            marks=marks,
        )

    def _without_later_words(self, batch: Batch, rerun: Rerun) -> Tensor:
        """(words, tags): the chances for each word when the text is cut off after it."""
        answers = []
        for ends in torch.arange(1, min(int(batch.lengths[0]), MAX_CUTS) + 1).split(16):
            prefixes = batch.inputs[:, : int(ends[-1])].expand(len(ends), -1, -1)
            answers.append(rerun(Batch(prefixes, ends))[torch.arange(len(ends)), ends - 1])
        return self.values(torch.cat(answers))
