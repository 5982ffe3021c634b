"""What the server is doing. The web layer adds rates, and the games' health."""

import dataclasses
from typing import Any

from diplo_gen.server.hub import Hub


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
        "is_running": True,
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
        "games_in_play": generator.nb_games_in_play,
        **dataclasses.asdict(generator.counts),
        "disk_bytes": hub.budget.used_bytes,
        "disk_held_by": hub.holds_disk,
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
