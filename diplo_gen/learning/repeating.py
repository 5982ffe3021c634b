"""What a run.json says of how to play its run again, and what has changed since."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from diplo_gen import __version__
from diplo_gen.base.errors import InputError
from diplo_gen.config.repeatable import FREE_KEYS
from diplo_gen.data.store.figure_log import read_json_lines
from diplo_gen.data.store.layout import CHANGES_FILE, MANIFEST_FILE, Manifest, read_manifest_file
from diplo_gen.generator.weights import weights_at
from diplo_gen.learning.training.folder import Layout, read_settings
from diplo_gen.play.players.players import ModelPlayer, parse_player

_COMMAND_OF_PURPOSE = {"games": "run", "stream": "serve", "training": "train"}
_FIRST_VERSION = "0.1.0"  # It recorded no commands.


class Recipe(NamedTuple):
    command: str  # run, serve or train
    settings: dict[str, Any]  # the hparams, and those of `train`
    num_games: int | None
    differences: list[str]  # Each is a reason why the run may not come out the same.


def read_recipe(path: Path) -> Recipe:
    """`path` is a run.json or its folder. Raises InputError if the run cannot be played again."""
    path = path / MANIFEST_FILE if path.is_dir() else path
    if not (manifest := read_manifest_file(path)):
        raise InputError(f"there is no {path}")
    try:
        return _recipe_of(manifest, path.parent)
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r:.200})") from None


def _recipe_of(manifest: Manifest, folder: Path) -> Recipe:
    stored = read_settings(Layout(folder, folder / "models"))
    of_train = stored.given if stored else next(iter(manifest.learner_settings), None)
    names = list(dict.fromkeys(map(_name_of, manifest.commands)))
    names = [name for name in names if name != "repeat"]
    if _is_of_first_release(manifest):
        names.insert(0, "train" if stored else "run" if manifest.num_games else "serve")
    if manifest.hparams is None or not names or names[0] not in _COMMAND_OF_PURPOSE.values():
        raise InputError(f"the run in {folder} was not begun by run, serve or train")
    command, settings = names[0], manifest.hparams
    if command == "train":
        if of_train is None:
            raise InputError(f"{folder} lacks learner/settings.json, and its run never learnt")
        settings = settings | of_train
    differences = [
        *_find_other_packages(manifest),
        *_find_other_models(manifest, command, settings),
        *(f"{name} also wrote to the run, and is left out" for name in names if name != command),
    ]
    if len(manifest.learner_settings) > 1 and command == "train":
        differences.append("the learner's settings were changed as it ran")
    changes = read_json_lines(folder / CHANGES_FILE)
    if changed := {key for change in changes for key in change["hparams"]} - FREE_KEYS:
        differences.append(f"{', '.join(sorted(changed))} changed as it ran; the last values hold")
    if command != "run" and not settings.get("repeatable"):
        differences.append("it was not repeatable, so its quotas depended on timing")
    return Recipe(command, settings, manifest.num_games, list(dict.fromkeys(differences)))


def _is_of_first_release(manifest: Manifest) -> bool:
    return manifest.format_version == 1 or manifest.upgraded is not None


def _name_of(command: Mapping[str, Any]) -> str:
    words = command["command"]
    return _COMMAND_OF_PURPOSE.get(command.get("purpose", "")) or str(words[:2][-1])


def _find_other_packages(manifest: Manifest) -> Iterator[str]:
    versions = [command["version"] for command in manifest.commands]
    for version in [_FIRST_VERSION, *versions] if _is_of_first_release(manifest) else versions:
        if version != __version__:
            yield f"it was played by diplo-gen {version}, and this is {__version__}"


def _find_other_models(manifest: Manifest, name: str, settings: Mapping[str, Any]) -> Iterator[str]:
    hparams = manifest.hparams or {}
    first = parse_player(hparams["players"][0])
    learners = ModelPlayer(first.path).name if isinstance(first, ModelPlayer) else None
    for command in manifest.commands:
        # `train` makes its own versions, and a server's learner has made others by a restart.
        is_learning = name == "train" or (name == "serve" and command["offset"] > 1)
        models = command.get("models", {})
        played = {model: models[model] for model in models if not is_learning or model != learners}
        for model, then in (played | command.get("init", {})).items():
            player = parse_player(model)
            now = (
                weights_at(player.path) if isinstance(player, ModelPlayer) and player.path else None
            )
            if now != then:
                yield f"{model} had {_describe(then)}, and now has {_describe(now)}"
        if not settings.get("init"):
            for model in command.get("init", {}):
                yield f"it began from {model}, which was among its versions; give --init"
    if hparams.get("serving"):
        yield f"the models at {hparams['serving']} cannot be checked, since no digest was recorded"


def _describe(weights: Mapping[str, Any] | None) -> str:
    if weights is None:
        return "no files"
    version = "" if weights["version"] is None else f"version {weights['version']} with "
    return f"{version}the digest {weights['digest']}"
