import numpy as np
import pandas as pd
import pytest
import torch

import seqviz
from seqviz.questions import Ambiguous
from seqviz.tasks.files import OwnData
from tests.tasks.tiny import close, tiny

rng = np.random.default_rng(0)
LABELS = np.array(["Slow", "fast"] * 20)
WAVES = [
    np.column_stack([np.sin(np.arange(steps) * (2.5 if label == "fast" else 0.4)), rng.normal(size=steps)]).round(4)
    for steps, label in zip(rng.integers(12, 24, 40), LABELS, strict=True)
]
TABLE = pd.concat(
    pd.DataFrame({"trial_id": n, "t": np.arange(len(wave)) / 50, "x": wave[:, 0], "y": wave[:, 1], "activity": label})
    for n, (wave, label) in enumerate(zip(WAVES, LABELS, strict=True))
).reset_index(drop=True)
QUICK = {"hidden": 12, "epochs": 20}


@pytest.fixture(scope="module")
def model():
    return seqviz.train(TABLE, **QUICK)


def test_recordings_of_unequal_length_are_learned_from_arrays_as_from_a_long_table(model):
    from_arrays = seqviz.train((WAVES, LABELS), **QUICK)
    predicted = from_arrays.predict(WAVES)
    assert predicted.idxmax(axis=1).tolist() == [label.lower() for label in LABELS]
    assert seqviz.evaluate(from_arrays, (WAVES, LABELS))["accuracy"] == 1
    assert seqviz.evaluate(model, TABLE)["accuracy"] == seqviz.evaluate(model, (WAVES, LABELS))["accuracy"] == 1


def test_a_recording_is_read_alike_however_it_comes(model):
    usual = model.predict(WAVES)
    padded = np.stack([np.pad(wave, ((0, 24 - len(wave)), (0, 0)), constant_values=np.nan) for wave in WAVES])
    for same in (padded, torch.tensor(padded), TABLE, TABLE.drop(columns="activity")):
        close(model.predict(same), usual)
    shuffled = model.predict(TABLE.sample(frac=1, random_state=0))
    close(shuffled.loc[[str(number) for number in range(40)]], usual)
    close(model.predict(TABLE.loc[TABLE["trial_id"] == 3, ["y", "x"]]), usual[3:4])


@pytest.mark.parametrize("pooling", ["final", "mean", "max"])
def test_the_readout_at_each_step_is_the_answer_if_the_recording_ended_there(pooling):
    model = tiny("signals", pooling=pooling, bidirectional=False)
    trace = seqviz.trace(model, WAVES[0])
    expected = model.predict([WAVES[0][:end] for end in range(1, len(WAVES[0]) + 1)])
    close(pd.DataFrame(trace.readout.curves)[list(expected)], expected)
    close(trace.channels["y"], WAVES[0][:, 1])


def test_a_recording_and_its_copies_stay_in_one_part_and_only_training_sets_the_scales():
    corpus = OwnData.of((WAVES * 2, [*LABELS, *LABELS])).corpus()
    parts = [set(part["series"].astype(int) % 40) for part in (corpus.train, corpus.validation, corpus.test)]
    assert list(map(len, parts)) == [32, 4, 4]
    task = seqviz.train((WAVES * 2, [*LABELS, *LABELS]), hidden=2, epochs=1).task
    close(task.encoding.numbers[1].centre, np.concatenate([WAVES[n][:, 1] for n in parts[0]]).mean())


def test_columns_are_found_by_what_they_hold_and_none_gives_the_label_away():
    table = TABLE.set_axis(list("abcde"), axis=1).assign(b=TABLE.groupby("trial_id").cumcount())
    table["f"] = table["a"] // 10
    with pytest.raises(Ambiguous) as doubt:
        OwnData.of(table, "signals").corpus()
    assert doubt.value.questions[0].choices == ("e", "f")
    report = OwnData.of(table, "signals").corpus({"label": "e"}).report
    assert report.columns == {"recording": ("a",), "label": "e", "step": ("b",), "inputs": ("c", "d")}
    assert "Left out: 'f' (it is the same throughout each recording" in " ".join(report.notes)


def test_one_channel_needs_no_axis_of_its_own():
    single = np.stack([wave[:12, 0] for wave in WAVES]) + rng.normal(0, 0.05, (40, 12))
    model = seqviz.train((single, np.arange(40) % 2), **QUICK)
    assert model.predict(single).idxmax(axis=1).tolist() == ["0", "1"] * 20


def test_fine_tuning_takes_typed_recordings(model):
    typed = model.task.typed_examples(f"{model.task.as_text(WAVES[0])} | fast")
    assert (
        seqviz.fine_tune(model, typed, epochs=3).predict([WAVES[0]])["fast"][0] > model.predict([WAVES[0]])["fast"][0]
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((WAVES, LABELS[:-1]), "40 recordings and y has 39"),
        (([wave.T for wave in WAVES], LABELS), "transpose them"),
        ((WAVES[:6], LABELS[:6]), "Too few recordings"),
        ((WAVES, np.ones((40, 2))), "a label for each"),
        ((["good", "bad"], [1, 0]), "holds text"),
        (([*WAVES[:-1], WAVES[0] * np.nan], LABELS), "Recording '39' has no values"),
        (TABLE.assign(trial_id=TABLE["trial_id"] // 2).drop(columns="t"), "different labels, 'slow' and 'fast'"),
    ],
)
def test_recordings_that_cannot_be_used_are_refused(data, message):
    with pytest.raises(seqviz.InputError, match=message):
        seqviz.train(data, task="signals")
