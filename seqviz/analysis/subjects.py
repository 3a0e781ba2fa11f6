"""Whatever a person hands to an analysis, as its subject with one input or with a corpus."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from seqviz.analysis.live.module import LiveModule
from seqviz.analysis.live.passages import ModulePassages
from seqviz.analysis.model_passages import ModelPassages, encode
from seqviz.analysis.model_subject import ModelSubject
from seqviz.analysis.passages import Data, Passages
from seqviz.analysis.subject import Subject
from seqviz.errors import InputError, unknown
from seqviz.model import Model
from seqviz.tasks.reading import Reading

Analysable: TypeAlias = Model | Subject | Callable[..., Any]
"""A seqviz model, or a PyTorch module or any other callable."""

MODULE_OPTIONS = ("encode", "labels", "features", "vocabulary", "select", "batch_first")


def as_subject(model: Model | Subject) -> Subject:
    return ModelSubject(model) if isinstance(model, Model) else model


def read_input(model: Analysable, value: Any, **options: Any) -> tuple[Subject, Reading]:
    if isinstance(model, Model | Subject):
        subject = as_subject(model)
        return subject, value if isinstance(value, Reading) else subject.read(value, **options)
    reading = {name: options.pop(name) for name in ("example", "tokens") if name in options}
    _check(options, MODULE_OPTIONS)
    module = LiveModule(model, value, **options)
    return module, module.read(**reading)


def read_corpus(model: Analysable, data: Data, tokens: int, name: str, **options: Any) -> Passages:
    if isinstance(data, Passages):
        _check(options, ())
        return _reused(data, model)
    if not isinstance(model, Model | Subject):
        _check(options, MODULE_OPTIONS)
        module = LiveModule(model, data, tokens=tokens, needs_answers=False, **options)
        return ModulePassages.sampled(module, tokens, name)
    _check(options, ())
    subject = as_subject(model)
    if isinstance(subject, ModelSubject):
        return encode(subject, data, tokens, name)
    assert isinstance(subject, LiveModule)
    if data is not None:
        raise InputError("A LiveModule's corpus is the examples that it was made with. Leave the data out.")
    return ModulePassages.sampled(subject, tokens, name)


def _reused(passages: Passages, model: Analysable) -> Passages:
    if isinstance(passages, ModulePassages) and model in (passages.subject, passages.subject.function):
        return passages
    subject = as_subject(model) if isinstance(model, Model | Subject) else None
    if (
        isinstance(passages, ModelPassages)
        and isinstance(subject, ModelSubject)
        and passages.model.task == subject.model.task
    ):
        return replace(passages, subject=subject)
    raise InputError(f"These passages were encoded for {passages.subject.name}. Make new ones for this model.")


def _check(options: dict[str, Any], known: tuple[str, ...]) -> None:
    for name in options:
        if not known:
            raise InputError(f"`{name}` is not an option here: it says how to read the data of a PyTorch module.")
        if name not in known:
            raise unknown("option for a module", name, known)
