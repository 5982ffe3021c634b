"""A game as the viewer's page wants it."""

import functools
import math
from typing import Any

from tornado import web

from diplo_gen.data.store.run_reader import RunReader, Summary
from diplo_gen.data.targets.values import given_values
from diplo_gen.engine.maps import load_map
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.watch.analysis.orders import probability_of, rulings_at
from diplo_gen.watch.drawing.board import draw_saved_phase

_NB_OPEN_GAMES = 4


class Viewer:
    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._load = functools.lru_cache(_NB_OPEN_GAMES)(reader.load)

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
        "versions": dict(phase.model_versions),
        "orders": orders,
    }


def _finite(number: float | None) -> float | None:
    return round(number, 6) if number is not None and math.isfinite(number) else None
