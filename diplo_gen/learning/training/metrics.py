"""What a training run says of itself: a log line and a JSON line a version, and TensorBoard."""

import json
import logging
import statistics
from collections import defaultdict
from collections.abc import Mapping

import tensorflow as tf
from tensorflow.core.framework import summary_pb2

from diplo_gen.base.wording import counted
from diplo_gen.learning.training.checkpoint import Progress
from diplo_gen.learning.training.folder import Layout

log = logging.getLogger(__name__)

_LOGGED = ("policy_loss", "value_loss", "entropy", "kl")


class Means:
    def __init__(self) -> None:
        self._values: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self._values[name].append(value)

    def means(self) -> dict[str, float]:
        return {name: statistics.fmean(values) for name, values in self._values.items()}


class Metrics:
    def __init__(self, layout: Layout, budget: str) -> None:
        self._lines = layout.metrics
        self._events = tf.summary.create_file_writer(str(layout.learner / "tensorboard"))
        self._budget = budget
        self._unsent: dict[str, float] = {}

    def take_unsent(self) -> dict[str, float]:
        """For `log_metrics`: a figure that was sent again would count as a new measurement."""
        unsent, self._unsent = self._unsent, {}
        return unsent

    def note_update(self, progress: Progress, figures: Mapping[str, float]) -> None:
        shown = [f"{name} {figures[name]:.3f}" for name in _LOGGED]
        if figures["skipped"]:
            shown.append(f"{figures['skipped']:.0%} of steps skipped as not finite")
        log.info(
            "version %d: update %d, %.1f minutes (%s), %s, %s; %s",
            progress.version,
            progress.nb_updates,
            progress.seconds / 60,
            self._budget,
            counted(progress.nb_games, "game"),
            counted(progress.nb_transitions, "transition"),
            ", ".join(shown),
        )
        self.record("update", progress, figures)

    def record(
        self, kind: str, progress: Progress, figures: Mapping[str, float], **names: str
    ) -> None:
        counts = {
            "games": progress.nb_games,
            "transitions": progress.nb_transitions,
            "seconds": round(progress.seconds, 1),
        }
        line = {"kind": kind, "version": progress.version, **names, **counts, **figures}
        prefix = "" if kind == "update" else f"{kind}_"
        self._unsent |= {prefix + name: float(value) for name, value in figures.items()}
        with self._lines.open("a") as lines:
            lines.write(json.dumps(line) + "\n")
        # tf.summary.scalar would need the tensorboard package.
        summary = summary_pb2.Summary()
        for name, value in {**counts, **figures}.items():
            summary.value.add(tag=f"{kind}/{name}", simple_value=value)
        with self._events.as_default():
            tf.summary.experimental.write_raw_pb(summary.SerializeToString(), progress.version)
        self._events.flush()
