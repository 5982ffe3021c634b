"""Plays one A against six B, through all the seats, on the generator's workers."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from diplo_gen.data.store.item import Item
from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.prepared_run import PreparedRun
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.learning.arena.contest import Contest, match_hparams
from diplo_gen.learning.arena.entrants import Entrants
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
    early: dict[int | None, GameResult] = {}

    def request(run: PreparedRun, game_number: int, version: int) -> GameRequest:
        """The games of a round have the same start and the same draws."""
        round_number, seat = divmod(game_number, len(powers))
        start = run.starts.request(run.setup.seed, round_number, 0, powers[seat])
        return dataclasses.replace(start, game_number=game_number, draw_number=round_number)

    def is_decided() -> bool:
        return bool(gate and len(match.games) % match.nb_seats == 0 and gate.is_decided(match))

    def score(item: Item) -> None:
        """Results join the match in order: quick wins must not count first."""
        power = powers[(item.game_number or 0) % len(powers)]
        counts = _core.count_orders(load_map(item.map_name).core, inflate(item.zlib), power)
        early[item.game_number] = GameResult(power, item.centers, OrderCounts(*counts))
        on_game()
        while len(match.games) in early and not is_decided():
            match.games.append(early.pop(len(match.games)))
        if is_decided():
            contest.stop()

    contest = Contest(entrants, num_games, score)
    contest.play(RunSpec("arena", hparams), "gate" if gate else "games", request, out)
    match.players, match.map_name = entrants.played(), hparams.map
    return match
