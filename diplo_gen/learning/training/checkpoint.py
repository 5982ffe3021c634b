"""Weights, optimiser and stream position in one file, so that they can never disagree."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import replace_file

FORMAT_VERSION = 2  # of the checkpoint and of settings.json


@dataclass
class Progress:
    version: int = 1  # of the weights
    nb_updates: int = 0
    offset: int | None = None  # of the last item learnt from
    position: str | None = None  # of that item; after an upgrade, the server is asked for it
    seconds: float = 0.0
    nb_transitions: int = 0
    nb_games: int = 0  # that the server had completed
    judged_version: int = 0  # the last to be published or turned away, and evaluated if due
    adopted_version: int | None = None  # one that the run found in play, and went on from
    opponent: str | None = None  # that the scores below are against
    recent_scores: list[float] = field(default_factory=list)
    best_score: float | None = None
    best_version: int | None = None
    games_to_best: int | None = None


class Checkpoint(NamedTuple):
    progress: Progress
    arrays: Mapping[str, NDArray[Any]]
    network: Mapping[str, Any]  # its name and its sizes


class Archive(NamedTuple):
    """The file as it is, in any format up to the present one."""

    notes: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    notes = {
        "format_version": FORMAT_VERSION,
        "progress": dataclasses.asdict(checkpoint.progress),
        "network": checkpoint.network,
    }
    arrays: dict[str, Any] = {"notes": np.array(json.dumps(notes)), **checkpoint.arrays}
    content = io.BytesIO()
    np.savez(content, **arrays)
    replace_file(path, content.getvalue())


def read_checkpoint(path: Path) -> Checkpoint | None:
    """Of a folder that has been upgraded."""
    if not (archive := read_archive(path)):
        return None
    notes, arrays = archive
    return Checkpoint(Progress(**notes["progress"]), arrays, notes["network"])


def read_archive(path: Path) -> Archive | None:
    if not path.exists():
        return None
    try:
        with np.load(path) as file:
            arrays = dict(file)
        notes = json.loads(arrays.pop("notes").item())
        if notes["format_version"] <= FORMAT_VERSION:
            Progress(**notes["progress"])
            return Archive(notes, arrays)
    except (ValueError, KeyError, TypeError, EOFError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged ({error}); delete it to go on from the newest version"
        ) from None
    raise InputError(f"{path} has format {notes['format_version']}, of a newer diplo-gen")
