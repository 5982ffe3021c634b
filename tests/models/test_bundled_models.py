"""The graphs that the package ships, run as a server runs them."""

import functools
import random

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from diplo_gen import Game, model_inputs, sampling_inputs
from diplo_gen.models.embedded_server.runtime import RuntimeSettings
from diplo_gen.models.embedded_server.saved_model import SavedModelLoader
from diplo_gen.models.model_folders import BUNDLED
from tests.games import POWERS

pytestmark = pytest.mark.slow


@functools.cache
def served(name):
    return SavedModelLoader(RuntimeSettings()).load(BUNDLED[name])


def ask(name, games, seed=0):
    """The last game's row. Its draws depend on `seed` alone."""
    if name == "model-1":
        signature, inputs = "serving_default", model_inputs(games)
    else:
        signature, inputs = "sample_orders", sampling_inputs(games, [1, 3], seed - len(games))
    names = list(served(name).signatures[signature].outputs)
    return {key: it[-1] for key, it in served(name).run(signature, inputs, names, np.inf).items()}


@functools.cache
def position(powers, nb_phases):
    """After random play from an opening in which the powers have centres to spare."""
    game, draws = Game(), random.Random(nb_phases)
    state = game.get_state()
    units = {power: state["units"][power][1:] for power in powers}
    centers = {power: state["centers"][power] for power in powers}
    game.set_state({"name": "W1901A", "units": units, "centers": centers})
    for _ in range(nb_phases):
        legal = game.get_all_possible_orders()
        for power, locs in game.get_orderable_locations().items():
            game.set_orders(power, [draws.choice(sorted(legal[loc])) for loc in locs])
        game.process()
    return game


positions = st.builds(
    position, st.frozensets(st.sampled_from(POWERS), min_size=2), st.sampled_from([0, 0, 1, 3, 9])
)


@pytest.mark.parametrize("name", BUNDLED)
@settings(max_examples=40)
@given(game=positions, others=st.lists(positions, min_size=1, max_size=4))
@example(game=position(("FRANCE", "ITALY"), 0), others=[Game()])
def test_an_answer_does_not_depend_on_the_rest_of_its_request(name, game, others):
    alone, behind = ask(name, [game]), ask(name, [*others, game])
    for key, own in alone.items():
        unpadded = behind[key][tuple(map(slice, own.shape))]
        np.testing.assert_allclose(unpadded, own, atol=1e-3, err_msg=key)


def test_each_says_what_its_values_mean_and_has_a_digest_of_its_own():
    answers = [ask(name, [Game()]) for name in BUNDLED]
    for answer, gamma in zip(answers, (0.96, 0.975, 0.975), strict=True):
        declared = [answer[key] for key in ("gamma", "reward_id", "penalty_per_phase")]
        assert declared == pytest.approx([gamma, 10, 0])
        assert answer["digest"].dtype == np.int64
    assert len({int(answer["digest"]) for answer in answers}) == len(answers)
