"""What must hold for each task, whatever its shape."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings

import seqviz
from seqviz.data.corpora import source
from seqviz.data.corpus import Corpus
from seqviz.model import Model
from seqviz.tasks import task_named
from seqviz.tasks.files import OwnData
from seqviz.training.loop import Trainer
from seqviz.training.setup import fresh_model, prepare, settings_for
from tests.tasks.tiny import ROWS, close, shapes, tiny

INPUTS = {
    "generate": "the cat",
    "window": "the cat",
    "tag": "The zebra sat.",
    "translate": "the dog sat",
    "names": "elvish",
    "forecast": "2024-03-01 12 0\n2024-03-02 14,5 3\n2024-03-03 9 0",
    "signals": "1 2; 0.5 -1; 3 0",
}
each_task = pytest.mark.parametrize("name", list(INPUTS))


def corpus(name):
    return Corpus("tiny", name, ROWS[name], ROWS[name], ROWS[name])


@each_task
@settings(max_examples=8)
@given(shape=shapes)
def test_the_score_of_a_padded_batch_is_that_of_its_examples_alone(name, shape):
    both_ways = not task_named(name).sees_answer(seqviz.Settings())
    model = tiny(name, bidirectional=both_ways, **shape)
    examples = model.task.examples(ROWS[name], model.settings, training=True)
    rows = np.arange(len(examples))
    together = model.network(examples.batch(rows))
    for row in rows:
        alone = model.network(examples.batch(rows[row : row + 1]))[0]
        close(together[row, : len(alone)], alone)


@each_task
def test_a_readout_has_one_of_everything_for_each_step(name):
    model = tiny(name)
    trace = seqviz.trace(model, INPUTS[name])
    readout, steps = trace.readout, len(trace.tokens)
    assert {len(part) for part in (*readout.curves.values(), readout.tint, readout.verdicts)} == {steps}
    assert {len(readout.choices), len(readout.captions)} <= {0, steps}
    assert np.nanmax(np.abs(readout.tint)) <= 1
    assert set(readout.marks) <= set(range(steps))
    assert len(trace.positions) == steps
    assert trace.positions == sorted(trace.positions)
    outputs = model.network(model.read(INPUTS[name]).batch)
    assert model.task.values(outputs).shape[-1] == len(model.task.output_names(model.network))


@each_task
def test_a_saved_model_gives_the_same_answers(name, tmp_path):
    model = tiny(name)
    model.save(tmp_path / "model.safetensors")
    assert Model.open(tmp_path / "model.safetensors").predict([INPUTS[name]]).equals(model.predict([INPUTS[name]]))


@each_task
def test_training_on_a_few_rows_learns_them(name):
    chosen = settings_for(corpus(name), cell="single-gate", hidden=24, epochs=30, rate=0.03, max_length=8, device="cpu")
    data = prepare(corpus(name), chosen)
    trainer = Trainer(fresh_model(data, chosen), data, chosen)
    before = trainer.current().evaluate(ROWS[name])["loss"]
    list(trainer.run())
    assert trainer.result().evaluate(ROWS[name])["loss"] < 0.6 * before
    assert all(isinstance(text, str) for text in data.task.preview(trainer.result().network).values())


@each_task
@pytest.mark.parametrize("bad", ["", None, 7])
def test_empty_or_mistyped_input_is_refused(name, bad):
    with pytest.raises(seqviz.InputError):
        seqviz.trace(tiny(name), bad)


@pytest.mark.parametrize("name", ["generate", "names", "forecast"])
def test_bidirectional_is_refused_where_it_would_see_the_answer(name):
    with pytest.raises(seqviz.InputError, match="bidirectional network would read"):
        settings_for(corpus(name), bidirectional=True)


@each_task
def test_a_task_says_what_the_page_needs(name):
    task = task_named(name)
    assert source(task.corpus).task == name
    assert task.file_help
    for field in task.Options.model_fields.values():
        assert field.title
        assert field.description
        assert len(field.metadata) == 2  # its two limits


@each_task
def test_an_edit_reaches_the_readout(name):
    model = tiny(name, cell="gru")
    with torch.no_grad():
        plain, edited = (model.trace(INPUTS[name], edits) for edits in ([], [seqviz.Clamp("hidden", 0.0)]))
    first = next(iter(plain.readout.curves))
    assert not np.allclose(plain.readout.curves[first], edited.readout.curves[first], equal_nan=True)


@each_task
def test_a_trained_model_scores_a_persons_rows_as_it_does_its_own(name):
    model = tiny(name)
    rows = model.rows(OwnData.of(ROWS[name], name))[0]
    expected = ROWS[name].assign(text=ROWS[name]["text"].str.strip()) if "text" in rows else ROWS[name]
    assert model.evaluate(rows) == pytest.approx(model.evaluate(expected))
