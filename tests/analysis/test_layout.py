import pytest
import torch

import seqviz
from seqviz import analysis
from tests.analysis import awkward
from tests.analysis.modules import ids, numbers


def test_padding_in_front_leaves_every_token_its_attribution():
    module, (tokens, lengths) = awkward.FrontPadded(), awkward.front_padded()
    table = analysis.attribution(module, (tokens, lengths), example=7, output=0)
    alone = analysis.attribution(module, (tokens[7:, -3:], lengths[7:]), output=0)
    assert table["integrated"].tolist() == pytest.approx([0] * 11 + alone["integrated"].tolist(), abs=1e-5)
    assert table.attrs["value"] == pytest.approx(module(tokens, lengths)[7, 0].item(), abs=1e-6)


def test_channels_before_a_convolution_are_features():
    module, x = awkward.Convolved(), numbers(4, 20, 48)
    [slopes] = torch.autograd.grad(module(x.requires_grad_())[0, 0], x)
    table = analysis.influence(module, x.detach(), output=0)
    assert table["gradient"].tolist() == pytest.approx(slopes[0].norm(dim=0).tolist(), rel=1e-3)


@pytest.mark.parametrize("batch_first", [True, False])
def test_flattened_targets_are_matched_to_their_steps(batch_first):
    module, tokens = awkward.Flattened(batch_first=batch_first), ids()
    targets = module(tokens).argmax(1)
    targets[5] = 1 - targets[5]
    confusion, _ = analysis.errors(module, [(tokens, targets)], batch_first=batch_first)
    assert confusion.attrs["accuracy"] == pytest.approx(1 - 1 / tokens.numel())


def test_states_of_a_layer_that_reads_row_by_row_are_refused():
    with pytest.raises(seqviz.InputError, match="one sequence at a time"):
        analysis.saturation(awkward.RowByRow(), numbers())
