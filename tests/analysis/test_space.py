import math

import numpy as np
import pytest
from sklearn.decomposition import PCA

from seqviz import analysis
from tests.analysis.planted import bracketed, sentences, speller, wire
from tests.builders import classifier


def test_the_path_is_in_scikit_learns_principal_components():
    model, texts = classifier(), sentences(20)
    pca = PCA(2).fit(np.vstack([model.trace(text).signal("hidden") for text in texts]))
    space, trace = analysis.state_space(model, texts), model.trace("not bad at all")
    path = space.path(trace)
    np.testing.assert_allclose(path[["x", "y"]].abs(), np.abs(pca.transform(trace.signal("hidden"))), atol=1e-4)
    np.testing.assert_allclose(space.shares, pca.explained_variance_ratio_, atol=1e-4)
    np.testing.assert_allclose(path["value"], trace.readout.curves["positive"], atol=1e-6)


def test_a_flip_flop_has_its_two_known_attractors():
    model = speller(cell="rnn", hidden=1)
    wire(model, "hidden", 0, inputs={"a": 4.0, "b": -4.0})
    model.network.weights(0)["weight_hh"][0, 0] = 2
    space = analysis.state_space(model, ["ab" * 5, "acccbccc", "bcac"])
    rest = 0.957504  # h = tanh(2h)
    points = space.slow_points.query("stable").sort_values("x")
    np.testing.assert_allclose(points["x"] + float(space.mean), [-rest, rest], atol=1e-3)
    np.testing.assert_allclose(points["time_constant"], -1 / math.log(2 * (1 - rest**2)), rtol=0.02)


def test_an_integrator_has_a_line_of_slow_points_along_which_evidence_adds_up():
    model = speller(cell="gru", hidden=2)
    wire(model, "update", 0, math.log(999), {"a": -5.0, "b": -5.0})
    wire(model, "candidate", 0, inputs={"a": 9.0, "b": -9.0})
    wire(model, "update", 1, -9.0)
    wire(model, "candidate", 1, inputs={"c": 0.1})
    model.network.output_weight[0] = model.network.output_weight.new_tensor([4.0, 0.0])
    space = analysis.state_space(model, bracketed())
    assert len(space.slow_points) > 5 and space.slow_points["time_constant"].min() > 100
    assert np.ptp(space.slow_points["y"]) < 0.05 * np.ptp(space.slow_points["x"])
    assert (
        space.evidence["value"].diff().min() > -1e-12
    )  # two levels of one value differ by the rounding of their means
    assert space.evidence["x"].diff().min() > -1e-3


@pytest.mark.parametrize("chosen", [{"bidirectional": True}, {"labels": ("a", "b", "c")}])
def test_there_is_no_line_of_evidence_unless_this_state_alone_decides_between_two(chosen):
    assert analysis.state_space(classifier(**chosen), sentences(5)).evidence.empty
