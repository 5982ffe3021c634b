"""What the dashboard, /status and /metrics say of a run folder."""

import time
from typing import Any

from diplo_gen.data.store.history import LEARNER_PREFIX, CounterHistory, Sample, spread
from diplo_gen.data.store.index import Totals
from diplo_gen.data.store.run_reader import RunReader
from diplo_gen.watch.analysis.health import Effort, Health
from diplo_gen.watch.analysis.throughput import RATE_NAMES, find_limit, rates_between, rates_until

Status = dict[str, Any]

_RATE_SECONDS = 60
_LATELY = 9  # seconds
_SILENCE_SECONDS = 15  # after which a history is of a run that has stopped
_NB_POINTS = 150
_MOST_LEARNER_FIGURES = 64
_LEVELS = (
    "version",
    "policy_lag",
    "read_lag",
    "pending_transitions",
    "quota",
    "backlog",
    "workers",
    "games_in_play",
    "worker_restarts",
)


class Figures:
    """For one thread at a time."""

    def __init__(self, reader: RunReader, effort: Effort) -> None:
        self._reader = reader
        self._history = CounterHistory(reader.folder)
        self._health = Health(reader, effort)

    def status(self, of_server: Status | None) -> Status:
        """Adds to a server's own figures, or to those that the folder holds.

        The rates of a run that has stopped are over the whole of its last session.
        """
        samples = self._history.read()
        status = self._status_of_folder(samples) if of_server is None else of_server
        rates, has_moved = dict.fromkeys(RATE_NAMES), False
        if samples:
            seconds = _RATE_SECONDS if status["is_running"] else float("inf")
            rates = rates_until(samples, len(samples) - 1, seconds)
            has_moved = bool(rates_until(samples, len(samples) - 1, _LATELY)["phases_per_second"])
        limit = find_limit(rates, status, has_moved)
        return status | rates | limit._asdict() | {"game_health": self._health.figures()}

    def charts(self, is_whole_run: bool) -> dict[str, list[float | None]]:
        """Columns of equal length. `seconds` is the time played."""
        samples = self._history.read()
        samples = spread(samples, _NB_POINTS) if is_whole_run else samples[-_NB_POINTS:]
        rows = [rates_until(samples, end, _LATELY) for end in range(len(samples))]
        if len(samples) > 1 and samples[0]["session"] == samples[1]["session"]:
            rows[0] = rates_between(*samples[:2])  # A run of one step still draws a line.
        rates = {name: [_rounded(row[name]) for row in rows] for name in RATE_NAMES}
        names: tuple[str, ...] = ("seconds", *_LEVELS)
        sent = dict.fromkeys(
            key for it in samples[::-1] for key in it if key.startswith(LEARNER_PREFIX)
        )
        names += tuple(sent)[:_MOST_LEARNER_FIGURES]
        return rates | {name: [sample.get(name) for sample in samples] for name in names}

    def _status_of_folder(self, samples: list[Sample]) -> Status:
        manifest = self._reader.manifest()
        with self._reader.index() as index:
            totals = Totals(*index.note("totals", ()))
        last = dict(samples[-1]) if samples else {}
        is_fresh = time.time() - last.pop("time", 0) < _SILENCE_SECONDS
        last.pop("session", None)
        sent = [key for key in last if key.startswith(LEARNER_PREFIX)]
        learner_metrics = {key.removeprefix(LEARNER_PREFIX): last.pop(key) for key in sent}
        return last | {
            "run_id": manifest.id,
            "is_running": is_fresh and last.get("workers", 0) > 0,
            "offset": totals.offset,
            "games": totals.games,
            "phases": totals.phases,
            "transitions": totals.transitions,
            "hparams": manifest.hparams,
            "learner_metrics": learner_metrics,
            "command": "train" if (self._reader.folder / "learner").is_dir() else None,
        }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 5)
