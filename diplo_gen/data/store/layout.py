"""Where things are in a run folder, what its games are called, and its run.json."""

import dataclasses
import json
import re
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
CHANGES_FILE = "changes.jsonl"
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
    # Of the hparams that were set while it ran: what the server had been started with.
    started_with: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and re.fullmatch(r"[\w.-]{1,100}", self.id, re.ASCII)):
            raise ValueError("its id should be a short word")
        if not all(isinstance(it, dict | None) for it in (self.hparams, self.started_with)):
            raise ValueError("its hparams should be a JSON object")
        if not (
            self.num_games is None or (type(self.num_games) is int and 0 < self.num_games <= 2**62)
        ):
            raise ValueError("its num_games should be a whole number from 1 up")


def read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST_FILE
    if not path.exists():
        return None
    text = read_small_text(path)
    try:
        fields = json.loads(text)
        is_newer = fields["format_version"] > FORMAT_VERSION
        manifest = None if is_newer else Manifest(**fields)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        advice = "restore it, or delete it and copy the games to a new folder with diplo-gen import"
        raise InputError(f"{path} is damaged ({error!s:.200}); {advice}") from None
    if manifest is None:
        raise InputError(f"{folder} has format {fields['format_version']}, of a newer diplo-gen")
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    text = json.dumps(dataclasses.asdict(manifest), indent=2)
    replace_file(folder / MANIFEST_FILE, f"{text}\n".encode())
