"""Weights, optimiser and stream offset in one file, so that they can never disagree."""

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

FORMAT_VERSION = 1
# That of a checkpoint which does not say.
_FIRST_NETWORK = {"network": "independent", "width": 16, "blocks": 3}


@dataclass
class Progress:
    version: int = 1  # of the weights
    nb_updates: int = 0
    offset: int | None = None  # of the last item learnt from
    position: str | None = None  # of that item; a checkpoint of format 1 may have only the offset
    seconds: float = 0.0
    nb_transitions: int = 0
    nb_games: int = 0  # that the server had completed
    judged_version: int = 0  # the last to be published or turned away, and evaluated if due
    recent_scores: list[float] = field(default_factory=list)
    best_score: float | None = None
    best_version: int | None = None
    games_to_best: int | None = None


class Checkpoint(NamedTuple):
    progress: Progress
    settings: dict[str, Any]  # as the user gave them
    arrays: Mapping[str, NDArray[Any]]
    network: Mapping[str, Any] = _FIRST_NETWORK  # its name and its sizes


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    notes = {
        "format_version": FORMAT_VERSION,
        "progress": dataclasses.asdict(checkpoint.progress),
        "settings": checkpoint.settings,
        "network": checkpoint.network,
    }
    arrays: dict[str, Any] = {"notes": np.array(json.dumps(notes)), **checkpoint.arrays}
    content = io.BytesIO()
    np.savez(content, **arrays)
    replace_file(path, content.getvalue())


def read_checkpoint(path: Path) -> Checkpoint | None:
    if not path.exists():
        return None
    try:
        with np.load(path) as file:
            arrays = dict(file)
        notes = json.loads(arrays.pop("notes").item())
        if notes["format_version"] <= FORMAT_VERSION:
            return Checkpoint(
                Progress(**notes["progress"]),
                notes["settings"],
                arrays,
                notes.get("network", _FIRST_NETWORK),
            )
    except (ValueError, KeyError, TypeError, EOFError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged ({error}); delete it to go on from the newest version"
        ) from None
    raise InputError(f"{path} has format {notes['format_version']}, of a newer diplo-gen")
