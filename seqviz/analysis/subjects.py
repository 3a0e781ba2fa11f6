"""Whatever a person hands to an analysis, as its subject with one input or with a corpus."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from seqviz.analysis.model_passages import ModelPassages, encode
from seqviz.analysis.model_subject import ModelSubject
from seqviz.analysis.passages import Data, Passages
from seqviz.analysis.subject import Subject
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.tasks.reading import Reading

Analysable: TypeAlias = Model | Subject | Callable[..., Any]
"""A seqviz model, or a PyTorch module or any other callable."""


def as_subject(model: Analysable) -> Subject:
    if isinstance(model, Model):
        return ModelSubject(model)
    assert isinstance(model, Subject)
    return model


def read_input(model: Analysable, value: Any, **options: Any) -> tuple[Subject, Reading]:
    subject = as_subject(model)
    return subject, value if isinstance(value, Reading) else subject.read(value, **options)


def read_corpus(model: Analysable, data: Data, tokens: int, name: str, **options: Any) -> Passages:
    subject = as_subject(model)
    assert isinstance(subject, ModelSubject)
    if not isinstance(data, Passages):
        return encode(subject, data, tokens, name)
    if not isinstance(data, ModelPassages) or data.model.task != subject.model.task:
        raise InputError(f"These passages were encoded for {data.subject.name}. Make new ones for {subject.name}.")
    return replace(data, subject=subject)
