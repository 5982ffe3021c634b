"""Where things are in a training folder, and its settings.json and metrics.jsonl."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text, replace_file
from diplo_gen.learning.training.checkpoint import FORMAT_VERSION, Progress

_MOST_SETTINGS_BYTES = 1 << 26


@dataclass(frozen=True)
class Layout:
    out: Path
    models: Path  # the base path that a model server watches

    @property
    def learner(self) -> Path:
        return self.out / "learner"

    @property
    def settings(self) -> Path:
        return self.learner / "settings.json"

    @property
    def checkpoint(self) -> Path:
        return self.learner / "checkpoint.npz"

    @property
    def metrics(self) -> Path:
        return self.learner / "metrics.jsonl"

    @property
    def best(self) -> Path:
        return self.out / "best"


class Stored(NamedTuple):
    """What settings.json holds."""

    id: str  # marks the versions that this run has written
    given: dict[str, Any]  # the learner's settings, and the hparams that were set
    format_version: int = FORMAT_VERSION


def read_settings(layout: Layout) -> Stored | None:
    if not layout.settings.exists():
        return None
    text = read_small_text(layout.settings, _MOST_SETTINGS_BYTES)
    try:
        given = dict(json.loads(text))
        stored = Stored(str(given.pop("id", "")), given, int(given.pop("format_version", 1)))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{layout.settings} is damaged ({error!s:.200}); restore it") from None
    if stored.format_version > FORMAT_VERSION:
        raise InputError(f"{layout.out} has format {stored.format_version}, of a newer diplo-gen")
    return stored


def write_settings(layout: Layout, stored: Stored) -> None:
    fields = {"format_version": stored.format_version, "id": stored.id, **stored.given}
    replace_file(layout.settings, f"{json.dumps(fields, indent=2)}\n".encode())


def read_metrics(layout: Layout, kind: str) -> Iterator[dict[str, Any]]:
    with contextlib.suppress(FileNotFoundError), layout.metrics.open("rb") as lines:
        for line in lines:
            with contextlib.suppress(ValueError, KeyError, TypeError):  # A line may be torn.
                if (figures := json.loads(line))["kind"] == kind:
                    yield figures


def recall_progress(layout: Layout, version: int) -> Progress:
    """How far a run that has lost its checkpoint had come with this version, by its metrics."""
    progress = Progress(version)
    for figures in read_metrics(layout, "update"):
        if figures["version"] <= version:
            progress.nb_updates += 1
            progress.seconds, progress.nb_games = figures["seconds"], figures["games"]
            progress.nb_transitions = figures["transitions"]
    for figures in read_metrics(layout, "evaluation"):
        if (layout.best / str(figures["version"])).is_dir():
            progress.best_score, progress.best_version = figures["recent_score"], figures["version"]
            progress.games_to_best = figures["games"]
    return progress
