"""What the server is doing. The web layer adds rates, and the games' health."""

import dataclasses
import time
from typing import Any, NamedTuple

from diplo_gen.data.store.history import LEARNER_PREFIX
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.sizing import Sizes
from diplo_gen.server.state import ServerState

_SECONDS_OF_TROUBLE = 5.0  # without play, when a worker has named a cause
_SECONDS_OF_SILENCE = 15.0
_SECONDS_TO_LOAD = 60.0


def disk_hold(state: ServerState) -> str:
    name = state.throttle.disk_holder or ""
    absent = "" if state.readings.count_of(name) else ", which is not connected,"
    return (
        f"play waits for the consumer {name!r}{absent} to commit: the folder is "
        "over max_disk_gb (drop a dead one with diplo-gen drop-consumer)"
    )


class Stall(NamedTuple):
    """Play should go on, and does not."""

    part: str  # model, workers or learner
    summary: str  # It names nothing of the run's, so that anyone may read it.
    details: str

    def __str__(self) -> str:
        return f"{self.summary}: {self.details}"


def find_stall(state: ServerState, generator: Generator) -> Stall | None:
    throttle, holder = state.throttle, state.throttle.disk_holder
    if holder is not None:
        if state.readings.count_of(holder) or state.consumers.is_learner(holder):
            return None
        return Stall("learner", "a consumer that is away keeps the disk full", disk_hold(state))
    if throttle.is_full:
        if state.versions.awaited_seconds > _SECONDS_TO_LOAD:
            summary = f"the model server does not have version {state.versions.awaited}"
            return Stall(
                "model",
                summary,
                "the learner has announced it; is it in the folder that the server watches?",
            )
        return None
    seconds = time.monotonic() - generator.moved_at
    if trouble := generator.trouble:
        if seconds > _SECONDS_OF_TROUBLE:
            summary = (
                "the model gives no answers"
                if trouble.version is None
                else f"version {trouble.version} of the model cannot play"
            )
            return Stall("model", summary, str(trouble))
    elif seconds > max(_SECONDS_OF_SILENCE, state.hparams.worker_timeout):
        cause = (
            "a player or the model does not answer"
            if generator.nb_ready_workers
            else "no worker is ready"
        )
        return Stall(
            "workers", cause, f"nothing has been played for {seconds // 10 * 10:.0f} s or more"
        )
    return None


def waiting_for(state: ServerState, generator: Generator) -> str:
    """Who holds up whom, in a sentence."""
    throttle, bad = state.throttle, state.versions.bad_version
    if throttle.disk_holder is not None:
        return disk_hold(state)
    if stall := find_stall(state, generator):
        return f"play stands still: {stall}"
    if throttle.is_full and (version := state.versions.awaited) is not None:
        sentence = f"play waits for the model server to load version {version}"
    elif throttle.is_full and state.learner.has_read_its_quota:
        sentence = (
            "play waits for the learner's new version: it has read its quota, and a read beyond "
            "that waits until it calls new_version"
        )
        sentence += "" if state.hparams.repeatable else " or publishes a model"
    elif throttle.is_full:
        who = "the learner's new version" if state.learner.is_connected else "a learner to connect"
        sentence = f"play waits for {who}: the quota of {throttle.quota} transitions is pending"
    elif not generator.nb_ready_workers:
        sentence = "play waits for the workers to start"
    elif behind := state.versions.servers_behind:
        sentence = f"the workers of {', '.join(sorted(behind))} wait for it to load the new version"
    else:
        sentence = "the learner waits for play to fill its quota"
    return f"{sentence}; {bad}" if bad else sentence


def learners_pace(state: ServerState) -> dict[str, int]:
    lags = state.learner.read_lags
    read_lags = (lags[key].lag for key in lags if state.consumers.is_learner(key))
    return {
        "version": state.throttle.counters.version,
        "policy_lag": state.freshness.last_lag,
        "read_lag": max(read_lags, default=0),
        "pending_transitions": state.throttle.pending,
        "quota": state.throttle.quota,
    }


def hparams_in_force(state: ServerState, sizes: Sizes) -> dict[str, Any]:
    """The run's hparams, with the sizes that were chosen for those that were left open."""
    return state.hparams.model_dump() | {
        "workers": sizes.workers,
        "games_per_worker": sizes.games_per_worker,
        "update_phases": sizes.cuts.phases or state.hparams.update_phases,
    }


def learner_figures(state: ServerState) -> dict[str, float]:
    """What a server adds to the generator's history."""
    commits = [consumer.committed for consumer in state.consumers.by_key.values()]
    return {
        **learners_pace(state),
        "backlog": state.backlog(min(commits)) if commits else 0,
    } | {LEARNER_PREFIX + name: it for name, it in state.learner_metrics.items() if it is not None}


def status_of(state: ServerState, generator: Generator, sizes: Sizes) -> dict[str, Any]:
    totals, throttle, consumers = state.folder.committed, state.throttle, state.consumers
    stall = find_stall(state, generator)
    return {
        "run_id": state.folder.manifest.id,
        "is_running": True,
        "waiting_for": waiting_for(state, generator),
        "stall": stall and stall._asdict(),
        "bad_version": state.versions.bad_version and state.versions.bad_version._asdict(),
        "offset": totals.offset,
        "oldest_offset": state.budget.dropped_through,
        "games": totals.games,
        "phases": totals.phases,
        "transitions": totals.transitions,
        "releases": throttle.counters.nb_releases,
        "quotas_cut": throttle.counters.cut,
        "quotas_released": throttle.counters.released,
        **learners_pace(state),
        "paused": throttle.is_holding,
        "at_rest": generator.is_at_rest and totals == state.folder.index.totals,
        "max_policy_lag_seen": state.freshness.most_lag,
        "stale_items_replayed": state.freshness.nb_refused,
        "workers": generator.nb_ready_workers,
        "games_in_play": generator.nb_games_in_play,
        **dataclasses.asdict(generator.counts),
        "disk_bytes": state.budget.used_bytes,
        "disk_held_by": throttle.disk_holder,
        "consumers": {
            name: {
                "committed": consumer.committed,
                "backlog": state.backlog(consumer.committed),
                "connections": state.readings.count_of(name),
                "read_lag": state.learner.read_lags.get(name, [None])[0],
            }
            for name, consumer in consumers.by_key.items()
        },
        "learner_metrics": dict(state.learner_metrics),
        "hparams": hparams_in_force(state, sizes),
    }
