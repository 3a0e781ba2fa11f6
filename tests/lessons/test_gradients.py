import numpy as np
import pytest
import torch

from seqviz.lessons import backprop, scaling

SEEDS = range(5)


def test_the_worked_example_agrees_with_pytorchs_autograd():
    cell = torch.nn.RNNCell(1, 2, bias=False, dtype=torch.float64)
    cell.load_state_dict({"weight_ih": torch.tensor(backprop.W[:, None]), "weight_hh": torch.tensor(backprop.U)})
    states = [torch.zeros(2, dtype=torch.float64)]
    for x in torch.tensor(backprop.INPUTS[:, None]):
        states.append(cell(x, states[-1]))
    loss = (torch.tensor(backprop.V) @ states[-1] - backprop.TARGET) ** 2 / 2
    of_u, *of_states = torch.autograd.grad(loss, [cell.weight_hh, *states[1:]])

    worked = backprop.work()
    assert worked.loss == pytest.approx(loss.item())
    np.testing.assert_allclose(worked.states, torch.stack(states).detach())
    np.testing.assert_allclose(worked.arriving, torch.stack(of_states))
    np.testing.assert_allclose(worked.gradient, of_u)


def test_the_first_step_has_no_share_and_the_update_lowers_the_loss():
    worked = backprop.work()
    assert not worked.shares[0].any()
    assert backprop.work(backprop.updated(worked)).loss < worked.loss


def test_gradient_sizes_agree_with_a_product_of_jacobians():
    w, x = scaling.network(1.7)
    u, state, slopes = w["weight_hh"].numpy(), np.zeros(scaling.UNITS), []
    for row in x[0].numpy():
        state = np.tanh(row + u @ state)
        slopes.append(1 - state**2)
    message, lengths = np.full(scaling.UNITS, scaling.UNITS**-0.5), []
    for slope in slopes[::-1]:
        lengths.append(np.linalg.norm(message))
        message = u.T @ (slope * message)
    np.testing.assert_allclose(scaling.gradient_sizes(1.7)["measured"], lengths, rtol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_gradient_vanishes_survives_and_explodes_but_never_beats_u_alone(seed):
    tables = [scaling.gradient_sizes(stretch, seed) for stretch in (0.8, 1.2, 3.0)]
    small, whole, large = (table["measured"].iloc[-1] for table in tables)
    assert small < 1e-3 < 0.1 < whole < 10 < 100 < large
    assert all((table["measured"] <= table["linear"] * (1 + 1e-9)).all() for table in tables)
