"""Where things are in a run folder, what its games are called, and its run.json."""

import dataclasses
import json
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text, replace_file

MANIFEST_FILE = "run.json"
INDEX_FILE = "index.sqlite"
LOCK_FILE = "lock"
HISTORY_FILE = "history.jsonl"
OPPONENTS_FOLDER = "opponents"


def records_folder(root: Path, is_full_game: bool) -> Path:
    return root / ("games" if is_full_game else "partials")


def game_id_of(run_id: str, game_number: int) -> str:
    return f"{run_id}-{game_number:07}"


FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    hparams: dict[str, Any] | None = None  # None until the folder has been played into
    num_games: int | None = None


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST_FILE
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
    replace_file(folder / MANIFEST_FILE, f"{text}\n".encode())
