"""Brings a training folder of format 1, which both 0.1.0 releases wrote, to the present format."""

import secrets
from typing import Any

from diplo_gen.config.hparams import as_hparams
from diplo_gen.data.store.layout import read_manifest
from diplo_gen.learning.training.checkpoint import (
    Checkpoint,
    Progress,
    read_archive,
    write_checkpoint,
)
from diplo_gen.learning.training.folder import (
    Layout,
    Stored,
    read_metrics,
    read_settings,
    write_settings,
)
from diplo_gen.learning.training.plan import as_learners
from diplo_gen.models.model_folders import (
    find_versions,
    is_saved_model,
    mark_version,
)

_FIRST_NETWORK = {"network": "independent", "width": 16, "blocks": 3}
_FIRST_LEARNER = {"optimizer": "adam", "size_exponent": 0.0}  # It had neither setting.


def upgrade(layout: Layout) -> None:
    """Call it with the learner's lock held.

    Each file says its own format and is replaced whole, so after a kill this does what is left.
    The checkpoint comes last, since in format 1 it holds the settings.
    """
    stored, archive = read_settings(layout), read_archive(layout.checkpoint)
    notes, arrays = archive if archive and archive.notes["format_version"] == 1 else ({}, {})
    if stored.format_version == 1 if stored else notes:
        resolved = stored.given if stored else {}
        given = resolved | (notes["settings"] if notes else _hparams_of_the_run(layout))
        given = _in_present_terms(given, is_first_release="network" not in (notes or resolved))
        upgraded = Stored(secrets.token_hex(6), given)
        _mark_versions(layout, upgraded.id)
        write_settings(layout, upgraded)
    if notes:
        progress = Progress(**notes["progress"])
        progress.adopted_version = progress.version  # Its folder may have no mark.
        network = notes.get("network", _FIRST_NETWORK)
        write_checkpoint(layout.checkpoint, Checkpoint(progress, arrays, network))


def _in_present_terms(given: dict[str, Any], is_first_release: bool) -> dict[str, Any]:
    players, path = as_learners(given.get("players"))
    init = str(path or given.get("init") or "")
    for old, name in (("model-1", "model-1"), ("model", "model-2")):
        init = name if init.endswith(f"/network/bundled/{old}") else init  # of that installation
    opponent, newest = given.get("eval_opponent"), "model-1" if is_first_release else "model-2"
    meant = {"model": newest, "search": f"search:{newest}"}
    present = {
        "players": players,
        "init": newest if init.lower() == "bundled" else init or None,
        "eval_opponent": meant.get(str(opponent).lower(), opponent),
        # Left open, it would now be the first temperature if that is lower.
        "final_temperature": given.get("final_temperature") or 0.5,
    }
    return _FIRST_LEARNER | given | present


def _hparams_of_the_run(layout: Layout) -> dict[str, Any]:
    """Without its checkpoint, only run.json has them. It names the learner's seats by a path."""
    manifest = read_manifest(layout.out)
    if not (manifest and manifest.hparams):
        return {}
    hparams = as_hparams(manifest.hparams).model_dump(mode="json", exclude={"adapter"})
    return hparams | {"players": as_learners(hparams["players"])[0]}


def _mark_versions(layout: Layout, run_id: str) -> None:
    """Those that the metrics say the run wrote. In a base path elsewhere they could be anyone's."""
    for base_path, kind in ((layout.out / "models", "update"), (layout.best, "evaluation")):
        written = {figures["version"] for figures in read_metrics(layout, kind)}
        for number, folder in find_versions(base_path).items() if base_path.is_dir() else ():
            if number in written and is_saved_model(folder):
                mark_version(folder, run_id)
