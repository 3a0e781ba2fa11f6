"""Modules as people write them. Each takes `bug`, and without it is the same model repaired."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

WORDS, WIDTH, UNITS = 30, 3, 12


def numbers(batch=8, steps=14, width=WIDTH):
    return torch.randn(batch, steps, width, generator=torch.Generator().manual_seed(1))


def ids(batch=8, steps=14):
    return torch.randint(1, WORDS, (batch, steps), generator=torch.Generator().manual_seed(1))


def padded(values, lengths=(14, 12, 9, 9, 7, 5, 4, 3)):
    lengths = torch.tensor(lengths)
    values[torch.arange(values.shape[1]) >= lengths[:, None]] = 0
    return values, lengths


def walks(batch=32, steps=20):
    return numbers(batch, steps, 1).cumsum(1) * 0.2


class Base(nn.Module):
    def __init__(self, bug=False, outputs=2, both=False, layer=nn.LSTM, width=WIDTH, **options):
        super().__init__()
        torch.manual_seed(0)
        self.bug = bug
        self.embedding = nn.Embedding(WORDS, width, padding_idx=0)
        self.rnn = layer(width, UNITS, **{"batch_first": True, "bidirectional": both} | options)
        self.head = nn.Linear(UNITS * (1 + both), outputs)

    def vectors(self, x):
        return x if x.is_floating_point() else self.embedding(x)


class Classifier(Base):
    def forward(self, x):
        return self.head(self.rnn(self.vectors(x))[0][:, -1])


class Tagger(Base):
    def forward(self, x):
        return self.head(self.rnn(self.vectors(x))[0])


class Gated(nn.Module):
    """A hand-written cell."""

    def __init__(self, bug=False):
        super().__init__()
        torch.manual_seed(0)
        self.bug, self.head = bug, nn.Linear(UNITS, 2)
        self.gate, self.content = nn.Linear(WIDTH + UNITS, UNITS), nn.Linear(WIDTH + UNITS, UNITS)

    def step(self, x, h):
        both = torch.cat([x, h], -1)
        keep = torch.sigmoid(self.gate(both))
        h = keep * h + (1 - keep) * torch.tanh(self.content(both))
        return h

    def forward(self, x):
        h = x.new_zeros(len(x), UNITS)
        for t in range(x.shape[1]):
            h = self.step(x[:, t], h)
        return self.head(h)


class MissingBatchFirst(nn.Module):
    def __init__(self, bug, every_step=False):
        super().__init__()
        torch.manual_seed(0)
        self.every_step, self.head = every_step, nn.Linear(UNITS, 2)
        if bug:
            self.gru = nn.GRU(WIDTH, UNITS)
        else:
            self.gru = nn.GRU(WIDTH, UNITS, batch_first=True)

    def forward(self, x):
        out, _ = self.gru(x)
        return self.head(out if self.every_step else out.mean(1))


class Reshaped(Base):
    def __init__(self, bug):
        super().__init__(bug, batch_first=False)

    def forward(self, x):
        x = self.vectors(x)
        x = x.view(x.shape[1], len(x), -1) if self.bug else x.transpose(0, 1)
        return self.head(self.rnn(x)[1][0][-1])


class ViewedStates(Base):
    def __init__(self, bug):
        super().__init__(bug, both=True, layer=nn.GRU)

    def forward(self, x):
        _, h = self.rnn(self.vectors(x))
        return self.head(h.view(len(x), -1) if self.bug else torch.cat([h[0], h[1]], -1))


class BatchSoftmax(Base):
    def forward(self, x):
        out, _ = self.rnn(x)
        weights = out.sum(-1, keepdim=True).softmax(dim=0 if self.bug else 1)
        return {"logits": self.head((weights * out).sum(1))}


class PaddedLast(Base):
    def forward(self, x):
        out, _ = self.rnn(self.embedding(x))
        return self.head(out[:, -1] if self.bug else out[torch.arange(len(x)), (x != 0).sum(1) - 1])


class Unpacked(Base):
    def forward(self, x, lengths):
        out, (h, _) = self.rnn(pack_padded_sequence(self.vectors(x), lengths, batch_first=True))
        return self.head(pad_packed_sequence(out, batch_first=True)[0][:, -1] if self.bug else h[-1])


class PaddedMean(Base):
    def forward(self, x, mask):
        out, _ = self.rnn(x)
        return self.head(out.mean(1) if self.bug else (out * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


class PaddedBackward(Base):
    def __init__(self, bug):
        super().__init__(bug, both=True)

    def forward(self, x, lengths):
        if self.bug:
            return self.head(self.rnn(self.embedding(x))[0])
        packed = pack_padded_sequence(self.embedding(x), lengths, batch_first=True, enforce_sorted=False)
        return self.head(pad_packed_sequence(self.rnn(packed)[0], batch_first=True)[0])


class BothWays(Base):
    def __init__(self, bug, **options):
        super().__init__(bug, both=True, **options)

    def forward(self, x):
        out, _ = self.rnn(self.vectors(x))
        return self.head(out[:, -1] if self.bug else torch.cat([out[:, -1, :UNITS], out[:, 0, UNITS:]], -1))


class BothWaysPacked(BothWays):
    def forward(self, x, lengths):
        out, (h, _) = self.rnn(pack_padded_sequence(self.vectors(x), lengths, batch_first=True))
        last = pad_packed_sequence(out, batch_first=True)[0][torch.arange(len(x)), lengths - 1]
        return self.head(last if self.bug else torch.cat([h[-2], h[-1]], -1))


class TwoLayers(Base):
    def __init__(self, bug):
        super().__init__(bug, layer=nn.GRU)
        self.back = nn.GRU(WIDTH, UNITS, batch_first=True)

    def forward(self, x):
        back = self.back(x.flip(1))[0].flip(1)
        return self.head(self.rnn(x)[0][:, -1] + back[:, -1 if self.bug else 0])


class Convolved(Base):
    def __init__(self, bug):
        super().__init__(bug)
        self.conv = nn.Conv1d(WIDTH, WIDTH, 3)

    def forward(self, x):
        x = nn.functional.pad(x.transpose(1, 2), (1, 1) if self.bug else (2, 0))
        return self.head(self.rnn(self.conv(x).transpose(1, 2))[0])


class Centred(Base):
    def forward(self, x):
        return self.head(self.rnn(x - (x.mean(1, keepdim=True) if self.bug else x[:, :1]))[0])


class Stateful(Base):
    state = None

    def forward(self, x):
        out, state = self.rnn(x, self.state)
        if self.bug:
            self.state = tuple(each.detach() for each in state)
        return self.head(out[:, -1])


class Buffered(Gated):
    def __init__(self, bug):
        super().__init__(bug)
        self.register_buffer("memory", torch.zeros(8, UNITS))

    def forward(self, x):
        h = self.memory.clone()
        for x_t in x.unbind(1):
            h = self.step(x_t, h)
        if self.bug:
            self.memory.copy_(h)
        return self.head(h)


class Cells(nn.Module):
    def __init__(self, bug, pooled=False):
        super().__init__()
        torch.manual_seed(0)
        self.bug, self.pooled, self.cell, self.head = bug, pooled, nn.GRUCell(WIDTH, UNITS), nn.Linear(UNITS, 2)

    def forward(self, x):
        h, seen = None, []
        for x_t in x.unbind(1):
            h = self.cell(x_t, None if self.bug else h)
            seen.append(h)
        return self.head(torch.stack(seen).mean(0) if self.pooled else h)


class NeverUpdated(Gated):
    def forward(self, x):
        h, outputs = x.new_zeros(len(x), UNITS), []
        for t in range(x.shape[1]):
            outputs.append(self.step(x[:, t], h))
            h = h if self.bug else outputs[-1]
        return self.head(torch.stack(outputs, 1))


class UpperForgets(Cells):
    def __init__(self, bug):
        super().__init__(bug)
        self.upper = nn.GRUCell(UNITS, UNITS)

    def forward(self, x):
        h = top = None
        for x_t in x.unbind(1):
            h = self.cell(x_t, h)
            top = self.upper(h, None if self.bug else top)
        return self.head(top)


class Scaling(nn.Module):
    def __init__(self, bug, inner):
        super().__init__()
        self.bug, self.inner = bug, inner

    def forward(self, x):
        return self.inner(x if self.bug else (x - x.new_tensor([0, 1000, 0])) / x.new_tensor([1, 30, 1]))


def pressures():
    return numbers() * torch.tensor([1, 30, 1]) + torch.tensor([0, 1000, 0])


def with_gain(gain, nonlinearity="tanh"):
    module = Classifier(layer=nn.RNN, nonlinearity=nonlinearity)
    with torch.no_grad():
        module.rnn.weight_hh_l0.copy_(gain * torch.eye(UNITS))
        module.rnn.weight_ih_l0.mul_(0.1)
        module.rnn.bias_ih_l0.fill_(0.1 * (nonlinearity == "relu"))
        module.rnn.bias_hh_l0.zero_()
    return module


def with_forget_bias(bias):
    module = Classifier()
    with torch.no_grad():
        module.rnn.bias_ih_l0[UNITS : 2 * UNITS] = bias
    return module


def chaotic(bug):
    module = Classifier(layer=nn.RNN)
    nn.init.orthogonal_(module.rnn.weight_hh_l0, 3.5 if bug else 1.0)
    return module


class Detached(Gated):
    def step(self, x, h):
        return super().step(x, h.detach() if self.bug else h)


class Rooted(Gated):
    def step(self, x, h):
        size = torch.sqrt(x[:, :1] + 2.5 if self.bug else x[:, :1].abs())
        keep = torch.sigmoid(self.gate(torch.cat([x * size, h], -1)))
        h = keep * h + (1 - keep) * torch.tanh(self.content(torch.cat([x, h], -1)))
        return h


def with_gap(bug):
    x = numbers()
    x[5, 9, 2] = torch.nan if bug else 0
    return x


class Residual(Base):
    """Forecasts the last value plus a change, which in the faulty one is next to nothing."""

    def __init__(self, bug, outputs=1):
        super().__init__(bug, outputs, width=1)

    def forward(self, x):
        change = 0.01 * self.head(self.rnn(x)[0])
        return x + change + (0 if self.bug else x.diff(dim=1, prepend=x[:, :1]))


class LastResidual(Residual):
    def forward(self, x):
        return super().forward(x)[:, -1]


def waves():
    return torch.sin(torch.arange(20) / 3 + 6 * numbers(32, 1, 1)[..., 0])[..., None]
