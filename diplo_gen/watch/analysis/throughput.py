"""Rates from a run's history, and what holds them down."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from diplo_gen.data.store.history import Sample

Rates = dict[str, float | None]

RATE_NAMES = (
    *(f"{name}_per_second" for name in ("games", "phases", "transitions", "boards")),
    "mean_batch_size",
    "queue_seconds_per_batch",
    "model_seconds_per_batch",
    "paused_share",
    "worker_busy_share",
    "model_wait_share",
)
_BUSY = 0.75


def rates_between(first: Sample, last: Sample) -> Rates:
    """Of one session. The workers' shares are of the time that play was not paused."""

    def gain(name: str) -> float:
        return max(0, last.get(name, 0) - first.get(name, 0))

    def ratio(name: str, divisor: float, most: float = float("inf")) -> float | None:
        return min(most, gain(name) / divisor) if divisor > 0 else None

    seconds, nb_batches = gain("seconds"), gain("batches")
    nb_workers = max(first.get("workers", 0), last.get("workers", 0))
    playing = seconds - gain("paused_seconds")
    # A worker reports about once a second, so a shorter time of play tells nothing.
    worker_seconds = nb_workers * playing if playing >= min(1, seconds / 2) else 0
    values = (
        *(ratio(name, seconds) for name in ("games", "phases", "transitions", "boards")),
        *(ratio(name, nb_batches) for name in ("boards", "queue_seconds", "model_seconds")),
        ratio("paused_seconds", seconds, 1),
        ratio("worker_cpu_seconds", worker_seconds, 1),
        ratio("model_seconds", worker_seconds, 1),
    )
    return dict(zip(RATE_NAMES, values, strict=True))


def rates_until(samples: list[Sample], end: int, seconds: float) -> Rates:
    """Over about so many seconds before that sample, and one step at least, within its session."""
    last, begin = samples[end], end
    while begin and samples[begin - 1]["session"] == last["session"]:
        begin -= 1
        if last["seconds"] - samples[begin]["seconds"] >= seconds:
            break
    return rates_between(samples[begin], last)


class Limit(NamedTuple):
    limited_by: str | None  # model, workers or learner
    advice: str


def find_limit(rates: Rates, status: Mapping[str, Any], has_moved: bool) -> Limit:
    """`has_moved`: there was play a moment ago, so a pause may be only for a moment."""
    if stall := status.get("stall"):
        return Limit(
            stall["part"], f"Play stands still, because {stall['summary']}: {stall['details']}"
        )
    is_stalled = bool(status.get("paused")) and (not has_moved or _is_unread(status))
    paused = rates["paused_share"] or 0
    if is_stalled or paused >= 0.5:
        return Limit("learner", _advise_on_learner(status, paused, is_stalled))
    limited_by, advice = _limit_on_play(rates, status)
    if paused >= 0.2:
        advice += f" Play also waits for the learner {paused:.0%} of the time."
    return Limit(limited_by, advice)


def _limit_on_play(rates: Rates, status: Mapping[str, Any]) -> Limit:
    if (busy := rates["worker_busy_share"]) is None:
        return Limit(None, "Nothing has been measured yet.")
    batch, waiting = rates["mean_batch_size"], rates["model_wait_share"] or 0
    if status.get("batches") and batch is None and busy < 0.1:
        advice = "The model has stopped answering: look at its server, which `serving` names."
        return Limit("model", advice)
    if batch is not None and busy < _BUSY and waiting > busy:
        cause = f"The model limits throughput: workers are busy only {busy:.0%} of the time"
        most = (status["hparams"] or {}).get("batch_size", 0)
        if status.get("games_in_play", 0) < 2 * most * status.get("workers", 0) or batch < most / 2:
            cure = (
                "Raise `games_per_worker`, so that each worker has two full batches on their way."
            )
        else:
            cure = "Raise `batch_size`, or point `serving` at a faster server or at several."
        return Limit("model", f"{cause}. {cure}")
    if busy < _BUSY:
        cause = f"The workers limit throughput, and get a core only {busy:.0%} of the time"
        cure = "Lower `workers` to the number of free cores, or set `record` to compact."
    else:
        cause = f"The workers limit throughput: they are busy {busy:.0%} of the time"
        cure = "Raise `workers` if cores are free; if not, set `pool` to ray and add machines."
    return Limit("workers", f"{cause}. {cure}")


def _is_unread(status: Mapping[str, Any]) -> bool:
    consumers = status.get("consumers")
    return consumers is not None and not any(own["connections"] for own in consumers.values())


def _advise_on_learner(status: Mapping[str, Any], paused: float, is_stalled: bool) -> str:
    if status.get("disk_held_by") is not None:
        return (
            "A consumer limits throughput: the folder is full of what it has not committed. "
            "Raise `max_disk_gb`, or drop the consumer."
        )
    how_long = "" if is_stalled else f" {paused:.0%} of the time"
    cause = f"The learner limits throughput: play is paused{how_long}"
    is_train = status.get("command") == "train"
    if _is_unread(status) and not is_train:
        return f"{cause}, and none is connected. Start one, or raise `nb_transitions_per_update`."
    if not (status.get("hparams") or {}).get("quotas_ahead"):
        return f"{cause}. Set `quotas_ahead` to 1, so that play goes on while the learner works."
    if is_train:
        return f"{cause}. Give `train` a GPU or more cores, or raise `eval_every`."
    return f"{cause}, though it may be ahead. Speed the learner up, or split it over more ranks."
