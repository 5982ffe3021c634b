"""Plays one A against six B, through all the seats, on the generator's workers."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.config.idle import refuse_idle
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.prepared_run import PreparedRun, prepare_run
from diplo_gen.generator.run_spec import RunSpec, with_seed
from diplo_gen.learning.arena.entrants import Entrants, trained_map
from diplo_gen.learning.arena.match import GameResult, Gate, Match, OrderCounts
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.protos.codecs import inflate


def play_match(
    a: str,
    b: str,
    num_games: int,
    given: Mapping[str, Any],
    out: Path | None = None,
    gate: Gate | None = None,
    on_game: Callable[[], object] = lambda: None,
) -> Match:
    """With a gate, the match ends as soon as its verdict is clear."""
    hparams = match_hparams([a, b], given, is_stored=out is not None)
    entrants = Entrants([a, b], hparams)
    hparams = hparams.replace(players=entrants.names)
    powers = (hparams.power,) if hparams.power else load_map(hparams.map).powers
    match = Match(len(load_map(hparams.map).powers), hparams.seed)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(RunFolder(out)) if out else None
        if folder and folder.index.totals.offset:
            raise InputError(f"{out} holds games already; choose another folder")
        spec = RunSpec(folder.manifest.id if folder else "arena", hparams)
        run = stack.enter_context(prepare_run(spec, "gate" if gate else "games", num_games))
        if folder:
            folder.update_manifest(hparams=hparams.model_dump(), num_games=num_games)
        asyncio.run(
            _MatchAggregator(match, entrants, powers, num_games, folder, gate, on_game).play(run)
        )
    match.players, match.map_name = entrants.played(), hparams.map
    return match


def match_hparams(names: Sequence[str], given: Mapping[str, Any], is_stored: bool) -> HParams:
    given = {hparam_key(key): value for key, value in given.items()}
    usual = {"record": "full" if is_stored else "compact"}
    if not given.get("map"):
        given["map"] = trained_map(names)
    # These are the match's own, whatever a file that was written for a run says.
    own = {"players": "hold", "mode": "self-play", "update_phases": 0, "update_interval": 0}
    hparams = as_hparams(usual | given | own)
    refuse_idle(hparams, given | own)
    return with_seed(hparams)


class _MatchAggregator:
    """An aggregator. Results join the match in order: quick wins must not count first."""

    def __init__(
        self,
        match: Match,
        entrants: Entrants,
        powers: Sequence[str],
        num_games: int,
        folder: RunFolder | None,
        gate: Gate | None,
        on_game: Callable[[], object],
    ) -> None:
        self._match, self._powers, self._folder = match, powers, folder
        self._entrants, self._gate, self._on_game = entrants, gate, on_game
        self._numbers = iter(range(num_games))
        self._early: dict[int | None, GameResult] = {}
        self._is_decided = False

    async def play(self, run: PreparedRun) -> None:
        def request(game_number: int, version: int) -> GameRequest:
            """The games of a round have the same start and the same draws."""
            round_number, seat = divmod(game_number, len(self._powers))
            start = run.starts.request(run.setup.seed, round_number, 0, self._powers[seat])
            return dataclasses.replace(start, game_number=game_number, draw_number=round_number)

        self._generator = Generator(run, self, request=request)
        await self._generator.run()

    def next_game_number(self) -> int | None:
        return next(self._numbers, None)

    def delivered(self, game_number: int) -> tuple[bytes, ...]:
        return ()

    async def accept(self, item: Item) -> bool:
        self._entrants.note(item)
        if self._folder:
            self._folder.append(item)
        power = self._powers[(item.game_number or 0) % len(self._powers)]
        counts = _core.count_orders(load_map(item.map_name).core, inflate(item.zlib), power)
        self._early[item.game_number] = GameResult(power, item.centers, OrderCounts(*counts))
        self._on_game()
        games = self._match.games
        while len(games) in self._early and not self._is_decided:
            games.append(self._early.pop(len(games)))
            is_whole_round = len(games) % self._match.nb_seats == 0
            if self._gate and is_whole_round and self._gate.is_decided(self._match):
                self._is_decided = True
                self._generator.stop()
        return True
