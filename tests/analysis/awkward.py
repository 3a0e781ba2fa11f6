"""Modules whose axes, padding or state are hard to tell from outside. Without `bug`, each is sound."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from tests.analysis.modules import UNITS, WIDTH, Base, ids, numbers, padded


def loader():
    return DataLoader(TensorDataset(numbers(16), torch.arange(16) % 2), 8)


def front_padded():
    tokens, lengths = padded(ids())
    return tokens.flip(1), lengths


def with_unknown_word():
    tokens = padded(ids())[0]
    tokens[1, 2] = 0
    return tokens


def prices(unscaled):
    return numbers(width=1) * (900 if unscaled else 1)


class StepsFirst(Base):
    def forward(self, x):
        return self.head(self.rnn(self.vectors(x))[0][-1])


class FinalState(Base):
    def forward(self, x):
        return self.head(self.rnn(x)[1][0][-1])


class EndToEnd(Base):
    def forward(self, x):
        out, _ = self.rnn(x.reshape(1, -1, WIDTH) if self.bug else x)
        return self.head(out.reshape(len(x), -1, UNITS)[:, -1])


class RowByRow(Base):
    def forward(self, x):
        state, means = None, []
        for row in x:
            out, state = self.rnn(row, state if self.bug else None)
            means.append(out.mean(0))
        return self.head(torch.stack(means))


class FrontPadded(Base):
    def __init__(self, bug=False):
        super().__init__(bug)
        self.rnn = nn.GRUCell(WIDTH, UNITS)

    def forward(self, x, lengths):
        h = torch.zeros(len(x), UNITS, device=x.device)
        for step, vector in enumerate(self.vectors(x).unbind(1)):
            has_begun = (step >= x.shape[1] - lengths) | self.bug
            h = torch.where(has_begun[:, None], self.rnn(vector, h), h)
        return self.head(h)


class OwnEnd(Base):
    def __init__(self, bug, level=0):
        super().__init__(bug)
        self.level = level

    def forward(self, x, lengths=None):
        out, _ = self.rnn(self.vectors(x))
        last = (x != 0).cumsum(1).argmax(1)
        return self.level + self.head(out[:, -1] if self.bug else out[torch.arange(len(x)), last])


class NormalisedWindow(Base):
    def __init__(self, bug):
        super().__init__(outputs=1)
        self.norm = nn.LayerNorm([14, UNITS] if bug else UNITS)

    def forward(self, x):
        return self.head(self.norm(self.rnn(x)[0])).squeeze(-1)


class FixedLoop(Base):
    def __init__(self, bug):
        super().__init__(bug)
        self.rnn, self.state = nn.GRUCell(WIDTH, UNITS), None

    def forward(self, x):
        h = self.state if self.bug else None
        for step in range(45):
            h = self.rnn(x[:, step], h)
        self.state = h.detach()
        return self.head(h)


class Priced(Base):
    def forward(self, x, price):
        return self.head(self.rnn(torch.cat([x, price], 2))[0][:, -1])


class Hourly(Base):
    def forward(self, x):
        hour = self.embedding(x[..., 2].long())[..., :1]
        return self.head(self.rnn(torch.cat([x[..., :2], hour], 2))[0][:, -1])


class Squashed(Base):
    def __init__(self, gain):
        super().__init__(outputs=1, layer=nn.RNN, nonlinearity="relu")
        self.rnn.weight_hh_l0.data = gain * torch.eye(UNITS)

    def forward(self, x):
        return self.head(self.rnn(x)[0][:, -1]).sigmoid()


class Lazy(Base):
    def __init__(self, bug):
        super().__init__(bug, outputs=1, width=1)

    def forward(self, x):
        return x[:, -1] + (0 if self.bug else 10) * self.head(self.rnn(x)[0][:, -1])


class Extrapolating(Base):
    """Forecasts three steps, going on with a `share` of the last one."""

    def __init__(self, share):
        super().__init__(outputs=3, width=1)
        self.share = share

    def forward(self, x):
        trend = self.share * (x[:, -1] - x[:, -2]) * torch.arange(1, 4, device=x.device)
        return x[:, -1] + trend + 0.01 * self.head(self.rnn(x)[0][:, -1])


class Convolved(Base):
    """Takes (batch, channels, steps), with more channels than its recurrent layer has steps."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(20, WIDTH, 4, stride=4)

    def forward(self, x):
        return self.head(self.rnn(self.convolution(x).transpose(1, 2))[0][:, -1])


class Flattened(Base):
    def forward(self, x):
        return self.head(self.rnn(self.vectors(x))[0]).flatten(0, 1)
