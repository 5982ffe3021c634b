"""Reads hparams from YAML or JSON."""

from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.config.documents import read_document
from diplo_gen.config.hparams import hparam_key

_MAY_BE_NESTED = ("start_strategy", "league", "players", "eval_opponent")


def read_hparams_file(path: Path) -> dict[str, Any]:
    """The file's settings, not yet validated."""
    given = read_document(path)
    if not isinstance(given, dict):
        raise InputError(f"{path} should hold settings as 'name: value'")
    settings: dict[str, Any] = {}
    for key, value in zip(map(hparam_key, given), given.values(), strict=True):
        if key in settings:
            raise InputError(f"{path}: {key:.80} is set twice")
        items = value if isinstance(value, list) else [value]
        if key not in _MAY_BE_NESTED and any(isinstance(it, dict | list) for it in items):
            raise InputError(
                f"{path}: {key:.80} should be a value or a list of values; hparams are not nested"
            )
        settings[key] = value
    return settings
