"""The game's own health: results from the index, and the quality of orders from a sample."""

import contextlib
import random
import statistics
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import POWERS
from diplo_gen.data.store.run_reader import RunReader, Summary
from diplo_gen.engine.maps import load_map, recorded_map
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.watch.analysis.orders import rulings_of
from diplo_gen.watch.analysis.results import (
    count_endings,
    count_lengths,
    results_by_player,
    results_by_power,
    results_by_start,
)

SAMPLE_SIZE = 200


class Effort(NamedTuple):
    nb_games: int  # the latest so many are looked at
    cpu_share: float  # of one core, in the long run
    burst_seconds: float  # of CPU time at once, after a rest


BESIDE_A_GENERATOR = Effort(1000, 0.005, 0.3)
ON_ITS_OWN = Effort(100_000, 0.1, 1.5)


class Tally(NamedTuple):
    nb_orders: int
    nb_void: int
    nb_supports: int
    nb_working_supports: int
    openings: dict[str, str]  # by power; none if the game began later


def tally_orders(game: SavedGame) -> Tally:
    rulings = [
        ruling
        for phase in game.phases[:-1]
        for ruling in rulings_of(phase, game.map)
        if ruling.labels is not None
    ]
    supports = [ruling.outcome for ruling in rulings if ruling.order.kind == "support"]
    first = game.phases[0]
    opening = load_map(recorded_map(game.map)).powers if first.name == "S1901M" else ()
    return Tally(
        len(rulings),
        sum("void" in (ruling.labels or ()) for ruling in rulings),
        len(supports),
        supports.count("success"),
        {power: ", ".join(sorted(first.orders[power].value)) or "no orders" for power in opening},
    )


class Health:
    """It works only when asked, and no harder than its effort allows. For one thread at a time."""

    def __init__(self, reader: RunReader, effort: Effort) -> None:
        self._reader, self._effort = reader, effort
        self._games: deque[Summary] = deque(maxlen=effort.nb_games)
        self._unsampled: deque[Summary] = deque(maxlen=SAMPLE_SIZE)
        self._tallies: deque[Tally] = deque(maxlen=SAMPLE_SIZE)
        self._results: dict[str, Any] = {"games": 0}
        self._orders = _pool([])
        self._credit, self._credited_at = effort.burst_seconds, time.monotonic()

    def figures(self) -> dict[str, Any]:
        now = time.monotonic()
        earned = (now - self._credited_at) * self._effort.cpu_share
        self._credit = min(self._effort.burst_seconds, self._credit + earned)
        self._credited_at = now
        if self._credit > 0:
            deadline = time.thread_time() + self._credit
            with contextlib.suppress(InputError):  # A server's other figures are still wanted.
                self._note_new_games()
            self._sample_until(deadline)
            self._credit = deadline - time.thread_time()
        return self._results | self._orders

    def _note_new_games(self) -> None:
        games = self._games
        if new := self._reader.latest(self._effort.nb_games, games[-1].rank if games else 0):
            games.extend(new)
            self._unsampled.extend(random.sample(new, min(len(new), SAMPLE_SIZE)))
            self._results = {
                "games": len(games),
                "endings": count_endings(games),
                "mean_phases": statistics.fmean(game.nb_phases for game in games),
                "lengths": count_lengths(games),
                "powers": results_by_power(games),
                "starts": results_by_start(games),
                "players": results_by_player(games),
            }

    def _sample_until(self, deadline: float) -> None:
        """One game at least, or a busy run's results would use up all the credit."""
        if not self._unsampled:
            return
        while self._unsampled:
            with contextlib.suppress(InputError):  # The disk budget may have dropped it.
                self._tallies.append(tally_orders(self._reader.load(self._unsampled.pop())))
            if time.thread_time() >= deadline:
                break
        self._orders = _pool(self._tallies)


def _pool(tallies: Sequence[Tally]) -> dict[str, Any]:
    def share(part: str, whole: str) -> float | None:
        count, total = (sum(getattr(tally, name) for tally in tallies) for name in (part, whole))
        return count / total if total else None

    by_power = {
        power: Counter(tally.openings[power] for tally in tallies if power in tally.openings)
        for power in POWERS
    }
    openings = {power: _describe(own) for power, own in by_power.items() if own.total() > 1}
    varieties = [own["variety"] for own in openings.values()]
    return {
        "sampled_games": len(tallies),
        "support_share": share("nb_supports", "nb_orders"),
        "support_success_share": share("nb_working_supports", "nb_supports"),
        "void_order_share": share("nb_void", "nb_orders"),
        "opening_variety": statistics.fmean(varieties) if varieties else None,
        "openings": openings,
    }


def _describe(openings: Counter[str]) -> dict[str, Any]:
    """Variety is the chance that two games open differently, whatever the size of the sample."""
    total = openings.total()
    ((commonest, count),) = openings.most_common(1)
    return {
        "variety": 1 - sum(n * (n - 1) for n in openings.values()) / (total * (total - 1)),
        "distinct": len(openings),
        "commonest": commonest[:200],
        "commonest_share": count / total,
    }
