"""Word vectors: which words lie near a word, before and after training."""

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.nets.initialise import initialise
from seqviz.nets.network import Network

COMMON = 2_000  # only so many words are ranked; a rarer one's vector has hardly moved from its start


def untrained(model: Model) -> Tensor:
    """The table as training found it, which follows from the model's seed."""
    assert model.settings is not None
    return initialise(Network(model.network.architecture), model.settings.seed).tables[0].detach()


def word_id(model: Model, text: str) -> int:
    """Of the first word of `text`."""
    assert model.task.tokenizer is not None
    tokens = model.task.tokenizer.split(text)
    if not tokens or not tokens[0].known:
        raise InputError(f"This model has no vector for {text.strip()!r}. Try a commoner word.")
    return tokens[0].id


@torch.no_grad()
def neighbours(model: Model, table: Tensor, word: int, count: int = 8) -> pd.DataFrame:
    """The common words whose rows of `table` point most nearly the same way as that of `word`: `word`, `cosine`."""
    assert model.task.tokenizer is not None
    words = model.task.tokenizer.vocabulary[:COMMON]
    ranking = pd.DataFrame({"word": words, "cosine": cosine_similarity(table[: len(words)], table[word]).numpy()})
    return ranking.drop([word, model.task.tokenizer.unknown], errors="ignore").nlargest(count, "cosine")
