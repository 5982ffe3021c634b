"""run.json: what a run folder is, and the settings that made it."""

import dataclasses
import json
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from diplo_gen.config.errors import InputError
from diplo_gen.config.text import read_small_text
from diplo_gen.store.segments import sync_folder

FORMAT_VERSION = 1
FILE_NAME = "run.json"


@dataclass(frozen=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    hparams: dict[str, Any] | None = None  # None until the folder has been played into
    num_games: int | None = None


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / FILE_NAME
    if not path.exists():
        return None
    text = read_small_text(path)
    try:
        fields = json.loads(text)
        is_newer = fields["format_version"] > FORMAT_VERSION
        manifest = None if is_newer else Manifest(**fields)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if manifest is None:
        raise InputError(f"{folder} has format {fields['format_version']}, of a newer diplo-gen")
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    staging = folder / f"{FILE_NAME}.new"
    with staging.open("w", encoding="utf-8") as file:
        json.dump(dataclasses.asdict(manifest), file, indent=2)
        file.write("\n")
        file.flush()
        os.fsync(file.fileno())
    staging.replace(folder / FILE_NAME)
    sync_folder(folder)
