"""Games among any number of players, each seat drawn from all of them, and their ratings."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.item import Item, score_of
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.prepared_run import PreparedRun
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.learning.arena.contest import Contest, match_hparams
from diplo_gen.learning.arena.entrants import Entrants
from diplo_gen.learning.arena.ratings import fit_ratings
from diplo_gen.play.players.seating import game_random
from diplo_gen.play.starts.requests import GameRequest

MOST_PLAYERS = 100


def play_tournament(
    names: Sequence[str],
    num_games: int,
    given: Mapping[str, Any],
    out: Path | None = None,
    on_game: Callable[[], object] = lambda: None,
) -> dict[str, Any]:
    """Returns the `ratings` by name, the `power_offsets`, the `games`, the `map` and the `seed`."""
    if not 2 <= len(names) <= MOST_PLAYERS or len(set(names)) < len(names):
        raise InputError(f"a tournament takes 2 to {MOST_PLAYERS} players, each named once")
    hparams = match_hparams(names, given, is_stored=out is not None)
    if hparams.power:
        raise InputError("a tournament draws every seat; leave out --power")
    entrants = Entrants(names, hparams)
    powers = load_map(hparams.map).powers
    players = np.zeros((num_games, len(powers)), np.int64)
    scores = np.zeros(players.shape)

    def request(run: PreparedRun, number: int, version: int) -> GameRequest:
        """A game of one player alone would say nothing of the ratings."""
        random = game_random(run.setup.seed, number, "tournament")
        while len(set(drawn := random.choices(range(len(names)), k=len(powers)))) < 2:
            pass
        players[number] = drawn
        start = run.starts.request(run.setup.seed, number, 0, powers)
        return dataclasses.replace(start, players=tuple(entrants.names[ix] for ix in drawn))

    def score(item: Item) -> None:
        scores[item.game_number] = [score_of(power, item.centers) for power in powers]
        on_game()

    spec = RunSpec("tournament", hparams, roster=tuple(entrants.names))
    Contest(entrants, num_games, score).play(spec, "games", request, out)

    elo, margins, offsets = fit_ratings(players, scores, len(names))
    ratings = {}
    for number, (name, player) in enumerate(zip(names, entrants.played(), strict=True)):
        seats = players == number
        ratings[name] = {
            "player": player,
            "elo": float(elo[number]),
            "low": float(elo[number] - margins[number]),
            "high": float(elo[number] + margins[number]),
            "score": float(scores[seats].mean()) if seats.any() else None,
            "games": int(seats.any(axis=1).sum()),
        }
    return {
        "ratings": ratings,
        "power_offsets": dict(zip(powers, offsets.tolist(), strict=True)),
        "games": num_games,
        "map": hparams.map,
        "seed": hparams.seed,
    }
