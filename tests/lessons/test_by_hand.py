import math
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqviz import InputError
from seqviz.lessons import by_hand
from seqviz.lessons.by_hand import EXAMPLES, PUZZLES, HandSet
from seqviz.player.worksheet import worksheet

bits = st.lists(st.integers(0, 1), min_size=1, max_size=30)
SOLUTIONS = {
    "Say if there was any 1": HandSet(cell="rnn", rows=[[10, 10, 0]]),
    "Repeat the bit before the last": HandSet(cell="rnn", rows=[[0, 0, 10, 0], [10, 0, 0, 0]]),
    "Say if there are more ones than zeros": HandSet(
        cell="lstm", rows=[[0, 0, 10], [0, 0, 10], [20, 0, -10], [0, 0, 10]]
    ),
    "Remember the first bit": HandSet(
        cell="gru", rows=[[0] * 4, [0] * 4, [0, 0, 20, -10], [0, 0, 0, -10], [10, 0, 0, 0], [0, 0, 0, 10]]
    ),
}


def signal(example, numbers, name="hidden"):
    return EXAMPLES[example].weights.model().trace(np.array(numbers, float)).signal(name)[:, 0]


@given(st.lists(st.sampled_from([-1, 0, 0, 1]), min_size=1, max_size=30))
def test_the_latch_holds_the_last_input_that_was_not_zero(numbers):
    latest = [0, *filter(None, numbers)][-1]
    assert signal("A latch", numbers)[-1] == pytest.approx(latest, abs=0.005)


@given(bits)
def test_the_counter_counts_and_parity_is_parity(numbers):
    np.testing.assert_allclose(signal("A counter", numbers, "cell"), np.cumsum(numbers), atol=0.03)
    np.testing.assert_array_equal(signal("Parity", numbers) > 0.99, np.cumsum(numbers) % 2 == 1)


@pytest.mark.parametrize("name", PUZZLES)
def test_a_puzzle_has_a_solution_of_its_size_and_no_other_puzzles_will_do(name):
    puzzle, solution = PUZZLES[name], SOLUTIONS[name]
    assert (solution.cell, solution.units) == (puzzle.start.cell, puzzle.start.units)
    assert by_hand.mistakes(solution, puzzle) == []
    for other in (puzzle.start, *(each for each in SOLUTIONS.values() if each != solution)):
        assert by_hand.mistakes(other, puzzle)


def test_the_input_on_screen_is_never_a_trial():
    puzzle = PUZZLES["Say if there was any 1"]
    assert [1, 1] in by_hand.mistakes(puzzle.start, puzzle)
    assert [1, 1] not in by_hand.mistakes(puzzle.start, puzzle, seen=[1.0, 1.0])


def test_the_table_is_pytorchs_lstm():
    weights, _ = by_hand.exercise("lstm", 2, seed=3)
    table, twin = weights.table(), torch.nn.LSTM(1, 2).requires_grad_(False)
    rows = torch.tensor(
        table.loc[[f"{g}, unit {u}" for g in ("input", "forget", "candidate", "output") for u in (0, 1)]].to_numpy()
    )
    tensors = rows[:, :1], rows[:, 1:3], rows[:, 3], torch.zeros(8)
    twin.load_state_dict(dict(zip(twin.state_dict(), tensors, strict=True)))
    x = torch.tensor([[1.0], [-2.0], [0.5]])
    np.testing.assert_allclose(weights.model().trace(x).signal("hidden"), twin(x)[0], atol=1e-6)


def test_more_units_keep_the_weights_that_were_set():
    weights = SOLUTIONS["Remember the first bit"]
    assert weights.resized(3).resized(2) == weights
    assert by_hand.mistakes(weights.resized(3), PUZZLES["Remember the first bit"]) == []


@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2, 3], [1, 2, 3]], [[1e9, 0, 0]], [[0] * 6] * 4, [], "x"])
def test_weights_from_a_link_are_checked(rows):
    with pytest.raises(InputError):
        HandSet(cell="rnn", rows=rows)


@given(st.sampled_from(["rnn", "gru", "lstm"]), st.integers(1, 3), st.integers(1, 9999))
def test_an_answer_key_checks_on_a_calculator_and_the_worksheet_gives_none_of_it_away(cell, units, seed):
    def rows(page):
        return re.findall(r'"working">([^<]*)</td><td class="result">([^<]*)<', page)

    key, sheet = worksheet(cell, units, seed, key=True), worksheet(cell, units, seed)
    assert (
        rows(sheet) == [("", "")] * len(rows(key))
        and len(rows(key)) == 3 * units * {"rnn": 1, "gru": 4, "lstm": 6}[cell]
    )
    assert re.search("<h2>Weights.*?</table>", key, re.S)[0] in sheet
    for working, result in rows(key):
        assert not re.search(r"\.\d{3}", working + " " + result)
        typed = working.replace("×", "*").replace("−", "-").replace("σ", "sigmoid")
        value = eval(typed, {"tanh": math.tanh, "sigmoid": lambda a: 1 / (1 + math.exp(-a))})
        assert round(value, 2) == float(result.replace("−", "-"))


def test_each_number_gives_its_own_sheet():
    assert (
        worksheet("gru", 1, 7) == worksheet("gru", 1, 7) != worksheet("gru", 1, 8).replace("Worksheet 8", "Worksheet 7")
    )
