import numpy as np
import pytest

from diplo_gen import Game, InputError, model_inputs
from diplo_gen.engine import _core
from diplo_gen.engine.game import core_of
from diplo_gen.play.search.refining import vary
from tests.games import state_bytes
from tests.play.search.test_player import VOCABULARY, distribution, knows_nothing, search


def ids(*orders):
    return [VOCABULARY.index(order) for order in orders]


def test_a_move_is_swapped_with_its_support_and_other_fronts_each_on_their_own():
    own = ids("A BUR H", "A RUH H", "F MAO H", "A ROM H")
    donor = ids("A BUR - MUN", "A RUH S A BUR - MUN", "F MAO - SPA/NC", "A ROM H")
    assert vary(own, donor) == [[*donor[:2], *own[2:]], [*own[:2], *donor[2:]]]
    assert vary(own, own) == []


def test_a_unit_that_follows_another_to_a_coast_is_in_its_part():
    own, donor = ids("F SPA/NC H", "A GAS H"), ids("F SPA/NC - POR", "A GAS - SPA")
    assert vary(own, donor) == [donor]


def test_more_simulations_take_centres_on_more_fronts_than_any_drawn_set(fake):
    """Five units, far apart, are each beside empty centres. The policy prefers to hold."""

    def holds(inputs):
        is_hold = np.array([order.endswith(" H") for order in VOCABULARY])
        return knows_nothing(inputs) | {"logits": np.float32(is_hold[inputs["candidates"]])}

    fake.model = holds
    units = {"FRANCE": ["A GAS", "A FIN", "A TUS", "A ARM", "A WAL"]}
    start = state_bytes("F1901M", units, {"FRANCE": ["PAR"]})

    def gain(simulations, seed):
        settings = {"search_simulations": simulations, "search_candidates": 4, "seed": seed}
        saved = search(fake, start=start, reward="CustomIntUnitReward", **settings)
        assert len(distribution(saved.phases[0].search["FRANCE"])) <= 4
        return saved.rewards["FRANCE"].value[0]

    assert [gain(40, seed) for seed in range(3)] == [5] * 3
    assert max(gain(2, seed) for seed in range(3)) < 5


def test_a_set_with_an_order_of_another_power_is_refused():
    logits = np.zeros(model_inputs([Game()])["candidates"].shape[1], np.float32)
    branches = _core.Branches(core_of(Game()), logits, 2, 1.0, 0)
    with pytest.raises(InputError, match="not legal"):
        branches.replace_sets("FRANCE", [ids("A MUN H")])
