"""What the server is doing, as JSON and as Prometheus metrics."""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from diplo_gen.server.hub import Hub

# The figures of the status that are metrics too. True marks those that only go up.
_METRICS = {
    "games": (True, "Complete games since the run began."),
    "phases": (True, "Phases since the run began."),
    "transitions": (True, "The learner's transitions since the run began."),
    "releases": (True, "Times that the throttle was released."),
    "pending_transitions": (False, "The learner's transitions since the last release."),
    "quota": (False, "nb_transitions_per_update."),
    "paused": (False, "1 while play is paused."),
    "version": (False, "The newest version of the learner's model."),
    "policy_lag": (False, "Versions behind of the latest item's oldest decision."),
    "max_policy_lag_seen": (False, "The largest such lag since the server started."),
    "stale_items_replayed": (True, "Items refused for max_policy_lag and played again."),
    "workers": (False, "Workers that are ready."),
    "worker_restarts": (True, "Workers replaced since the server started."),
    "games_in_play": (False, "Games that workers hold."),
    "batches": (True, "Requests to the model since the server started."),
    "boards": (True, "Boards in those requests."),
    "disk_bytes": (False, "The size of the run folder."),
}


def learner_figures(hub: Hub) -> dict[str, float]:
    """What a server adds to the generator's history."""
    slowest = hub.consumers.slowest()
    return {
        "version": hub.throttle.version,
        "policy_lag": hub.lag.last,
        "pending_transitions": hub.throttle.pending,
        "quota": hub.throttle.quota,
        "backlog": hub.backlog(hub.consumers.by_name[slowest].committed) if slowest else 0,
    }


def status_of(hub: Hub) -> dict[str, Any]:
    totals, generator, consumers = hub.folder.committed, hub.generator, hub.consumers
    return {
        "run_id": hub.folder.manifest.id,
        "waiting_for": hub.waiting_for(),
        "offset": totals.offset,
        "oldest_offset": hub.budget.dropped_through,
        "games": totals.games,
        "phases": totals.phases,
        "transitions": totals.transitions,
        "releases": hub.throttle.nb_releases,
        "pending_transitions": hub.throttle.pending,
        "quota": hub.throttle.quota,
        "paused": generator.is_paused,
        "version": hub.throttle.version,
        "policy_lag": hub.lag.last,
        "max_policy_lag_seen": hub.lag.most,
        "stale_items_replayed": hub.lag.nb_replayed,
        "workers": generator.nb_ready_workers,
        "worker_restarts": generator.counts.worker_restarts,
        "games_in_play": generator.nb_games_in_play,
        "batches": generator.counts.batches,
        "boards": generator.counts.boards,
        "disk_bytes": hub.budget.used_bytes,
        "consumers": {
            name: {
                "committed": consumer.committed,
                "backlog": hub.backlog(consumer.committed),
                "connections": consumers.connections[name],
            }
            for name, consumer in consumers.by_name.items()
        },
        "hparams": hub.hparams.model_dump(),
    }


class StatusCollector(Collector):
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def collect(self) -> Iterator[Metric]:
        status = status_of(self._hub)
        for key, (only_rises, meaning) in _METRICS.items():
            family = CounterMetricFamily if only_rises else GaugeMetricFamily
            yield family(f"diplo_gen_{key}", meaning, float(status[key]))
        backlog = GaugeMetricFamily(
            "diplo_gen_consumer_backlog", "Transitions not yet committed.", labels=["consumer"]
        )
        for name, consumer in status["consumers"].items():
            backlog.add_metric([name], consumer["backlog"])
        yield backlog
