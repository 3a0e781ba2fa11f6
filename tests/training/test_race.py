import numpy as np
import pandas as pd
import pytest

import seqviz
from seqviz.data.corpora import source
from seqviz.data.corpus import Corpus
from seqviz.nets.names import TRAINABLE
from seqviz.tasks.files import OwnData
from seqviz.training.cache import Cache
from seqviz.training.race import entrants, verdict
from tests.tasks.tiny import ROWS


def test_gated_cells_solve_recall_at_a_gap_of_100_on_every_seed():
    results = seqviz.compare("recall", cells=["rnn", "gru", "lstm"], seeds=3)
    assert len(results) == 9
    assert results.query("cell != 'rnn'")["accuracy"].min() >= 0.99
    assert results.query("cell == 'rnn'")["accuracy"].median() < 0.9
    assert results["parameters"].max() < 1.06 * results["parameters"].min()
    assert results["bag_of_words"].between(0, 1).all()


def test_a_simple_rnn_that_starts_out_holding_its_state_recalls_too():
    assert seqviz.compare("recall", cells=["rnn"], seeds=3, holding=True)["accuracy"].median() > 0.9


def test_matching_by_units_leaves_the_sizes_alone():
    assert {entrant.settings.hidden for entrant in entrants([source("parity")], match="units", hidden=20)} == {20}


@pytest.mark.parametrize(
    ("gru", "lstm", "said"),
    [
        ([0.9, 0.8], [0.7, 0.79], "GRU wins"),
        ([0.9, 0.8], [0.7, 0.8], "No winner: the seeds of GRU and LSTM overlap. RNN came behind"),
        ([1.0, 1.0], [1.0, 1.0], "No winner"),
        ([0.9], [0.7], "One seed"),
    ],
)
def test_no_winner_is_named_where_seeds_overlap(gru, lstm, said):
    scores = {"rnn": [0.2, 0.3], "gru": gru, "lstm": lstm}
    results = pd.DataFrame([(cell, x) for cell, seeds in scores.items() for x in seeds], columns=["cell", "score"])
    assert verdict(results, "score").startswith(said)
    assert verdict(results.assign(score=-results["score"]), "score", higher_is_better=False).startswith(said)


def test_a_sweep_on_a_cluster_gives_what_it_gives_locally(tmp_path):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    file = tmp_path / "mine.csv"
    pd.DataFrame({"text": [f"{['up', 'down'][n % 2]} {n}" for n in range(60)], "label": ["u", "d"] * 30}).to_csv(file)
    sweep = {"cells": ["gru"], "seeds": 2, "vary": {"gate_bias": ["default", "chrono"]}, "epochs": 3}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        remote = seqviz.compare(file, cluster=cluster.scheduler_address, **sweep)
        with distributed.Client(cluster) as client:
            assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 5
    pd.testing.assert_frame_equal(remote.drop(columns="seconds"), seqviz.compare(file, **sweep).drop(columns="seconds"))
    assert len(remote) == 4


@pytest.mark.parametrize("task", ["forecast", "generate"])
def test_every_cell_is_raced_with_equal_parameters_whatever_the_input(task):
    rows = ROWS[task] if task == "generate" else pd.DataFrame({"value": np.sin(np.arange(400.0))})
    corpus = Corpus("mine", task, rows, rows, rows) if task == "generate" else OwnData.of(rows, task).corpus({})
    field = entrants([corpus], TRAINABLE, seeds=1, hidden=32)
    sizes = [Cache().trainer(corpus, entrant.settings).network.size for entrant in field]
    assert max(sizes) < 1.06 * min(sizes)
