"""The boards that a model is tried on. They are the same every time."""

import copy
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from diplo_gen.config.hparams import HParams
from diplo_gen.engine.features import model_inputs
from diplo_gen.engine.game import Game
from diplo_gen.engine.maps import FIRST_YEAR, load_map
from diplo_gen.protos.memory_spans import Memory

MOVEMENT, RETREATS, BUILDS, WAIVES = "movement", "retreats", "builds and removals", "waives"
POWERS_OUT, VALUES_ALONE = "powers that are out", "boards without orders"
KINDS = (MOVEMENT, RETREATS, BUILDS, WAIVES, POWERS_OUT, VALUES_ALONE)

_NB_PLAYED = 150  # phases of random play to choose from
_HOT = 1000.0  # Every open option is then drawn alike, a waive too.


class TrialBoard(NamedTuple):
    name: str
    kind: str
    game: Game
    temperatures: Sequence[float] = (1.0, 3.0)  # one for each set of orders
    seed: int = 0
    memory: Memory | None = None  # for a recurrent model


def make_boards(hparams: HParams) -> list[TrialBoard]:
    name, powers = hparams.map, load_map(hparams.map).powers
    played = _random_play(name)
    early = list(itertools.islice(played, _NB_PLAYED))
    moving = [game for game in early if game.get_current_phase().endswith("M")]
    retreating = (it for it in itertools.chain(early, played) if it.get_current_phase()[-1] == "R")
    inputs, last_year = model_inputs(moving), FIRST_YEAR + hparams.max_nb_years - 1
    hot = [1.0, *[_HOT] * 7]
    boards = [
        TrialBoard("a middle game", MOVEMENT, moving[len(moving) // 4]),
        TrialBoard("the opening", MOVEMENT, Game(name)),
        TrialBoard("a crowded board", MOVEMENT, moving[inputs["candidate_counts"].argmax()]),
        TrialBoard("a long convoy", MOVEMENT, moving[inputs["candidates"].max(axis=1).argmax()]),
        TrialBoard(
            "one unit each, in the last year", MOVEMENT, _opening(name, f"F{last_year}M", powers, 1)
        ),
        *(TrialBoard("a retreat", RETREATS, game) for game in itertools.islice(retreating, 2)),
        TrialBoard("a winter of builds", BUILDS, _opening(name, "W1902A", powers, 1), hot),
        TrialBoard("a winter of removals", BUILDS, _opening(name, "W1902A", powers, 4, 1), hot),
        TrialBoard("a winter without units", WAIVES, _opening(name, "W1902A", powers, 0), hot),
        TrialBoard("the opening, for its values", VALUES_ALONE, Game(name), ()),
    ]
    for left in (powers[1:], powers[:-1], powers[-2:]):
        out = ", ".join(power.title() for power in powers if power not in left)
        for season, phase, nb_units in (("spring", "S1905M", 4), ("winter", "W1905A", 1)):
            if out:
                game = _opening(name, phase, left, nb_units)
                boards.append(TrialBoard(f"a {season} without {out}", POWERS_OUT, game))
    return [board._replace(seed=seed) for seed, board in enumerate(boards)]


def small_board(hparams: HParams) -> TrialBoard:
    """Each power's set is one order, so few draws show its distribution."""
    game = _opening(hparams.map, "S1901M", load_map(hparams.map).powers, 1)
    return TrialBoard("one unit each", MOVEMENT, game, (1.0,))


def _opening(
    map_name: str, phase: str, powers: Sequence[str], nb_units: int, nb_centers: int = 4
) -> Game:
    """These powers have at most so many of their first units and centres."""
    game = Game(map_name)
    state = game.get_state()
    units = {power: state["units"][power][:nb_units] for power in powers}
    centers = {power: state["centers"][power][:nb_centers] for power in powers}
    game.set_state({"name": phase, "units": units, "centers": centers})
    return game


def _random_play(map_name: str) -> Iterator[Game]:
    """Each position of one game after another, without end."""
    draws = random.Random(0)
    while True:
        game = Game(map_name)
        while not game.is_game_done and int(game.get_current_phase()[1:5]) < FIRST_YEAR + 30:
            yield copy.copy(game)
            legal = game.get_all_possible_orders()
            for power, locs in game.get_orderable_locations().items():
                game.set_orders(power, [draws.choice(sorted(legal[loc])) for loc in sorted(locs)])
            game.process()
