"""A game as the viewer's page wants it."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from tornado import web

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.run_reader import RunReader, Summary
from diplo_gen.data.targets.values import given_values
from diplo_gen.engine.maps import load_map
from diplo_gen.protos.game_pb2 import FloatList, SavedGame
from diplo_gen.watch.analysis.options import Candidate, Option, options_of, search_candidates
from diplo_gen.watch.analysis.orders import probability_of, rulings_at
from diplo_gen.watch.analysis.played_weights import PlayedWeights
from diplo_gen.watch.drawing.board import draw_saved_phase

_NB_OPEN_GAMES = 4


class Viewer:
    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._load = functools.lru_cache(_NB_OPEN_GAMES)(reader.load)
        self._weights = PlayedWeights(reader.folder)

    def describe(self, game_id: str) -> dict[str, Any]:
        summary = self._find(game_id)
        game = self._load(summary)
        powers = load_map(summary.map).powers
        values = [*given_values(game), {}]  # The last phase's are only to bootstrap from.
        return {
            "id": game.id,
            "ending": summary.ending,
            "start_source": game.start_source,
            "powers": powers,
            "players": dict(zip(game.assigned_powers, game.players, strict=False)),
            "phases": [_describe_phase(game, ix, powers, own) for ix, own in enumerate(values)],
        }

    def draw(self, game_id: str, phase: int | str) -> str:
        return draw_saved_phase(self._load(self._find(game_id)), phase)

    def explain(self, game_id: str, phase_ix: int, power: str) -> dict[str, Any]:
        """The options of each of a power's orders, and its search's sets. The likeliest lead."""
        summary = self._find(game_id)
        game = self._load(summary)
        if phase_ix >= len(game.phases) or power not in load_map(summary.map).powers:
            raise InputError(f"this game has no phase {phase_ix} of {power!r:.40}")
        steps, basis = options_of(game, phase_ix, power, self._weights)
        search = game.phases[phase_ix].search
        return {
            "steps": list(map(_ranked, steps)),
            "basis": basis,
            "candidates": _ranked(search_candidates(game, phase_ix, power)),
            "search_value": _finite(search[power].value) if power in search else None,
        }

    def _find(self, game_id: str) -> Summary:
        if summary := self._reader.find(game_id):
            return summary
        raise web.HTTPError(
            404, "there is no game %s here; the disk budget may have dropped it", f"{game_id!r:.80}"
        )


def _describe_phase(
    game: SavedGame, phase_ix: int, powers: tuple[str, ...], values: dict[str, float]
) -> dict[str, Any]:
    phase = game.phases[phase_ix]
    centers = phase.state.centers
    orders = [
        {
            "power": ruling.power,
            "text": ruling.text,
            "outcome": ruling.outcome,
            "labels": ruling.labels or (),
            "probability": _finite(probability_of(phase, ruling)),
        }
        for ruling in rulings_at(game, phase_ix)
    ]
    return {
        "name": phase.name,
        "centers": [len(centers[power].value) if power in centers else 0 for power in powers],
        "values": [_finite(values.get(power)) for power in powers],
        "rewards": _at_phase(game.rewards, phase_ix, powers),
        "returns": _at_phase(game.returns, phase_ix, powers),
        "versions": dict(phase.model_versions),
        "orders": orders,
    }


def _at_phase(
    by_power: Mapping[str, FloatList], phase_ix: int, powers: tuple[str, ...]
) -> list[float | None]:
    lists = [by_power[power].value if power in by_power else () for power in powers]
    return [_finite(numbers[phase_ix]) if phase_ix < len(numbers) else None for numbers in lists]


def _ranked(entries: Iterable[Option | Candidate]) -> list[dict[str, Any]]:
    rows = [entry._asdict() | {"probability": _finite(entry.probability)} for entry in entries]
    return sorted(rows, key=lambda row: -(row["probability"] or 0))


def _finite(number: float | None) -> float | None:
    return round(number, 6) if number is not None and math.isfinite(number) else None
