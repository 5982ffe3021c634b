"""Which runs differ only in their seed, and what tells such groups apart."""

import contextlib
import itertools
import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text
from diplo_gen.config.hparams import HParams, Role, keys_with
from diplo_gen.config.learner import split_settings
from diplo_gen.data.store.layout import CHANGES_FILE
from diplo_gen.data.store.run_reader import RunReader

log = logging.getLogger(__name__)

_LEARNER_SETTINGS = "learner/settings.json"


def group_runs(readers: Sequence[RunReader]) -> dict[str, list[RunReader]]:
    """By name, in the order given. A folder of imported games stands alone."""
    alike: dict[object, list[RunReader]] = {}
    for reader in readers:
        settings = _settings_of(reader)
        key = reader if settings is None else json.dumps(settings, sort_keys=True)
        alike.setdefault(key, []).append(reader)
    names = name_runs(readers)
    groups = {}
    for runs in alike.values():
        name = " + ".join(names[run] for run in runs)
        if len(set(map(_seeds_of, runs))) == len(runs):
            groups[name] = runs
        else:
            # They are copies, or something else was varied, and then nothing says which belong.
            log.warning(
                "%s are not averaged, since some share their seed and all known settings; "
                "a learner states its own with log_settings",
                name,
            )
            groups |= {names[run]: [run] for run in runs}
    return groups


def _seeds_of(reader: RunReader) -> str:
    """The server's, and the learner's if it has stated one."""
    manifest = reader.manifest()
    server, learner = manifest.hparams or {}, next(iter(manifest.learner_settings), {})
    return json.dumps([server.get("seed"), learner.get("seed", server.get("seed"))])


def name_runs(readers: Sequence[RunReader]) -> dict[RunReader, str]:
    """Each by its path from the folder that holds them all."""
    paths = {reader: reader.folder.resolve() for reader in readers}
    root = Path(os.path.commonpath([path.parent for path in paths.values()]))
    return {reader: _printable(str(path.relative_to(root))) for reader, path in paths.items()}


def label_groups(groups: Mapping[str, Sequence[RunReader]]) -> dict[str, str]:
    """Of each group, the settings that another group has otherwise, as "gamma=0.9, width=64"."""
    settings = {name: _settings_of(runs[0]) or {} for name, runs in groups.items()}
    differing = {
        key
        for one, other in itertools.combinations(settings.values(), 2)
        for key in one.keys() & other.keys()
        if one[key] != other[key]
    }
    return {
        name: ", ".join(
            f"{key}={_as_text(values[key])}" for key in sorted(differing & values.keys())
        )
        for name, values in settings.items()
    }


def _as_text(value: object) -> str:
    return _printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _settings_of(reader: RunReader) -> dict[str, Any] | None:
    """Without the seed or the run's own place on the disk."""
    if (stored := reader.manifest().hparams) is None:
        return None
    # A folder from an older release lacks the newer hparams.
    settings = HParams().model_dump() | stored
    changes = _changes_of(reader.folder)
    path = reader.folder / _LEARNER_SETTINGS
    if path.exists():  # `train` has a model server of its own, on any free port.
        settings |= _read_settings(path) | {"serving": None}
    elif stated := [*map(_named_apart, reader.manifest().learner_settings)]:
        settings |= stated[-1]
        changes += [earlier for earlier in stated if earlier != stated[-1]]
    settings["changes"] = changes
    text = json.dumps(settings | {"seed": None}, sort_keys=True)
    own_folder = json.dumps(str(reader.folder.resolve()))[1:-1]
    text = text.replace(f"{own_folder}/", "DIR/").replace(f'{own_folder}"', 'DIR"')
    return dict(json.loads(text))


def _named_apart(stated: Mapping[str, Any]) -> dict[str, Any]:
    """Without the seed. A learner's `batch_size` must not hide the server's."""
    taken = {*HParams.model_fields, "changes"}
    return {
        f"learner_{key}" if key in taken else key: value
        for key, value in stated.items()
        if key != "seed"
    }


def _changes_of(folder: Path) -> list[dict[str, Any]]:
    """What the hparams that decide the games were before each change, whenever that came."""
    changes, ignored = [], keys_with(Role.DELIVERY)
    with contextlib.suppress(OSError), (folder / CHANGES_FILE).open("rb") as lines:
        for line in lines:
            with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):  # torn
                before = json.loads(line)["before"]
                changes.append({key: it for key, it in before.items() if key not in ignored})
    return [*filter(None, changes)]


def _read_settings(path: Path) -> dict[str, Any]:
    """The learner's own. The hparams beside them are in run.json too."""
    text = read_small_text(path)
    try:
        return split_settings(dict(json.loads(text)))[0].model_dump()
    except (ValueError, TypeError, InputError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
