"""Games among any number of players, each seat drawn from all of them, and their ratings."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.item import Item, score_of
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.prepared_run import PreparedRun, prepare_run
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.learning.arena.arena import match_hparams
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
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(RunFolder(out)) if out else None
        if folder and folder.index.totals.offset:
            raise InputError(f"{out} holds games already; choose another folder")
        run_id = folder.manifest.id if folder else "tournament"
        spec = RunSpec(run_id, hparams, roster=tuple(entrants.names))
        run = stack.enter_context(prepare_run(spec, "games", num_games))
        results = _Results(run, entrants, num_games, folder, on_game)
        asyncio.run(results.play())
    return results.figures(names) | {"games": num_games, "map": hparams.map, "seed": hparams.seed}


class _Results:
    """An aggregator."""

    def __init__(
        self,
        run: PreparedRun,
        entrants: Entrants,
        num_games: int,
        folder: RunFolder | None,
        on_game: Callable[[], object],
    ) -> None:
        self._run, self._entrants, self._folder, self._on_game = run, entrants, folder, on_game
        self._names, self._powers = run.spec.roster, load_map(run.spec.hparams.map).powers
        self._numbers = iter(range(num_games))
        self._players = np.zeros((num_games, len(self._powers)), np.int64)
        self._scores = np.zeros(self._players.shape)

    async def play(self) -> None:
        await Generator(self._run, self, request=self._request).run()

    def _request(self, number: int, version: int) -> GameRequest:
        """A game of one player alone would say nothing of the ratings."""
        random = game_random(self._run.setup.seed, number, "tournament")
        while len(set(drawn := random.choices(range(len(self._names)), k=len(self._powers)))) < 2:
            pass
        self._players[number] = drawn
        start = self._run.starts.request(self._run.setup.seed, number, 0, self._powers)
        return dataclasses.replace(start, players=tuple(self._names[it] for it in drawn))

    def next_game_number(self) -> int | None:
        return next(self._numbers, None)

    def delivered(self, game_number: int) -> tuple[bytes, ...]:
        return ()

    async def accept(self, item: Item) -> bool:
        self._entrants.note(item)
        if self._folder:
            self._folder.append(item)
        self._scores[item.game_number] = [score_of(power, item.centers) for power in self._powers]
        self._on_game()
        return True

    def figures(self, names: Sequence[str]) -> dict[str, Any]:
        elo, margins, offsets = fit_ratings(self._players, self._scores, len(self._names))
        ratings = {}
        for number, (name, player) in enumerate(zip(names, self._entrants.played(), strict=True)):
            seats = self._players == number
            ratings[name] = {
                "player": player,
                "elo": float(elo[number]),
                "low": float(elo[number] - margins[number]),
                "high": float(elo[number] + margins[number]),
                "score": float(self._scores[seats].mean()) if seats.any() else None,
                "games": int(seats.any(axis=1).sum()),
            }
        return {
            "ratings": ratings,
            "power_offsets": dict(zip(self._powers, offsets.tolist(), strict=True)),
        }
