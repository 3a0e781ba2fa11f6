"""What must hold for both tasks that read numbers, with every cell."""

import numpy as np
import pytest

import seqviz
from seqviz import analysis
from seqviz.nets.names import TRAINABLE
from tests.tasks.test_forecast import SHOP
from tests.tasks.test_signals import LABELS, WAVES

SERIES = {"task": "forecast", "columns": {"value": "sold"}, "horizon": 3}
SMALL = {"hidden": 4, "epochs": 2}


def exported(model, table, folder):
    model.export(folder / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(folder / "model.onnx")
    return session.run(None, {"inputs": np.float32(table)[None]})[0][0]


@pytest.mark.parametrize("cell", TRAINABLE)
def test_a_forecaster_trains_is_tuned_and_exports_in_the_datas_units(cell, tmp_path):
    model = seqviz.train(SHOP, cell=cell, **SERIES, **SMALL)
    tuned = seqviz.fine_tune(model, SHOP[60:], epochs=1)
    rows = SHOP.tail(model.task.window)
    assert not np.allclose(tuned.predict(rows), model.predict(rows), atol=1e-4, rtol=0)
    table = [rows["sold"].ffill(), rows["price"], rows["sold"].isna(), rows["offer"] == "none at all"]
    forecasts = exported(tuned, np.column_stack([*table, rows["day"].dt.day_of_week]), tmp_path)
    np.testing.assert_allclose(forecasts[-1], tuned.predict(rows).iloc[0], rtol=1e-4)


@pytest.mark.parametrize("cell", TRAINABLE)
def test_a_classifier_of_signals_trains_is_tuned_and_exports_in_the_datas_units(cell, tmp_path):
    waves = [1000 + 50 * wave for wave in WAVES]
    model = seqviz.train((waves, LABELS), cell=cell, **SMALL)
    tuned = seqviz.fine_tune(model, (waves[:4], LABELS[:4]), epochs=1)
    assert not np.allclose(tuned.predict(waves), model.predict(waves), atol=1e-5, rtol=0)
    odds = np.exp(exported(tuned, waves[0], tmp_path))
    np.testing.assert_allclose(odds / odds.sum(), tuned.predict(waves[:1]).iloc[0], atol=1e-4)


@pytest.mark.parametrize(("data", "chosen"), [(SHOP, SERIES), ((WAVES, LABELS), {})], ids=["forecast", "signals"])
def test_a_race_gives_its_cells_about_as_many_parameters(data, chosen):
    results = seqviz.compare(data, ["rnn", "lstm"], 1, hidden=16, epochs=1, **chosen)
    assert results["loss"].notna().all()
    assert results["parameters"].max() < 1.1 * results["parameters"].min()


def test_attribution_finds_the_column_that_a_forecast_follows():
    driver = np.random.default_rng(0).normal(size=(600, 2))
    table = SHOP.iloc[:0, :0].assign(value=np.roll(driver[:, 0], 2), driver=driver[:, 0], idle=driver[:, 1])
    model = seqviz.train(table, task="forecast", window=12, epochs=40)
    by_column = analysis.attribution(model, table[:12].assign(driver=np.eye(12)[10] * 2), by="feature")
    assert by_column["feature"][by_column["integrated"].idxmax()] == "driver"
