import copy

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import seqviz
from seqviz import analysis
from seqviz.model import bundled
from seqviz.tasks.reading import channel_names
from tests.analysis import awkward as a
from tests.analysis import modules as m
from tests.analysis.modules import ids, numbers, padded

LEAK, PADDING, ONE_TOKEN = (
    "Examples leak into each other",
    "Padding changes the answer",
    "Backward half reads one token",
)
LATER, CARRIED, NEVER = "Sees later steps", "State is carried between calls", "State is not carried between steps"
UNSCALED, VANISHING, EXPLODING = "Unscaled inputs", "Vanishing gradient", "Exploding gradient"
NAN, ECHO = "NaN or infinity", "Repeats its last input"
NAMES = channel_names(m.WIDTH)


def masked():
    return numbers(), padded(numbers())[0].any(-1)


PLANTED = {  # the check, the module and input with or without the bug, and words of the evidence and remedy
    "no batch_first": (LEAK, lambda bug: (m.MissingBatchFirst(bug), numbers()), "nn.GRU(WIDTH, UNITS)"),
    "no batch_first, square": (LEAK, lambda bug: (m.MissingBatchFirst(bug), numbers(9, 9)), "batch_first=True"),
    "no batch_first, tagger": (LEAK, lambda bug: (m.MissingBatchFirst(bug, True), numbers()), "batch_first=True"),
    "view for transpose": (LEAK, lambda bug: (m.Reshaped(bug), ids()), "x.view("),
    "viewed states": (LEAK, lambda bug: (m.ViewedStates(bug), ids()), "h.view("),
    "softmax over the batch": (LEAK, lambda bug: (m.BatchSoftmax(bug), numbers()), "softmax(dim=0"),
    "last step of padding": (PADDING, lambda bug: (m.PaddedLast(bug), padded(ids())[0]), "out[:, -1]"),
    "last step unpacked": (PADDING, lambda bug: (m.Unpacked(bug), padded(ids())), "[:, -1]"),
    "mean over padding": (PADDING, lambda bug: (m.PaddedMean(bug), masked()), "out.mean(1)"),
    "backward over padding": (PADDING, lambda bug: (m.PaddedBackward(bug), padded(ids())), "steps of padding"),
    "both ways": (ONE_TOKEN, lambda bug: (m.BothWays(bug), ids()), "out[:, -1]"),
    "both ways, stacked": (ONE_TOKEN, lambda bug: (m.BothWays(bug, layer=nn.GRU, num_layers=2), numbers()), "layer 2"),
    "both ways, packed": (ONE_TOKEN, lambda bug: (m.BothWaysPacked(bug), padded(ids())), "last step"),
    "two layers": (ONE_TOKEN, lambda bug: (m.TwoLayers(bug), numbers()), "back"),
    "bidirectional tagger": (LATER, lambda bug: (m.Tagger(both=bug), ids()), "moves the answer at step"),
    "centred convolution": (LATER, lambda bug: (m.Convolved(bug), numbers()), "Conv1d"),
    "centred window": (LATER, lambda bug: (m.Centred(bug), numbers()), "x.mean(1"),
    "state attribute": (CARRIED, lambda bug: (m.Stateful(bug), numbers(steps=50)), "self.state = tuple"),
    "state buffer": (CARRIED, lambda bug: (m.Buffered(bug), numbers()), "self.memory.copy_"),
    "cell with no state": (NEVER, lambda bug: (m.Cells(bug), numbers()), "self.cell(x_t"),
    "pooled with no state": (NEVER, lambda bug: (m.Cells(bug, pooled=True), numbers()), "order"),
    "state never updated": (NEVER, lambda bug: (m.NeverUpdated(bug), numbers()), "order"),
    "upper layer forgets": (NEVER, lambda bug: (m.UpperForgets(bug), numbers()), "upper"),
    "unscaled LSTM": (UNSCALED, lambda bug: (m.Scaling(bug, m.Classifier()), m.pressures()), f"Cause: {NAMES[1]} ("),
    "unscaled RNN": (UNSCALED, lambda bug: (m.Scaling(bug, m.Tagger(layer=nn.RNN)), m.pressures()), NAMES[1]),
    "unscaled by hand": (UNSCALED, lambda bug: (m.Scaling(bug, m.Gated()), m.pressures()), NAMES[1]),
    "small gain": (VANISHING, lambda bug: (m.with_gain(0.3 if bug else 0.95), numbers(steps=50)), "of 50 steps"),
    "shut forget gate": (VANISHING, lambda bug: (m.with_forget_bias(-5 if bug else 2), numbers(steps=60)), "bias"),
    "detached state": (VANISHING, lambda bug: (m.Detached(bug), numbers()), "h.detach()"),
    "large gain": (EXPLODING, lambda bug: (m.with_gain(1.4 if bug else 0.9, "relu"), numbers(steps=40)), "grows"),
    "chaos": (EXPLODING, lambda bug: (m.chaotic(bug), numbers(steps=80)), "grows"),
    "gap": (NAN, lambda bug: (m.Classifier(), m.with_gap(bug)), f"step 9 of example 5, in {NAMES[2]}"),
    "root": (NAN, lambda bug: (m.Rooted(bug), numbers() - 2 * (torch.arange(14) == 6)[:, None]), "“keep”"),
    "overflow": (NAN, lambda bug: (m.with_gain(30 if bug else 0.9, "relu"), numbers(steps=40)), "“hidden”"),
    "echo at each step": (ECHO, lambda bug: (m.Residual(bug), m.waves()), NAMES[0]),
    "echo over a horizon": (ECHO, lambda bug: (m.LastResidual(bug, 5), m.walks()), NAMES[0]),
    "batch_first on steps": (LEAK, lambda bug: (a.StepsFirst(batch_first=bug), ids(14, 8)), "set False"),
    "answers for steps": (LEAK, lambda bug: (a.FinalState(batch_first=not bug), a.loader()), "batch_first=True"),
    "batch as one sequence": (LEAK, lambda bug: (a.EndToEnd(bug), numbers()), "reshape(1"),
    "state from row to row": (LEAK, lambda bug: (a.RowByRow(bug), numbers()), "Changing only example"),
    "padding in front": (PADDING, lambda bug: (a.FrontPadded(bug), a.front_padded()), "11 steps of padding"),
    "padding id inside": (PADDING, lambda bug: (a.OwnEnd(bug), a.with_unknown_word()), "steps of padding"),
    "padding, large answers": (PADDING, lambda bug: (a.OwnEnd(bug, 1000), padded(ids())), "steps of padding"),
    "later steps, one length": (LATER, lambda bug: (a.NormalisedWindow(bug), numbers()), "LayerNorm"),
    "state that fades": (CARRIED, lambda bug: (a.FixedLoop(bug), numbers(steps=45)), "self.state"),
    "unscaled argument": (UNSCALED, lambda bug: (a.Priced(), (numbers(width=2), a.prices(bug))), "argument price"),
    "pinned by explosion": (EXPLODING, lambda bug: (a.Squashed(1.4 if bug else 0.9), numbers(steps=50)), "pins"),
    "echo of a lazy model": (ECHO, lambda bug: (a.Lazy(bug), m.waves()), "0%"),
    "near echo": (ECHO, lambda bug: (a.Extrapolating(-0.3 if bug else 1), m.waves()), "no better"),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_bug_is_found_alone_and_its_repaired_twin_is_clean(name):
    check, make, words = PLANTED[name]
    faulty, repaired = (analysis.health(*make(bug), causal=check == LATER).query("flagged") for bug in (True, False))
    assert repaired["evidence"].tolist() == []
    assert faulty["check"].tolist() == [check]
    assert words in faulty["evidence"][0] + faulty["remedy"][0]


class StepsFirst(m.Base):
    def __init__(self):
        super().__init__(**{"batch_first": False})

    def forward(self, x, state=None):
        out, state = self.rnn(self.vectors(x), state)
        return self.head(out).view(-1, 2), state


class LoopsOverFirstAxis(m.NeverUpdated):
    def forward(self, x):
        return super().forward(x.transpose(0, 1)).transpose(0, 1)


class Episodes(m.Cells):
    def forward(self, x, done):
        h = torch.zeros(len(x), m.UNITS)
        for step in range(x.shape[1]):
            h = self.cell(x[:, step], h * ~done[:, step, None])
        return self.head(h)


class Noisy(m.Unpacked):
    def forward(self, x, lengths):
        return super().forward(x, lengths) + 0.1 * torch.randn(len(x), 2, device=x.device)


@pytest.mark.parametrize(
    ("module", "batch"),
    [
        (nn.LSTM(3, 12), numbers(20, 6)),
        (StepsFirst(), (ids(14, 8), (torch.zeros(1, 8, 12), torch.zeros(1, 8, 12)))),
        (LoopsOverFirstAxis(), numbers(14, 8)),
        (Episodes(False), (numbers(), torch.arange(14).expand(8, -1) == 6)),
        (Noisy(), padded(ids())),
        (m.Classifier(layer=nn.GRU, dropout=0.5, num_layers=2).train(), m.waves().expand(-1, -1, 3)),
        (m.Classifier(), numbers(1)),
        (m.Classifier(), torch.cat([ids() % 20 + 1, torch.tensor([[25, 25]] + [[1, 2], [2, 1]] * 3 + [[3, 4]])], 1)),
        (a.Hourly(), torch.cat([numbers(width=2), (ids() % 24)[..., None]], 2)),
        (m.Gated(), DataLoader(TensorDataset(numbers(20), torch.arange(20) % 2), 8, shuffle=True)),
    ],
)
def test_a_sound_module_is_not_flagged_and_is_left_as_it_was(module, batch):
    before, training, generator = copy.deepcopy(module.state_dict()), module.training, torch.get_rng_state()
    assert analysis.health(module, batch).query("flagged")["evidence"].tolist() == []
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training == training and torch.equal(torch.get_rng_state(), generator)
    assert all(weight.grad is None for weight in module.parameters())


def test_an_answer_that_equals_the_last_input_by_chance_is_no_echo():
    module, x = m.Classifier(outputs=1), numbers(1)
    for _ in range(5):
        x[0, -1, 0] = module(x).item()
    assert not analysis.health(module, x)["flagged"].any()


def test_saying_which_axis_holds_the_steps_settles_a_doubt():
    module, x = m.MissingBatchFirst(True, every_step=True), numbers()
    assert not analysis.health(module, x, batch_first=False)["flagged"].any()
    assert "Changing only example" in analysis.health(module, x, batch_first=True)["evidence"][0]
    with pytest.raises(seqviz.InputError, match="across the examples"):
        analysis.gradients(module, x, batch_first=True)


def test_causal_has_no_meaning_for_one_answer():
    with pytest.raises(seqviz.InputError, match="one answer"):
        analysis.health(m.Classifier(), numbers(), causal=True)


@pytest.mark.parametrize("name", bundled())
def test_no_bundled_model_has_one_of_these_bugs(name):
    model = seqviz.load(name)
    own = [source.name for source in analysis.corpora.own_corpora(model) if not source.downloads]
    passages = analysis.Passages.of(model, own[0] if own else list(model.card.samples), tokens=600)
    faults = analysis.health(model, passages).query("flagged")["check"]
    assert not set(faults) & {check for check, *_ in PLANTED.values()}
