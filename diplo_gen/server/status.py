"""What the server is doing. The web layer adds rates, and the games' health."""

import dataclasses
from typing import Any

from diplo_gen.generator.generator import Generator
from diplo_gen.generator.sizing import Sizes
from diplo_gen.server.state import ServerState


def disk_hold(state: ServerState) -> str:
    name = state.throttle.disk_holder or ""
    absent = "" if state.consumers.connections[name] else ", which is not connected,"
    return (
        f"play waits for the consumer {name!r}{absent} to commit: the folder is "
        "over max_disk_gb (drop a dead one with diplo-gen drop-consumer)"
    )


def waiting_for(state: ServerState, generator: Generator) -> str:
    """Who holds up whom, in a sentence."""
    throttle = state.throttle
    if throttle.disk_holder is not None:
        return disk_hold(state)
    if throttle.is_full:
        is_connected = state.consumers.connections.total()
        who = "the learner's new version" if is_connected else "a learner to connect"
        return f"play waits for {who}: the quota of {throttle.quota} transitions is pending"
    if not generator.nb_ready_workers:
        return "play waits for the workers to start"
    if behind := throttle.servers_behind:
        return f"the workers of {', '.join(sorted(behind))} wait for it to load the new version"
    return "the learner waits for play to fill its quota"


def hparams_in_force(state: ServerState, sizes: Sizes) -> dict[str, Any]:
    """The run's hparams, with the sizes that were chosen for those that were left open."""
    return state.hparams.model_dump() | {
        "workers": sizes.workers,
        "games_per_worker": sizes.games_per_worker,
        "update_phases": sizes.cuts.phases or state.hparams.update_phases,
    }


def learner_figures(state: ServerState) -> dict[str, float]:
    """What a server adds to the generator's history."""
    slowest = state.consumers.slowest()
    return {
        "version": state.throttle.marks.version,
        "policy_lag": state.throttle.lag.last,
        "pending_transitions": state.throttle.pending,
        "quota": state.throttle.quota,
        "backlog": state.backlog(state.consumers.by_name[slowest].committed) if slowest else 0,
    }


def status_of(state: ServerState, generator: Generator, sizes: Sizes) -> dict[str, Any]:
    totals, throttle, consumers = state.folder.committed, state.throttle, state.consumers
    return {
        "run_id": state.folder.manifest.id,
        "is_running": True,
        "waiting_for": waiting_for(state, generator),
        "offset": totals.offset,
        "oldest_offset": state.budget.dropped_through,
        "games": totals.games,
        "phases": totals.phases,
        "transitions": totals.transitions,
        "releases": throttle.marks.nb_releases,
        "pending_transitions": state.throttle.pending,
        "quota": state.throttle.quota,
        "paused": throttle.is_holding,
        "at_rest": generator.is_at_rest and totals == state.folder.index.totals,
        "version": state.throttle.marks.version,
        "policy_lag": throttle.lag.last,
        "max_policy_lag_seen": throttle.lag.most,
        "stale_items_replayed": throttle.lag.nb_replayed,
        "workers": generator.nb_ready_workers,
        "games_in_play": generator.nb_games_in_play,
        **dataclasses.asdict(generator.counts),
        "disk_bytes": state.budget.used_bytes,
        "disk_held_by": throttle.disk_holder,
        "consumers": {
            name: {
                "committed": consumer.committed,
                "backlog": state.backlog(consumer.committed),
                "connections": consumers.connections[name],
            }
            for name, consumer in consumers.by_name.items()
        },
        "hparams": hparams_in_force(state, sizes),
    }
