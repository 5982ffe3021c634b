"""The status, in Prometheus's format."""

from collections.abc import Iterator, Mapping
from typing import Any

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

_COUNTERS = {
    "games": "Complete games since the run began.",
    "phases": "Phases since the run began.",
    "transitions": "The learner's transitions since the run began.",
    "releases": "Times that the throttle was released.",
    "stale_items_replayed": "Items refused as too old and played again.",
    "worker_restarts": "Workers replaced since the server started.",
    "batches": "Requests to the model since the server started.",
    "boards": "Boards in those requests.",
    "queue_seconds": "That the oldest board of each of those requests waited to be sent.",
    "model_seconds": "That those requests took.",
    "worker_cpu_seconds": "The workers' CPU time since the server started.",
    "paused_seconds": "That play has been paused since the server started.",
}
_GAUGES = {
    "pending_transitions": "The learner's transitions that it has not released.",
    "quota": "nb_transitions_per_update.",
    "paused": "1 while play is paused.",
    "version": "The newest version of the learner's model.",
    "policy_lag": "Versions behind of the latest item's oldest decision.",
    "read_lag": "Versions behind of the oldest decision that the learner last read.",
    "stalled": "1 while play should go on and does not.",
    "max_policy_lag_seen": "The largest such lag since the server started.",
    "workers": "Workers that are ready.",
    "games_in_play": "Games that workers hold.",
    "disk_bytes": "The size of the run folder.",
    "games_per_second": "Lately.",
    "phases_per_second": "Lately.",
    "transitions_per_second": "Lately.",
    "boards_per_second": "Answered by the model, lately.",
    "mean_batch_size": "Boards in a request, lately.",
    "queue_seconds_per_batch": "That a request's oldest board waited to be sent, lately.",
    "model_seconds_per_batch": "That a request took, lately.",
    "paused_share": "Of the time, lately, that play was paused.",
    "worker_busy_share": "Of the time not paused, lately, that a worker used a core.",
    "model_wait_share": "Time in requests, over the time not paused, lately. At most 1.",
}
_HEALTH_GAUGES = {
    "mean_phases": "The mean length of the latest games.",
    "sampled_games": "The games that the figures on orders come from.",
    "support_share": "Of their orders, the supports.",
    "support_success_share": "Of their supports, those that were neither void nor cut.",
    "void_order_share": "Of their orders, the void.",
    "opening_variety": "The chance that a power opens two of them differently.",
}
_POWER_GAUGES = {
    "mean_centers": "At the end of the latest games.",
    "solo_share": "Of the latest games, those that the power won.",
    "survival_share": "Of the latest games, those that the power ended with a centre.",
}


def format_metrics(status: Mapping[str, Any]) -> bytes:
    """A figure that is not known is left out."""
    registry = prometheus_client.CollectorRegistry()
    registry.register(_StatusCollector(status))
    return prometheus_client.generate_latest(registry)


class _StatusCollector(Collector):
    def __init__(self, status: Mapping[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, health = dict(self._status), self._status["game_health"]
        status["stalled"] = bool(status["stall"]) if "stall" in status else None
        for family, meanings, figures in (
            (CounterMetricFamily, _COUNTERS, status),
            (GaugeMetricFamily, _GAUGES, status),
            (GaugeMetricFamily, _HEALTH_GAUGES, health),
        ):
            for key, meaning in meanings.items():
                if figures.get(key) is not None:
                    yield family(f"diplo_gen_{key}", meaning, float(figures[key]))
        limits = {part: part == status["limited_by"] for part in ("model", "workers", "learner")}
        yield _labelled("limited_by", "1 for what limits throughput.", "part", limits)
        backlogs = _column(status.get("consumers", {}), "backlog")
        yield _labelled("consumer_backlog", "Transitions not yet committed.", "consumer", backlogs)
        sent = {
            name: it for name, it in status.get("learner_metrics", {}).items() if it is not None
        }
        yield _labelled("learner_metric", "As the learner last logged it.", "name", sent)
        shares = {name: n / health["games"] for name, n in health.get("endings", {}).items()}
        yield _labelled("ending_share", "Of the latest games.", "ending", shares)
        for key, meaning in _POWER_GAUGES.items():
            yield _labelled(
                f"power_{key}", meaning, "power", _column(health.get("powers", {}), key)
            )
        varieties = _column(health["openings"], "variety")
        yield _labelled("power_opening_variety", "As opening_variety.", "power", varieties)


def _column(rows: Mapping[str, Mapping[str, float]], key: str) -> dict[str, float]:
    return {name: row[key] for name, row in rows.items()}


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"diplo_gen_{name}", meaning, labels=[label])
    for text, value in values.items():
        family.add_metric([text], float(value))
    return family
