"""Plays one A against six B, through all the seats, on the generator's workers."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.engine.maps import load_map
from diplo_gen.evaluation.gate import Gate
from diplo_gen.evaluation.match import GameResult, Match
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.job import Job, stage_job, with_seed
from diplo_gen.generator.pools import make_pool
from diplo_gen.selfplay.starts import Beginning
from diplo_gen.selfplay.table import Ticket
from diplo_gen.store.item import Item
from diplo_gen.store.run_folder import RunFolder

# Fewer than usual, so that results come in as they go and a gate can stop early.
_GAMES_PER_WORKER_AT_A_GATE = 70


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
    hparams = _match_hparams(a, b, given, is_stored=out is not None, has_gate=gate is not None)
    powers = (hparams.power,) if hparams.power else load_map(hparams.map).powers
    match = Match(len(load_map(hparams.map).powers), hparams.seed)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(RunFolder(out)) if out else None
        if folder and folder.index.totals.offset:
            raise InputError(f"{out} holds games already; choose another folder")
        pool = stack.enter_context(make_pool(hparams))
        stage = stack.enter_context(
            stage_job(Job(folder.manifest.id if folder else "arena", hparams))
        )
        if folder:
            folder.update_manifest(hparams=hparams.model_dump(), num_games=num_games)
        scorer = _Scorer(match, powers, num_games, folder, gate, on_game)
        stage = stage._replace(starts=_Rounds(stage.starts, powers))
        asyncio.run(scorer.play(lambda: Generator(stage, scorer, pool, num_games)))
    return match


def _match_hparams(
    a: str, b: str, given: Mapping[str, Any], is_stored: bool, has_gate: bool
) -> HParams:
    given = {hparam_key(key): value for key, value in given.items()}
    usual = {
        "record": "full" if is_stored else "compact",
        "games_per_worker": _GAMES_PER_WORKER_AT_A_GATE if has_gate else None,
    }
    # These are the match's own, whatever a file that was written for a run says.
    own = {"players": [a, b], "mode": "self-play", "update_phases": 0, "update_interval": 0}
    return with_seed(as_hparams(usual | given | own))


class _Rounds(Beginning):
    """The games of a round have the same start and the same draws."""

    def __init__(self, starts: Beginning, powers: Sequence[str]) -> None:
        self._starts, self._powers = starts, powers

    def ticket(
        self, seed: int, game_number: int, version: int, powers: str | Sequence[str] | None = None
    ) -> Ticket:
        round_number, seat = divmod(game_number, len(self._powers))
        ticket = self._starts.ticket(seed, round_number, 0, self._powers[seat])
        return dataclasses.replace(ticket, game_number=game_number, draw_number=round_number)


class _Scorer:
    """An aggregator. Results join the match in order: quick wins must not count first."""

    def __init__(
        self,
        match: Match,
        powers: Sequence[str],
        num_games: int,
        folder: RunFolder | None,
        gate: Gate | None,
        on_game: Callable[[], object],
    ) -> None:
        self._match, self._powers, self._folder = match, powers, folder
        self._gate, self._on_game = gate, on_game
        self._numbers = iter(range(num_games))
        self._early: dict[int | None, bytes] = {}
        self._is_decided = False

    async def play(self, make_generator: Callable[[], Generator]) -> None:
        self._generator = make_generator()
        await self._generator.run()

    def next_game_number(self) -> int | None:
        return next(self._numbers, None)

    def delivered(self, game_number: int) -> tuple[bytes, ...]:
        return ()

    async def accept(self, item: Item) -> bool:
        if self._folder:
            self._folder.append(item)
        self._early[item.game_number] = item.centers
        self._on_game()
        games = self._match.games
        while len(games) in self._early and not self._is_decided:
            power = self._powers[len(games) % len(self._powers)]
            games.append(GameResult(power, self._early.pop(len(games))))
            is_whole_round = len(games) % self._match.nb_seats == 0
            if self._gate and is_whole_round and self._gate.is_decided(self._match):
                self._is_decided = True
                self._generator.stop()
        return True
