"""Every question, asked of a person's module."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.data import DataLoader, TensorDataset

import seqviz
from seqviz import analysis
from seqviz.analysis.subject import Answer
from seqviz.questions import Ambiguous
from tests.analysis import modules as m
from tests.analysis.modules import ids, numbers, padded


class Stepwise(m.Base):
    """Looks its tokens up one at a time, in another order of rows."""

    def forward(self, x):
        order, state = torch.arange(len(x)).flip(0), None
        for column in x[order].t().contiguous():
            out, state = self.rnn(self.embedding(column.long())[:, None], state)
        return self.head(out[:, 0])[order]


class ChannelsFirst(m.Classifier):
    def forward(self, x):
        return super().forward(x.transpose(1, 2))


class Several(m.Base):
    def forward(self, x):
        out, state = self.rnn(x)
        return {"logits": self.head(out[:, -1]), "attention": out.sum(-1).softmax(1), "state": state, "loss": out.sum()}


def captum():
    return pytest.importorskip("captum.attr", reason="needs Captum")


@pytest.mark.parametrize("module", [m.Classifier(), m.Gated(), m.Buffered(False), m.BatchSoftmax(False)])
def test_attribution_of_numbers_agrees_with_captum(module):
    x = numbers()

    def alone(rows):
        outputs = [module(torch.cat([x[:2], row[None], x[3:]])) for row in rows]
        return torch.stack([(each["logits"] if isinstance(each, dict) else each)[2] for each in outputs])

    theirs = captum().IntegratedGradients(alone).attribute(x[2:3], target=1, n_steps=12)[0].detach()
    blanked = captum().FeatureAblation(alone).attribute(x[2:3], target=1, feature_mask=torch.arange(3)[None, None])
    step, feature, both = (
        analysis.attribution(module, x, example=2, output=1, by=by) for by in ("step", "feature", "both")
    )
    close = {"atol": 0.005 * float(theirs.abs().max())}
    np.testing.assert_allclose(step["integrated"], theirs.sum(1), **close)
    np.testing.assert_allclose(feature["integrated"], theirs.sum(0), **close)
    np.testing.assert_allclose(both["integrated"], theirs.flatten(), **close)
    np.testing.assert_allclose(feature["left_out"], blanked[0, 0], atol=1e-6)


@pytest.mark.parametrize(("module", "arguments"), [(m.BothWays(False), (ids(),)), (m.Unpacked(), padded(ids()))])
def test_ids_are_attributed_at_their_embedding_as_captum_does(module, arguments):
    table = analysis.attribution(module, arguments, example=3, output=0)
    method = captum().LayerIntegratedGradients(module, module.embedding)  # id 0 has the zero vector
    theirs = method.attribute(arguments[0][3:4], 0, 0, tuple(each[3:4] for each in arguments[1:]) or None)[0].sum(1)
    np.testing.assert_allclose(table["integrated"], theirs[: len(table)], atol=0.005 * float(theirs.abs().max()))
    assert table["token"].tolist() == [str(index) for index in arguments[0][3].tolist() if index]


def test_the_same_weights_written_another_way_get_the_same_attribution():
    x = numbers()
    for one, other in [
        ((m.Classifier(), ids()), (Stepwise(), ids().int())),
        ((m.Classifier(), x), (ChannelsFirst(), x.transpose(1, 2))),
        ((m.Classifier(), x), (lambda x, inner=m.Classifier(): inner(x.transpose(0, 1)), x.transpose(0, 1).numpy())),  # noqa: B008
    ]:
        ours, theirs = (analysis.attribution(*pair, example=1)[["integrated", "left_out"]] for pair in (one, other))
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("module", [m.Gated(), m.Cells(False), m.BothWays(False, num_layers=2), m.Tagger(layer=nn.GRU)])
def test_gradients_match_finite_differences(module):
    x, module = numbers(2, 5).double(), module.double()
    trace, table = seqviz.trace(module, x, example=1), analysis.gradients(module, x, example=1, output=0)
    assert len(table) == 5 * sum(len(each.cell.states) for each in trace.passes)
    for row in table[table["step"] == 2][:3].itertuples():
        state = trace.signal(row.signal, row.layer, row.direction)[2]

        def output(value, row=row):
            edit = seqviz.Clamp(row.signal, value, None, [2], row.layer, row.direction)
            return float(seqviz.trace(module, x, example=1, edits=[edit]).output[1].reshape(-1, 2)[-1, 0])

        slopes = [(output(state + nudge) - output(state)) / 1e-6 for nudge in 1e-6 * np.eye(len(state))]
        assert row.gradient == pytest.approx(np.linalg.norm(slopes), rel=1e-3)

    nudges = 1e-6 * torch.eye(15).double().view(15, 5, 3)
    with torch.no_grad():
        slopes = (module(x[1] + nudges) - module(x[1:])).reshape(15, -1, 2)[:, -1, 0] / 1e-6
    influence = analysis.influence(module, x, example=1, output=0)
    np.testing.assert_allclose(influence["gradient"], slopes.view(5, 3).norm(dim=1), rtol=1e-3)


def test_it_asks_which_of_several_outputs_is_the_answer():
    module, x = Several(), numbers()
    with pytest.raises(Ambiguous, match=r"'logits', 'attention'\. Say which with select='logits'"):
        analysis.attribution(module, x)
    for select in ("logits", lambda returned: returned["logits"]):
        assert analysis.outputs(module, x, select=select)["value"].max() == pytest.approx(
            module(x)["logits"][0].max().item()
        )
    assert len(analysis.saturation(module, x)) == 3 * m.UNITS  # which needs no answer


class WithStatic(m.Base):
    def forward(self, static, series):
        start = static.repeat(1, 3)[None]
        return self.head(self.rnn(series[..., None].expand(-1, -1, 3), (start, start))[0][:, -1])


def test_the_sequence_is_the_argument_that_the_recurrence_runs_along():
    static, series = numbers(6, 4)[..., 0], numbers(6, 20)[..., 0]
    assert len(analysis.attribution(WithStatic(), (static, series))) == 20


def test_a_bare_layer_and_a_packed_batch():
    layer, (x, lengths) = nn.GRU(3, 4), padded(numbers())
    packed = pack_padded_sequence(x, lengths, batch_first=True)
    table, alone = analysis.influence(layer, packed, example=2), analysis.influence(layer, x[2, :9])
    np.testing.assert_allclose(table["gradient"], alone["gradient"], atol=1e-6)


def loader(*tensors):
    return DataLoader(TensorDataset(*tensors), batch_size=3)


def test_the_questions_about_a_corpus_agree_with_the_traces():
    module, (x, lengths) = m.Unpacked(), padded(ids())
    data = loader(x, torch.arange(8) % 2, lengths)
    traces = [seqviz.trace(module, (x, lengths), example=row) for row in range(8)]
    hit = analysis.contexts(module, 3, data, signal="cell").iloc[0]
    assert hit["value"] == pytest.approx(max(trace.signal("cell")[:, 3].max() for trace in traces), abs=1e-6)
    assert hit["value"] == pytest.approx(traces[hit["passage"]].signal("cell")[hit["step"], 3], abs=1e-6)
    twin = analysis.similar(module, traces[4], 2, 5, data).iloc[0]
    assert (twin["passage"], twin["step"]) == (4, 2)
    space = analysis.state_space(module, data)
    assert len(space.cloud) == lengths.sum() and len(space.path(traces[1])) == 12
    confusion, mistakes = analysis.errors(module, data, labels=["no", "yes"])
    wrong = (module(x, lengths).argmax(1) != torch.arange(8) % 2).nonzero()[:, 0]
    assert sorted(mistakes["passage"]) == wrong.tolist() and confusion.attrs["accuracy"] == 1 - len(wrong) / 8


def test_errors_of_a_tagger_a_single_logit_and_a_regression():
    x, tags, target = numbers(), ids() % 2, numbers()[:, 0, 0]
    tagger, single = m.Tagger(), m.Classifier(outputs=1)
    right = (tagger(x).argmax(-1) == tags).double().mean()
    assert analysis.errors(tagger, loader(x, tags)).confusion.attrs["accuracy"] == pytest.approx(float(right))
    right = ((single(x)[:, 0] > 0) == (target > 0)).double().mean()
    for module in (single, lambda x: single(x).sigmoid().squeeze(1)):
        assert analysis.errors(module, (x, (target > 0).float())).confusion.attrs["accuracy"] == float(right)
    error = (single(x)[:, 0] - target).abs().mean().item()
    assert analysis.errors(single, loader(x, target)).confusion.attrs["mean_error"] == pytest.approx(error)


def spelled(text):
    return [1 + ord(letter) % (m.WORDS - 1) for letter in text]


@pytest.mark.parametrize("module", [m.Classifier(), m.Reshaped(False)])
def test_text_goes_through_the_persons_own_encoder(module):
    texts = [f"{'a' * (n % 5)}({'b' * (n % 7)})c" for n in range(30)]
    live = analysis.LiveModule(module, texts, spelled, ["no", "yes"])
    trace, edit = live.trace("cab"), seqviz.Clamp("forget", 0.0, steps=[2])
    assert trace.tokens == ["c", "a", "b"] and live.samples[0] == texts[0]
    expected = [module(torch.tensor([spelled(text)]))[0, 1].item() for text in ("c", "ca", "cab")]
    np.testing.assert_allclose(trace.readout.curves["yes"], expected, atol=1e-6)
    changes = analysis.prediction_changes(trace, live.trace("cab", [edit]))
    assert (changes["before"] != changes["after"]).tolist() == [False, False, True]
    assert len(analysis.find_units(live, "bracket depth")) == 2 * m.UNITS
    assert analysis.silencing(live, "bracket depth", 0)["change"].min() > 0


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: analysis.attribution(m.Classifier(), "some text"), "encode="),
        (lambda: analysis.attribution(m.Classifier(), ids(), by="feature"), "no features"),
        (lambda: analysis.attribution(m.Classifier(), numbers(width=4)), "failed on this input"),
        (lambda: analysis.attribution(m.Classifier(), numbers(), example=8), "no example 8"),
        (lambda: analysis.attribution(m.Classifier(), numbers(), features=["a"]), "for 3 features"),
        (lambda: analysis.attribution(m.Classifier(), numbers(), selct=0), "Did you mean 'select'"),
        (lambda: analysis.attribution(torch.no_grad()(m.Gated().forward), numbers()), "no gradient"),
        (lambda: analysis.errors(m.Classifier(), numbers()), "no right answers"),
        (lambda: analysis.health(m.Classifier(), []), "nothing to read"),
        (lambda: analysis.health(m.Classifier()), "cannot be given NoneType"),
        (lambda: analysis.health("sentiment-lstm"), "Cannot analyse a str"),
    ],
)
def test_what_cannot_be_answered_says_why(ask, message):
    with pytest.raises(seqviz.InputError, match=message):
        ask()


class Restarting(m.Base):
    """Each row starts afresh where its own first feature is large."""

    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(m.WIDTH, m.UNITS)

    def forward(self, x):
        h = x.new_zeros(len(x), m.UNITS)
        for step in x.unbind(1):
            h = self.cell(step, h * (step[:, :1] < 100))
        return self.head(h)


@pytest.mark.parametrize("module", [m.Classifier(), m.Gated(), m.BatchSoftmax(True), Restarting()])
def test_gradients_of_several_examples_at_once_are_those_of_each_alone(module):
    x = numbers()
    x[2, 5, 0] = x[4, 9, 0] = 101
    subject = analysis.LiveModule(module, x)
    asked = [Answer(subject.read(example=row).batch, 13, row % 2) for row in (1, 2, 4)]
    together = list(subject.state_gradients(asked))
    for answer, layers in zip(asked, together, strict=True):
        [alone] = subject.state_gradients([answer])
        torch.testing.assert_close([each.values for each in layers], [each.values for each in alone])
    resets = [0, 5, 9] if isinstance(module, Restarting) else [0, 0, 0]
    assert [layers[0].last_reset for layers in together] == resets
