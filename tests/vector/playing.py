"""Starts, rewards and loops for the tests of VectorEnv."""

import numpy as np

from diplo_gen import Game, State
from tests.oracle import cast


class Edges:
    """Starts from which a power goes out or wins at once, beside the opening."""

    def __init__(self, hparams):
        pass

    def draw(self, random, version):
        state = random.choice([cast.CRUMBLING, cast.NEARLY_WON, None])
        return Game(State.FromString(state)) if state else Game()


class YearOfVersion:
    def __init__(self, hparams):
        pass

    def draw(self, random, version):
        game = Game()
        game.set_state(game.get_state() | {"name": f"S{1901 + version}M"})
        return game


class Counting:
    """It pays more each time that it is asked, and fails when told to."""

    fails = False

    def __init__(self):
        self.nb_calls = 0

    def get_reward(self, before, after, power, is_last, reason):
        self.nb_calls += 1
        return np.nan if self.fails else self.nb_calls


def play_at_random(env, nb_steps, seed=None):
    """The first inputs, and what each step returns."""
    first = env.reset(seed)
    return [first, *(env.step(env.random_choices()) for _ in range(nb_steps))]


def as_lists(found):
    """A deep copy that can be compared."""
    if isinstance(found, dict):
        return {name: as_lists(part) for name, part in found.items()}
    if isinstance(found, list | tuple):
        return [as_lists(part) for part in found]
    return found.tolist() if found.dtype == object else (found.shape, found.tobytes())


def rewards_by_game(steps):
    """By game number: the rewards of its phases, [phases, 7]."""
    by_game = {}
    for _, rewards, _, info in steps:
        for number, row in zip(info["game_number"].tolist(), rewards, strict=True):
            by_game.setdefault(number, []).append(row)
    return {number: np.array(rows) for number, rows in by_game.items()}
