"""run.json: what a run folder is, and the settings that made it."""

import dataclasses
import json
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from diplo_gen.config.errors import InputError
from diplo_gen.config.files import replace_file
from diplo_gen.config.text import read_small_text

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
    text = json.dumps(dataclasses.asdict(manifest), indent=2)
    replace_file(folder / FILE_NAME, f"{text}\n".encode())
