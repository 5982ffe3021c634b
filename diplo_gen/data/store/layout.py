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
from diplo_gen.data.store import format_1
from diplo_gen.data.store.stream_files import Spans

MANIFEST_FILE = "run.json"
INDEX_FILE = "index.sqlite"
LOCK_FILE = "lock"
HISTORY_FILE = "history.jsonl"
CHANGES_FILE = "changes.jsonl"
FIGURES_FILE = "figures.jsonl"
OPPONENTS_FOLDER = "opponents"
RECORDS_FOLDERS: dict[bool, str] = {True: "games", False: "partials"}  # by is_full_game


def records_folder(root: Path, is_full_game: bool) -> Path:
    return root / RECORDS_FOLDERS[is_full_game]


def game_id_of(run_id: str, game_number: int) -> str:
    return f"{run_id}-{game_number:07}"


FORMAT_VERSION = 2
_LARGEST_MANIFEST = 64 << 20


@dataclass(frozen=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    hparams: dict[str, Any] | None = None  # None until the folder has been played into
    num_games: int | None = None
    # Of the hparams that were set while it ran: what the server had been started with.
    started_with: dict[str, Any] | None = None
    # Each command that has written: its words, the package's version, its first offset and so on.
    commands: list[dict[str, Any]] = field(default_factory=list)
    # As the learner first stated them and, if they have changed, as it last did.
    learner_settings: list[dict[str, Any]] = field(default_factory=list)
    stream_files: dict[str, Spans] = field(default_factory=dict)  # by the folder's name
    upgraded: dict[str, Any] | None = None  # from which format, and what that changed

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and re.fullmatch(r"[\w.-]{1,100}", self.id, re.ASCII)):
            raise ValueError("its id should be a short word")
        if not all(
            isinstance(it, dict | None) for it in (self.hparams, self.started_with, self.upgraded)
        ):
            raise ValueError("its hparams should be a JSON object")
        if not (
            self.num_games is None or (type(self.num_games) is int and 0 < self.num_games <= 2**62)
        ):
            raise ValueError("its num_games should be a whole number from 1 up")
        if not all(isinstance(settings, dict) for settings in self.learner_settings):
            raise ValueError("its learner_settings should be a list of JSON objects")
        if not all(type(command["offset"]) is int for command in self.commands):
            raise ValueError("each of its commands should have an offset")
        spans = [span for own in self.stream_files.values() for span in own]
        if not all(type(first) is int and isinstance(end, int | None) for first, end in spans):
            raise ValueError("its stream_files should be pairs of numbers")

    def stream_spans(self, is_full_game: bool) -> Spans:
        return self.stream_files.get(RECORDS_FOLDERS[is_full_game], [])


def read_manifest(folder: Path) -> Manifest | None:
    """One of an earlier format is given as the present one would say it, and stays as it is."""
    return read_manifest_file(folder / MANIFEST_FILE)


def read_manifest_file(path: Path) -> Manifest | None:
    if not path.exists():
        return None
    text = read_small_text(path, _LARGEST_MANIFEST)
    try:
        fields = json.loads(text)
        is_newer = fields["format_version"] > FORMAT_VERSION
        if fields["format_version"] == 1:
            fields = format_1.manifest_fields(fields)
        manifest = None if is_newer else Manifest(**fields)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        advice = "restore it, or delete it and copy the games to a new folder with diplo-gen import"
        raise InputError(f"{path} is damaged ({error!s:.200}); {advice}") from None
    if manifest is None:
        raise InputError(
            f"{path.parent} has format {fields['format_version']}, of a newer diplo-gen than "
            f"this one, which reads formats up to {FORMAT_VERSION}"
        )
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    text = json.dumps(dataclasses.asdict(manifest), indent=2, allow_nan=False)
    replace_file(folder / MANIFEST_FILE, f"{text}\n".encode())
