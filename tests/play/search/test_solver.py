"""The search on small games whose equilibria are known."""

from random import Random

import numpy as np
import pytest

from diplo_gen.play.search.tree import Node, simulate
from tests.games import run


class Matrix(Node):
    """`cells` has an axis for each player, and holds a reward for each, or a further game."""

    def __init__(self, cells, nb_players=2, prior=None):
        super().__init__([0] * nb_players, [0] * nb_players, is_open=True)
        self.cells, self.prior, self.children = cells, prior, {}

    def open(self):
        sizes, cells = [], self.cells
        for _ in self.values:
            sizes, cells = [*sizes, len(cells)], cells[0]
        return self.prior or [[1] * size for size in sizes]

    async def reach(self, actions):
        return [self._child(tuple(action)) for action in actions]

    def _child(self, action):
        if action not in self.children:
            cell = self.cells
            for own in action:
                cell = cell[own]
            self.children[action] = cell if isinstance(cell, Matrix) else ending(cell)
        return self.children[action]


def ending(rewards):
    node = Matrix([], len(rewards))
    node.rewards, node.is_open = rewards, False
    return node


def zero_sum(rows):
    return [[cell if isinstance(cell, Matrix) else (cell, -cell) for cell in row] for row in rows]


def solve(root, searchers=(0,), gamma=1, simulations=12_000, kl=0):
    async def search():
        random = Random(0)
        for _ in range(simulations):
            await simulate(root, searchers, gamma, random, kl)

    run(search())
    return [matcher.average_strategy() for matcher in root.matchers]


@pytest.mark.parametrize("searchers", [(0,), (0, 1)])
@pytest.mark.parametrize(
    ("rows", "row_strategy", "column_strategy", "value"),
    [
        ([[0, -1, 2], [1, 0, -1], [-2, 1, 0]], [1 / 4, 1 / 2, 1 / 4], [1 / 4, 1 / 2, 1 / 4], 0),
        ([[3, -1], [-2, 1]], [3 / 7, 4 / 7], [2 / 7, 5 / 7], 1 / 7),
        ([[4, 2, 5], [1, 0, 9]], [1, 0], [0, 1, 0], 2),
    ],
    ids=["uneven rock-paper-scissors", "uneven pennies", "saddle point"],
)
def test_zero_sum_games_reach_their_equilibria(
    rows, row_strategy, column_strategy, value, searchers
):
    root = Matrix(zero_sum(rows))
    found = solve(root, searchers)
    assert found[0] == pytest.approx(row_strategy, abs=0.04)
    assert found[1] == pytest.approx(column_strategy, abs=0.04)
    assert root.values == pytest.approx([value, -value], abs=0.06)


def test_a_player_does_not_see_the_other_move_nor_go_on_trusting_a_prior():
    root = Matrix(zero_sum([[1, -1], [-1, 1]]), prior=[[99, 1], [99, 1]])
    assert np.array(solve(root)) == pytest.approx(0.5, abs=0.04)
    assert root.values == pytest.approx([0, 0], abs=0.06)


def test_all_three_prisoners_defect():
    def rewards(*defects):
        return [own + 2 * (2 - sum(defects) + own) for own in defects]

    cells = [[[rewards(a, b, c) for c in (0, 1)] for b in (0, 1)] for a in (0, 1)]
    assert solve(Matrix(cells, 3), simulations=10) == [[0, 1]] * 3


def test_a_game_inside_a_cell_counts_at_its_discounted_value():
    inner = Matrix(zero_sum([[10, 2], [2, 10]]))  # Worth 6, and so 3 from the root.
    found = solve(Matrix(zero_sum([[inner, -1], [-2, 1]])), gamma=0.5)
    assert inner.values[0] == pytest.approx(6, abs=0.2)
    assert found[0] == pytest.approx([3 / 7, 4 / 7], abs=0.04)
    assert found[1] == pytest.approx([2 / 7, 5 / 7], abs=0.04)


def test_with_a_price_on_leaving_the_prior_the_odds_show_how_much_better_an_action_is():
    root = Matrix(zero_sum([[0.0], [0.2], [-500.0]]), prior=[[6, 2, 2], [1]])
    usual, better, ruinous = solve(root, simulations=3, kl=0.1)[0]
    assert better / usual == pytest.approx(2 / 6 * np.exp(0.2 / 0.1))
    assert 0 < np.float32(ruinous) < 1e-30


@pytest.mark.parametrize(("kl", "first_row"), [(0.02, 3 / 7), (1000, 0.9)])
def test_a_low_price_gives_the_equilibrium_and_a_high_one_the_prior(kl, first_row):
    root = Matrix(zero_sum([[0.3, -0.1], [-0.2, 0.1]]), prior=[[9, 1], [9, 1]])
    assert solve(root, (0, 1), kl=kl)[0][0] == pytest.approx(first_row, abs=0.15)
