"""Which runs differ only in their seed, and what tells such groups apart."""

import contextlib
import itertools
import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text
from diplo_gen.config.hparams import HParams, Role, keys_with
from diplo_gen.config.learner import split_settings
from diplo_gen.data.store.layout import CHANGES_FILE, Manifest
from diplo_gen.data.store.run_reader import RunReader
from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.play.players.players import ModelPlayer, parse_player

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
    differing: set[str] = set()
    for one, other in itertools.combinations(filter(None, settings.values()), 2):
        unequal = {key for key in one.keys() & other.keys() if one[key] != other[key]}
        differing |= unequal or one.keys() ^ other.keys()
    return {
        name: ", ".join(
            f"{key}={_as_text(values[key])}" for key in sorted(differing & values.keys())
        )
        for name, values in settings.items()
    }


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return _printable(value)
    return _printable(json.dumps(value, ensure_ascii=False, sort_keys=True))


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _settings_of(reader: RunReader) -> dict[str, Any] | None:
    """Without the seed, or where on the disk the run and its learner's versions are."""
    manifest = reader.manifest()
    if manifest.hparams is None:
        return None
    # A folder from an older release lacks the newer hparams.
    settings = HParams().model_dump() | manifest.hparams
    stated = [*map(_named_apart, manifest.learner_settings)]
    path = reader.folder / _LEARNER_SETTINGS
    if is_trained := path.exists():  # `train` has a model server of its own, on any free port.
        settings |= _read_settings(path) | {"serving": None}
    elif stated:
        settings |= stated[-1]
    settings["changes"] = _changes_of(reader.folder) + [
        _unlike(earlier, stated[-1]) for earlier in stated if earlier != stated[-1]
    ]
    weights = _weights_of(manifest)
    if learner := _find_learner(reader):
        own = weights.pop(learner.name, None)
        if own and not is_trained:  # It may have gone on from another seed's versions.
            settings["first_version"] = own[0]["version"]
    for name, found in weights.items():  # A path may hold other weights by the next run.
        settings[f"digest of {name}"] = " then ".join(dict.fromkeys(it["digest"] for it in found))
    return without_places(reader, settings | {"seed": None})


def without_places(reader: RunReader, named: Mapping[str, Any]) -> dict[str, Any]:
    """With a word for each path that is this run's alone, in the keys and in the values."""
    text, learner = json.dumps(named), _find_learner(reader)
    for place, word in ((learner and learner.path, "LEARNER"), (reader.folder.resolve(), "DIR")):
        if place:
            text = re.sub(re.escape(json.dumps(str(place))[1:-1]) + r'(?=[/("]|@\d)', word, text)
    return dict(json.loads(text))


def _find_learner(reader: RunReader) -> ModelPlayer | None:
    """The model that a learner has published to. Like `--out`, its folder is one seed's own."""
    manifest = reader.manifest()
    player = parse_player((manifest.hparams or {}).get("players", ["model"])[0])
    if not isinstance(player, ModelPlayer):
        return None
    model = ModelPlayer(player.path)
    if (reader.folder / _LEARNER_SETTINGS).exists():
        return model
    for command in manifest.commands:
        version = command.get("models", {}).get(model.name, {}).get("version")
        if command.get("purpose") == "stream" and version is not None:
            with reader.index() as index:
                return model if index.has_other_version_than(version) else None
    return None


def _weights_of(manifest: Manifest) -> dict[str, list[dict[str, Any]]]:
    """By the name of each model that is not bundled, as each command found them."""
    found = defaultdict(list)
    for command in manifest.commands:
        for name, weights in (command.get("models", {}) | command.get("init", {})).items():
            if name not in BUNDLED:
                found[name].append(weights)
    return found


def _unlike(earlier: Mapping[str, Any], last: Mapping[str, Any]) -> dict[str, Any]:
    return {key: earlier.get(key) for key in {*earlier, *last} if earlier.get(key) != last.get(key)}


def _named_apart(stated: Mapping[str, Any]) -> dict[str, Any]:
    """Without the seed. A learner's `batch_size` must not hide the server's."""
    taken = {*HParams.model_fields, "changes", "first_version"}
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
