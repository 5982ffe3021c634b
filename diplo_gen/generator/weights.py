"""Keeps a model's name from meaning two networks in one run folder."""

import contextlib
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.sizing import Purpose
from diplo_gen.models.model_folders import (
    find_versions,
    is_version_folder,
    weights_digest,
)
from diplo_gen.play.players.players import ModelPlayer, name_of
from diplo_gen.play.players.seating import Seating

Weights = dict[str, dict[str, Any]]  # by a model's name: the version that plays, and its digest


def checked_weights(folder: RunFolder, seating: Seating, purpose: Purpose) -> Weights:
    """Raises InputError if a version that has played into the folder now has other weights.

    A learner may roll back and make a version again, and then its games' digests tell them apart.
    """
    weights, first = _find_weights(seating), seating.players[0]
    learners = name_of(ModelPlayer(first.path)) if isinstance(first, ModelPlayer) else None

    def is_learning(name: str, version: int | None) -> bool:
        if name != learners or version is None:
            return False
        return purpose == "training" or (
            purpose == "stream" and folder.index.has_other_version_than(version)
        )

    for command in folder.commands_that_stored():
        for name, then in command.get("models", {}).items():
            now = weights.get(name, then)
            version = now["version"]
            if now != then and version == then["version"] and not is_learning(name, version):
                which = name if version is None else f"version {version} of {name}"
                raise InputError(
                    f"{folder.path} was played by {which} with the digest {then['digest']}, but "
                    f"its files now have {now['digest']}; put those weights back, or choose "
                    "another folder"
                )
    return weights


def _find_weights(seating: Seating) -> Weights:
    found = {ModelPlayer(path).name: weights_at(path) for path in seating.local_paths.values()}
    # The model server says what is wrong with a folder, and a learner may yet fill it.
    return {name: weights for name, weights in found.items() if weights}


def weights_at(path: Path) -> dict[str, Any] | None:
    """The number and the digest of the version that would play, if there is one."""
    with contextlib.suppress(OSError, ValueError):
        is_single = is_version_folder(path)
        version, files = (None, path) if is_single else max(find_versions(path).items())
        return {"version": version, "digest": weights_digest(files)}
    return None
