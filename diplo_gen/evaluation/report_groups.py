"""Which runs of a report differ only in seed, and what each such group is called."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diplo_gen.analysis.library import Library
from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.config.text import read_small_text

_LEARNER_SETTINGS = "learner/settings.json"


def group_runs(libraries: Sequence[Library]) -> dict[str, list[Library]]:
    """By name, in the order given. A folder of imported games stands alone."""
    groups: dict[object, list[Library]] = {}
    for library in libraries:
        groups.setdefault(_settings_of(library) or library, []).append(library)
    paths = [library.folder.resolve() for library in libraries]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    return {
        " + ".join(_printable(run.folder.resolve().relative_to(root)) for run in runs): runs
        for runs in groups.values()
    }


def _printable(path: Path) -> str:
    return str(path).encode(errors="replace").decode()


def _settings_of(library: Library) -> str | None:
    """As text to compare, without the seed or the run's own place on the disk."""
    if (stored := library.manifest().hparams) is None:
        return None
    # A folder from an older release lacks the newer hparams.
    settings = HParams().model_dump() | stored
    path = library.folder / _LEARNER_SETTINGS
    if path.exists():  # `train` has a model server of its own, on any free port.
        settings |= _read_settings(path) | {"serving": None}
    text = json.dumps(settings | {"seed": None}, sort_keys=True)
    own_folder = json.dumps(str(library.folder.resolve()))[1:-1]
    return text.replace(f"{own_folder}/", "DIR/").replace(f'{own_folder}"', 'DIR"')


def _read_settings(path: Path) -> dict[str, Any]:
    text = read_small_text(path)
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
