"""Positions of every kind, and requests about them, without TensorFlow."""

import copy
import functools
import random

import numpy as np
from hypothesis import strategies as st

from diplo_gen import Game, model_inputs, sampling_inputs
from diplo_gen.models.kernel.weights import read_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE
from tests.games import POWERS

# Armies on the shore and fleets beside them, on named coasts too, with centres to lose and to win.
CROWDED = {
    "ENGLAND": ["A YOR", "A LON", "F NTH", "F ENG", "F NWG", "A NWY"],
    "FRANCE": ["F MAO", "A BRE", "F SPA/NC", "A BEL", "F WES"],
    "RUSSIA": ["F STP/NC", "A SWE", "F BLA", "A RUM", "F SKA"],
    "TURKEY": ["F BUL/EC", "A CON", "F AEG", "F ION", "A GRE"],
}


@functools.cache
def position(start, powers, nb_phases):
    """After random play. In "winter" the powers have centres to spare, and the others are out."""
    game, draws = Game(map_name=start if "_" in start else "standard"), random.Random(nb_phases)
    state = game.get_state()
    if start == "winter":
        units = {power: state["units"][power][2:] for power in powers}
        centers = {power: state["centers"][power] for power in powers}
        game.set_state({"name": "W1901A", "units": units, "centers": centers})
    elif start == "crowded":
        game.set_state({"name": "F1930M", "units": CROWDED, "centers": state["centers"]})
    for _ in range(nb_phases):
        before, legal = copy.deepcopy(game), game.get_all_possible_orders()
        for power, locs in game.get_orderable_locations().items():
            orders = [sorted(legal[loc]) for loc in locs]
            # Moves, and supports of them, make retreats likely.
            lively = [[order for order in each if " - " in order] or each for each in orders]
            game.set_orders(power, list(map(draws.choice, lively)))
        game.process()
        if game.is_game_done:
            return before
    return game


STARTS = ("opening", "winter", "crowded", "standard_france_austria")
positions = st.builds(
    position,
    st.sampled_from(STARTS),
    st.frozensets(st.sampled_from(POWERS), min_size=2),
    st.integers(0, 12),
)


@functools.cache
def varied_games():
    powers = frozenset(("FRANCE", "ITALY", "RUSSIA"))
    games = [position(start, powers, count) for start in STARTS for count in range(0, 40, 3)]
    assert {game.get_current_phase()[-1] for game in games} == set("MRA")
    return games


def request_for(games, temperatures=(1, 0, 2.5), seed=0):
    """With the inputs of both signatures."""
    return model_inputs(games) | sampling_inputs(games, temperatures, seed)


def lesson_for(network, inputs):
    """The network's own draws, of whose steps two in three are scored."""
    choices = network.draw(inputs)[0]
    is_real = np.broadcast_to(inputs["step_sizes"][:, None] > 0, choices.shape)
    return inputs | {"choices": choices, "is_scored": is_real & (inputs["uniforms"] * 99 % 3 < 2)}


def slopes_for(network, lesson):
    random = np.random.default_rng(0)
    slopes = (random.normal(size=each.shape).astype(np.float32) for each in network.offer(lesson))
    return dict(zip(("logits", "values", "surprises"), slopes, strict=True))


@functools.cache
def bundled(name):
    return read_weights(BUNDLED[name] / KERNEL_FILE).weights


def widened(weights, times):
    """Weights for a network of so many times the width, whose numbers mean nothing."""
    width = weights.width
    grows = {width, 2 * width, 3 * width, 4 * width, 81 * width, 2 * width + 11}
    random, arrays = np.random.default_rng(times), {}
    for name, array in weights.arrays.items():
        shape = [
            size + (times - 1) * (size // width * width) * (size in grows) for size in array.shape
        ]
        if name.startswith("prospects"):  # Its 48 columns are three widths only by chance.
            shape[-1] = array.shape[-1]
        arrays[name] = random.normal(0, 0.1, shape).astype(np.float32)
    return weights._replace(width=times * width, arrays=arrays)
