"""What `diplo-gen train` was asked to do, checked before TensorFlow loads."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.files import user_path
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.config.hparams_file import read_hparams_file
from diplo_gen.config.learner import LearnerSettings, split_settings
from diplo_gen.data.store.layout import read_manifest
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.run_spec import RunSpec, with_seed
from diplo_gen.learning.training.checkpoint import Checkpoint, Progress, read_checkpoint
from diplo_gen.models.embedded_server.model_folders import (
    BUNDLED,
    NEWEST_BUNDLED,
    check_model_path,
    find_versions,
    is_version_folder,
)
from diplo_gen.play.players.players import (
    ModelPlayer,
    fill_seats,
    is_search,
    make_player,
    parse_player,
)

# Where training's defaults differ from those of `serve`.
TRAINING_HPARAMS = {"gamma": 0.96, "lambda_": 0.75, "advantage_fn": "v_trace", "record": "compact"}
SETTINGS_FILE, METRICS_FILE = "settings.json", "metrics.jsonl"  # in the learner's folder


@dataclass(frozen=True)
class Layout:
    out: Path
    models: Path  # the base path that a model server watches

    @property
    def learner(self) -> Path:
        return self.out / "learner"

    @property
    def checkpoint(self) -> Path:
        return self.learner / "checkpoint.npz"

    @property
    def best(self) -> Path:
        return self.out / "best"


@dataclass(frozen=True)
class Plan:
    layout: Layout
    given: dict[str, Any]  # now and at earlier starts
    settings: LearnerSettings
    hparams: HParams
    checkpoint: Checkpoint | None

    def moved(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """A folder's hparams name the learner's versions by a path, which moves with the run."""
        if stored.get("learner_seats") is None:  # Earlier releases counted opponents' seats too.
            stored = {**stored, "learner_seats": self.hparams.learner_seats}
        then, given = as_hparams(stored).players, map(parse_player, self.hparams.players)
        if len(then) != len(self.hparams.players):
            return dict(stored)
        players = [
            now
            if isinstance(it, ModelPlayer)
            and not it.path
            and is_search(parse_player(old)) == it.searches
            and isinstance(parse_player(old), ModelPlayer)
            else old
            for old, it, now in zip(then, given, self.generator_hparams().players, strict=True)
        ]
        return {**stored, "players": players}

    def generator_hparams(self) -> HParams:
        """With the learner's versions in the place of `model` and `search`."""
        if self.hparams.serving:
            return self.hparams
        models = self.layout.models.absolute()
        players = [
            replace(it, path=it.path or models) if isinstance(it, ModelPlayer) else it
            for it in map(parse_player, self.hparams.players)
        ]
        return self.hparams.replace(players=[player.name for player in players])


def make_plan(layout: Layout, given_now: Mapping[str, Any]) -> Plan:
    checkpoint = read_checkpoint(layout.checkpoint)
    given = dict(checkpoint.settings) if checkpoint else _recall_settings(layout)
    given |= {hparam_key(key): value for key, value in given_now.items()}
    given = _with_own_model(given, layout)
    if not checkpoint and recall_progress(layout, 2**63).nb_updates:
        given["init"] = None  # The run has lost its checkpoint, and goes on from its own versions.
    if (manifest := read_manifest(layout.out)) and (manifest.hparams or {}).get(
        "adapter"
    ) == "native":
        given.setdefault("adapter", "native")  # It was the default in the first release.
    settings, rest = split_settings(given)
    hparams = _with_own_seats(with_seed(as_hparams(TRAINING_HPARAMS | rest)))
    _check(settings, hparams, checkpoint)
    return Plan(layout, given | {"seed": hparams.seed}, settings, hparams, checkpoint)


def _with_own_model(given: dict[str, Any], layout: Layout) -> dict[str, Any]:
    """A first player `model:PATH` is fine-tuned: the learner starts from it, in its seats."""
    players = [*map(parse_player, as_hparams({"players": given.get("players")}).players)]
    path = players[0].path if players and isinstance(players[0], ModelPlayer) else None
    if path is None:
        return given
    own = (
        replace(it, path=None) if isinstance(it, ModelPlayer) and it.path == path else it
        for it in players
    )
    given = given | {"players": [player.name for player in own]}
    if path == layout.models.absolute():
        return given
    if given.get("init") and user_path(str(given["init"])).absolute() != path:
        raise InputError(
            f"init and the first player, {players[0].name}, both give weights; leave one out"
        )
    return given | {"init": str(path)}


def _with_own_seats(hparams: HParams) -> HParams:
    """A learner that took an opponent's orders for its own would learn from the wrong policy."""
    nb_seats = len(load_map(hparams.map).powers)
    players = fill_seats([*map(parse_player, hparams.players)], nb_seats)
    is_own = [isinstance(it, ModelPlayer) and not it.path for it in players]
    if all(is_own) or not is_own[0]:
        return hparams
    nb_own = is_own.index(False)
    if (hparams.learner_seats or 0) > nb_own:
        raise InputError(
            f"learner_seats is {hparams.learner_seats}, but seat {nb_own + 1} is "
            f"{players[nb_own].name}'s; name the learner's model first, once for each of its seats"
        )
    is_open = hparams.mode == "self-play" and not hparams.learner_seats
    return hparams.replace(learner_seats=nb_own) if is_open else hparams


def find_init(text: str) -> Path:
    """The version folder that the setting `init` means."""
    if text.lower() in ("bundled", "model", *BUNDLED):
        return BUNDLED.get(text.lower(), BUNDLED[NEWEST_BUNDLED])
    path = user_path(text)
    try:
        check_model_path(path)
    except InputError as error:
        raise InputError(f"init: {error}") from None
    return path if is_version_folder(path) else max(find_versions(path).items())[1]


def _recall_settings(layout: Layout) -> dict[str, Any]:
    """What the folder's other files still say of a run that has lost its checkpoint."""
    path = layout.learner / SETTINGS_FILE
    if not path.exists():
        return {}
    settings = read_hparams_file(path) | {"imitate": None, "init": None}
    manifest = read_manifest(layout.out)
    if manifest and manifest.hparams:
        stored = as_hparams(manifest.hparams)
        first = parse_player(stored.players[0])
        own = first.path if isinstance(first, ModelPlayer) else None
        players = [
            replace(it, path=None) if isinstance(it, ModelPlayer) and it.path == own else it
            for it in map(parse_player, stored.players)
        ]
        settings |= stored.model_dump() | {"players": [player.name for player in players]}
    return settings


def recall_progress(layout: Layout, version: int) -> Progress:
    """How far a run that has lost its checkpoint had come with this version, by its metrics."""
    progress = Progress(version)
    with contextlib.suppress(OSError), (layout.learner / METRICS_FILE).open("rb") as lines:
        for line in lines:
            with contextlib.suppress(ValueError, KeyError, TypeError):  # A line may be torn.
                figures = json.loads(line)
                if figures["kind"] == "update" and figures["version"] <= version:
                    progress.nb_updates += 1
                    progress.seconds, progress.nb_games = figures["seconds"], figures["games"]
                    progress.nb_transitions = figures["transitions"]
                elif (layout.best / str(figures["version"])).is_dir():
                    progress.best_score = figures["recent_score"]
                    progress.best_version, progress.games_to_best = (
                        figures["version"],
                        figures["games"],
                    )
    return progress


def _check(settings: LearnerSettings, hparams: HParams, checkpoint: Checkpoint | None) -> None:
    is_new = checkpoint is None
    then_network = checkpoint.network["network"] if checkpoint else "joint"
    if settings.network not in (None, "joint", "independent") and ":" not in str(settings.network):
        raise unknown_name("network", settings.network, ("joint", "independent", "module:Class"))
    if (settings.network or then_network) == "joint" and hparams.adapter != "auto":
        raise InputError(
            "the joint network has only the signature sample_orders; leave adapter out, "
            "or give --network independent"
        )
    for key, then in checkpoint.network.items() if checkpoint else ():
        if (now := getattr(settings, key)) not in (None, then):
            raise InputError(
                f"this run's checkpoint has {key} {then}, not {now}; choose another folder"
            )
    if settings.init and is_new:
        find_init(settings.init)
    if hparams.adapter not in ("auto", "native"):
        raise InputError("train learns the bundled network, whose adapter is native")
    if hparams.advantage_fn != TRAINING_HPARAMS["advantage_fn"]:
        raise InputError("train corrects for lag with v_trace; leave advantage_fn out")
    if hparams.temperature == 0 and not is_search(parse_player(hparams.players[0])):
        raise InputError("at temperature 0 nothing is explored, so train could learn nothing")
    RunSpec("", hparams).make_setup()
    if settings.target_score and not settings.eval_every:
        raise InputError("target_score needs evaluation games, but eval_every is 0")
    if settings.eval_every:
        make_player(settings.eval_opponent)
    for path in map(user_path, settings.imitate if is_new else ()):
        if not path.exists():
            raise InputError(f"imitate: there is no file or folder {path}")
