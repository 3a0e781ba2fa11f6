"""One to many: read one token, a category, and unroll a name from it."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.data.corpus import Corpus, split, text_keys
from seqviz.data.tokenizer import Token, Tokenizer
from seqviz.errors import InputError, Spec, unknown
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Network
from seqviz.settings import Settings
from seqviz.tasks import rehearsal
from seqviz.tasks.base import Rerun
from seqviz.tasks.columns import MIN_EXAMPLES, Role, complete, nth_of_two, repeats
from seqviz.tasks.reading import Reading, Readout, check_text
from seqviz.tasks.writing import END, PREVIEW_TEMPERATURES, Sampler, Writer, write
from seqviz.trace_options import Sampling

MAX_LETTERS = 40


def _fewest_values(cells: pd.DataFrame) -> list[str]:
    return [name for name in cells if repeats(cells[name])]


class Names(Writer):
    """Rows have `category` and `name`. The category is read once, so the state must carry it to the last letter."""

    name = "names"
    title = "Invent a name"
    rank = 4
    prompt = 'A category, and first letters if you like: "Italian" or "Italian: Ro"'
    corpus = "surnames"
    defaults = {"tokens": "character", "hidden": 96, "batch_size": 64}
    Options = Sampling
    roles = {
        "category": Role(("language", "label", "class", "group", "origin", "country", "type"), _fewest_values),
        "name": Role(("surname", "text", "word", "title"), nth_of_two(1)),
    }
    file_help = "A column of names and a column with the category of each, such as its language."

    tokenizer: Tokenizer  # the unknown token, the end token, a token for each category, then the letters
    categories: tuple[str, ...]

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        rows, skipped = complete(rows, "name")
        spelling = rows.groupby(rows["category"].map(_key))["category"].transform(lambda same: same.mode()[0])
        rows = rows.assign(category=spelling)
        rare = text_keys(rows["name"]).groupby(rows["category"]).transform("nunique") < MIN_EXAMPLES
        if rare.all():
            raise InputError(f"No category has {MIN_EXAMPLES} different names. Add more, or check the two columns.")
        skipped[f"a category with fewer than {MIN_EXAMPLES} different names"] = int(rare.sum())
        parts = split(rows[~rare].rename(columns={"name": "text"}), by="category")
        train, validation, test = (part.rename(columns={"text": "name"}) for part in parts)
        validation, test = (part[part["category"].isin(train["category"])] for part in (validation, test))
        skipped["a category whose names all come in others too"] = int((~rare).sum()) - sum(
            map(len, (train, validation, test))
        )
        samples = tuple(train["category"].value_counts().index[:6])
        return Corpus(name, cls.name, train, validation, test, samples=samples, skipped=skipped)

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        if tokenizer or settings.tokens != "character":
            raise InputError("Names are written letter by letter. Use character tokens and no borrowed vectors.")
        categories = tuple(sorted(rows["category"].unique()))
        specials = [END, *(f"<{category}>" for category in categories)]
        size = settings.vocabulary + len(specials)
        return cls(tokenizer=Tokenizer.fit(rows["name"].tolist(), "character", size, specials), categories=categories)

    @classmethod
    def sees_answer(cls, settings: Settings) -> str | None:
        return "A bidirectional network would read the very letters it is asked to write. Turn bidirectional off."

    def architecture(self, settings: Settings) -> Architecture:
        return self.assemble(settings, readout="steps", outputs=len(self.tokenizer))

    def _category(self, typed: str) -> tuple[str, int]:
        """A category as it was learned, and its token."""
        for index, category in enumerate(self.categories):
            if _key(category) == _key(typed):
                return category, self.tokenizer.ids[END] + 1 + index
        if not typed.strip():
            raise InputError(f"Type a category: {', '.join(self.categories)}.")
        raise unknown("category", typed.strip(), self.categories)

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        tokens = {category: self._category(category)[1] for category in rows["category"].unique()}
        names = self.tokenizer.encode(rows["name"])
        examples = Examples.stepwise(
            [np.append(tokens[category], name) for category, name in zip(rows["category"], names, strict=True)],
            [np.append(name, self.tokenizer.ids[END]) for name in names],
        )
        return examples.cut(settings.max_length) if training else examples

    def as_input(self, rows: pd.DataFrame, examples: Examples, index: int) -> str:
        return ": ".join(rows[["category", "name"]].iloc[index])

    def barred(self, network: Network) -> list[int]:
        first = self.tokenizer.ids[END] + 1
        return [*super().barred(network), *range(first, first + len(self.categories))]

    def read(self, network: Network, sequence: Any, options: Spec) -> Reading:
        assert isinstance(options, Sampling)
        whole = _key(check_text(sequence)) in map(_key, self.categories) or ":" not in sequence
        typed, _, letters = (sequence, "", "") if whole else sequence.rpartition(":")
        category, token = self._category(typed)
        letters = letters.strip()
        reading = Reading.of(
            [Token(category, token, 1, True), *(t._replace(end=t.end + 1) for t in self.tokenizer.split(letters))]
        )
        pick = Sampler(options, self.barred(network))
        written = write(network, reading.batch.inputs[0].tolist(), pick, MAX_LETTERS, self.tokenizer.ids[END])
        return self.extend(reading, written, self.join(written, letters))

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        readout = self.describe(network, reading, network.head(top))
        return replace(readout, marks={0: "The category is read only here. From now on the state must carry it."})

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        """A name for each input. Its place in the list is its seed, so a repeated category gives several."""
        names = [self.read(network, sequence, Sampling(seed=seed)).text for seed, sequence in enumerate(inputs)]
        return pd.DataFrame({"name": names})

    def invent(self, network: Network, examples: Examples, rng: np.random.Generator) -> Examples:
        categories = self.tokenizer.ids[END] + 1 + rng.integers(len(self.categories), size=rehearsal.COUNT)
        names = rehearsal.written(network, categories, MAX_LETTERS // 2, rng)
        return Examples.of([np.split(ids, np.flatnonzero(ids == self.tokenizer.ids[END]))[0] for ids in names])

    def preview(self, network: Network) -> dict[str, str]:
        shown = self.categories[:: max(1, len(self.categories) // 4)][:4]
        return {
            f"temperature {heat}": ", ".join(
                f"{self.read(network, category, Sampling(temperature=heat, seed=seed)).text} ({category})"
                for seed, category in enumerate(shown)
            )
            for heat in PREVIEW_TEMPERATURES
        }


def _key(category: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", category).casefold().split()).rstrip(".")
