"""How each bundled model is trained. A module lists its own in `RECIPES`: name -> a function that trains it."""

import sys
from dataclasses import replace
from typing import Any

import torch

from seqviz import paths
from seqviz.data.corpus import Corpus
from seqviz.formats.modelfile import SUFFIX
from seqviz.model import Model
from seqviz.training.loop import Trainer
from seqviz.training.setup import fresh_model, prepare, settings_for


def fit(corpus: Corpus, start: Model | None = None, **chosen: Any) -> Model:
    """Train a fresh model, or go on from `start`, printing each validation."""
    settings = settings_for(corpus, **chosen)
    data = prepare(corpus, settings, start.task if start else None)
    trainer = Trainer(replace(start, settings=settings) if start else fresh_model(data, settings), data, settings)
    for point in trainer.run():
        if point.validation:
            scores = ", ".join(f"{name} {value:.4f}" for name, value in point.validation.items())
            print(f"  {point.update}/{trainer.total} updates, {point.seconds:.0f} s: {scores}", file=sys.stderr)
    return trainer.result()


def fit_large(corpus: Corpus, start: Model | None = None, **chosen: Any) -> Model:
    """`fit`, multiplying in bfloat16 on a CPU that has it: twice as fast from about 256 units. Weights stay float32."""
    native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    with torch.autocast("cpu", torch.bfloat16, enabled=native, cache_enabled=False):
        return fit(corpus, start, **chosen)


def publish(
    name: str, model: Model, tests: list[Corpus], baselines: dict[str, float] | None = None, **card: Any
) -> Model:
    """Store `model` in float16, score it as stored on the test part of each corpus, and put the scores on its card."""
    path = paths.PRETRAINED / f"{name}{SUFFIX}"
    model.save(path, half=True)
    stored = Model.open(path)
    scores = {corpus.name: stored.evaluate(corpus.test) | (baselines or {}) for corpus in tests}
    stored = replace(stored, card=stored.card.replace(scores=scores, **card))
    stored.save(path, half=True)
    print(name, scores)
    return stored
