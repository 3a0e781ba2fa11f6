import numpy as np
import torch

import seqviz
from seqviz.nets.initialise import initialise
from tests.builders import classifier


def test_it_is_pytorchs_gru_with_the_reset_gate_open_and_the_update_gate_flipped():
    model = classifier(cell="single-gate")
    trace, w = seqviz.trace(model, "the film was not bad"), model.network.weights(0)
    twin = torch.nn.GRU(4, 5).requires_grad_(False)
    for name, parameter in twin.named_parameters():
        write, candidate = w[name.removesuffix("_l0")].chunk(2)
        parameter.copy_(torch.cat([torch.full_like(write, 50.0 * ("bias" in name)), -write, candidate]))
    np.testing.assert_allclose(trace.signal("hidden"), twin(torch.tensor(trace.at().inputs))[0], atol=1e-6)


def test_write_at_one_takes_the_candidate():
    trace = seqviz.trace(classifier(cell="single-gate"), "not bad", edits=[seqviz.Clamp("write", 1.0)])
    np.testing.assert_array_equal(trace.signal("hidden"), trace.signal("candidate"))


def test_chrono_biases_start_it_keeping():
    network = initialise(classifier(cell="single-gate").network, 0, "chrono")
    assert (network.weights(0)["bias_ih"][:5] < 0).all()
