"""What `diplo-gen train` was asked to do, checked before TensorFlow loads."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.files import user_path
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.config.learner import LearnerSettings, split_settings
from diplo_gen.config.repeatable import unrepeatable
from diplo_gen.data.targets.rewards import id_of_reward
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.run_spec import RunSpec, with_lasting_names, with_seed
from diplo_gen.learning.training.checkpoint import Checkpoint, read_checkpoint
from diplo_gen.learning.training.folder import Layout, Stored, read_metrics, read_settings
from diplo_gen.models.model_folders import (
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
    settings_of,
    settled,
)

# Where training's defaults differ from those of `serve`.
TRAINING_HPARAMS = {"gamma": 0.96, "lambda_": 0.75, "advantage_fn": "v_trace", "record": "compact"}

# An attached learner has its server's. Only the second and third kinds may be given in their place.
SERVERS_OWN = ("map", "reward_fn", "gamma", "penalty_per_phase", "repeatable")
_OF_MATCHES = ("max_nb_years",)
_OF_V_TRACE = ("lambda_", "c_bar", "p_bar")

_NEWEST = ("bundled", "model")  # as `init`


@dataclass(frozen=True)
class Plan:
    """In `hparams`, a `model` or `search` without a path stands for the learner's versions."""

    layout: Layout
    stored: Stored  # for settings.json: what was given, now and at earlier starts
    settings: LearnerSettings
    hparams: HParams
    checkpoint: Checkpoint | None
    has_trained: bool  # If so, `init` and `imitate` are behind it.

    def generator_hparams(self) -> HParams:
        return self.hparams.replace(players=self.seated(self.hparams.players))

    def learner_hparams(self) -> HParams:
        """With the first seat's own settings."""
        return settings_of(parse_player(self.hparams.players[0])).over(self.hparams)

    def match_name(self, version: Path) -> str:
        """In matches it plays without search, at its seat's own temperature unless that is 0."""
        settings = settings_of(parse_player(self.hparams.players[0])).only("temperature")
        if settings.get("temperature"):
            return ModelPlayer(version, settings=settings).name
        return ModelPlayer(version).name

    def seated(self, names: Sequence[str]) -> list[str]:
        """With the learner's versions named by where they are now."""
        path = None if self.hparams.serving else self.layout.models.absolute()
        players = map(parse_player, names)
        return [(replace(it, path=path) if is_learner(it) else it).name for it in players]


def is_learner(player: object) -> TypeGuard[ModelPlayer]:
    return isinstance(player, ModelPlayer) and not player.path


def make_plan(
    layout: Layout, given_now: Mapping[str, Any], server: Mapping[str, Any] | None = None
) -> Plan:
    """The folder must have been upgraded. `server` has the hparams of one that runs already."""
    before, checkpoint = read_settings(layout), read_checkpoint(layout.checkpoint)
    if checkpoint and not before:
        raise InputError(f"{layout.settings} is missing; restore it, or choose another folder")
    before = before or Stored(secrets.token_hex(6), {})
    now = {hparam_key(key): value for key, value in given_now.items()}
    if str(now.get("init")).lower() in _NEWEST and before.given.get("init") in BUNDLED:
        del now["init"]  # It means the one that was the newest when the run began.
    settings, rest = split_settings(_with_own_model(before.given | now, now, layout))
    settings = _with_lasting_settings(settings)
    own = with_seed(as_hparams(TRAINING_HPARAMS | rest))
    hparams = own.replace(**_inherited(server, own, rest, now)) if server else own
    has_trained = bool(checkpoint or any(read_metrics(layout, "update")))
    if has_trained:
        _check_same_start(settings, split_settings(before.given)[0])
    else:
        _check_start(settings)
    _check_network(settings, hparams, checkpoint)
    _check(settings, hparams)
    if hparams.repeatable:
        _check_repeatable(settings, checkpoint, has_trained)

    lasting = with_lasting_names(own).model_dump(mode="json", include={*rest, "seed"})
    players = [parse_player(name).name for name in own.players]
    given = settings.model_dump(mode="json") | lasting | {"players": players}
    return Plan(layout, before._replace(given=given), settings, hparams, checkpoint, has_trained)


def find_init(text: str) -> Path:
    """The version folder that the setting `init` means."""
    path = BUNDLED.get(text) or Path(text)
    try:
        check_model_path(path)
    except InputError as error:
        raise InputError(f"init: {error}") from None
    return path if is_version_folder(path) else max(find_versions(path).items())[1]


def as_learners(names: Any) -> tuple[list[str], Path | None]:
    """The players with the learner in the place of the first one's model, and that model's path."""
    players = [*map(parse_player, as_hparams({"players": names}).players)]
    path = players[0].path if isinstance(players[0], ModelPlayer) else None
    own = (
        replace(it, path=None) if isinstance(it, ModelPlayer) and it.path == path else it
        for it in players
    )
    return [player.name for player in own], path


def _with_own_model(
    given: dict[str, Any], now: Mapping[str, Any], layout: Layout
) -> dict[str, Any]:
    """A first player `model:PATH` is fine-tuned: the learner starts from it, in its seats."""
    players, path = as_learners(given.get("players"))
    given = given | {"players": players}
    if path is None or path == layout.models.absolute():
        return given
    if now.get("init") and _lasting_init(str(now["init"])) != _lasting_init(str(path)):
        raise InputError(
            f"init and the first player, model:{path}, both give weights; leave one out"
        )
    return given | {"init": str(path)}


def _with_lasting_settings(settings: LearnerSettings) -> LearnerSettings:
    """Its names mean the same from another working folder, and in a later release."""
    names = {
        "optimizer": settings.optimizer_name(),
        "init": settings.init and _lasting_init(settings.init),
        "imitate": tuple(str(user_path(path).resolve()) for path in settings.imitate),
        "eval_opponent": settled(parse_player(settings.eval_opponent), HParams()).name,
    }
    return settings.model_copy(update=names)


def _lasting_init(text: str) -> str:
    if text.lower() in (*_NEWEST, *BUNDLED):
        return text.lower() if text.lower() in BUNDLED else NEWEST_BUNDLED
    path = user_path(text).resolve()
    return next((name for name, it in BUNDLED.items() if it.resolve() == path), str(path))


def _inherited(
    server: Mapping[str, Any], own: HParams, given: Mapping[str, Any], now: Mapping[str, Any]
) -> dict[str, Any]:
    def meaning(key: str, value: Any) -> Any:
        return id_of_reward(value) if key == "reward_fn" else value

    for key in SERVERS_OWN:
        if key in now and meaning(key, getattr(own, key)) != meaning(key, server[key]):
            raise InputError(
                f"the server's games have {key} {server[key]}, not {getattr(own, key)}; "
                "leave it out here, or give it to the server"
            )
    usual = (*_OF_MATCHES, *(_OF_V_TRACE if server["advantage_fn"] == own.advantage_fn else ()))
    return {key: server[key] for key in (*SERVERS_OWN, *(it for it in usual if it not in given))}


def _check_start(settings: LearnerSettings) -> None:
    if settings.init:
        find_init(settings.init)
    for path in map(Path, settings.imitate):
        if not path.exists():
            raise InputError(f"imitate: there is no file or folder {path}")


def _check_same_start(settings: LearnerSettings, before: LearnerSettings) -> None:
    for key in ("init", "imitate"):
        if (now := getattr(settings, key)) and now != getattr(_with_lasting_settings(before), key):
            raise InputError(
                f"this run has its weights already, and did not start with that {key}; "
                "leave it out to go on, or choose another folder"
            )


def _check_repeatable(
    settings: LearnerSettings, checkpoint: Checkpoint | None, has_trained: bool
) -> None:
    if settings.minutes:
        raise unrepeatable("minutes", "the schedules would follow the clock; give versions")
    if settings.experience_replay:
        raise unrepeatable("experience_replay", "replay's window moves as play goes on")
    if ":" in str(settings.network):
        reason = "TensorFlow's sums and random draws depend on its threads, and on restarts"
        raise unrepeatable("a network of your own", reason)
    if has_trained and not checkpoint:
        raise unrepeatable("a lost checkpoint", "restore it, or choose another folder")


def _check_network(
    settings: LearnerSettings, hparams: HParams, checkpoint: Checkpoint | None
) -> None:
    if settings.network not in (None, "joint", "independent") and ":" not in str(settings.network):
        raise unknown_name("network", settings.network, ("joint", "independent", "module:Class"))
    for key, then in checkpoint.network.items() if checkpoint else ():
        if (now := getattr(settings, key)) not in (None, then):
            raise InputError(
                f"this run's checkpoint has {key} {then}, not {now}; choose another folder"
            )
    if hparams.adapter not in ("auto", "native"):
        raise InputError("train serves its network through our own signatures; leave adapter out")
    network = checkpoint.network["network"] if checkpoint else settings.network or "joint"
    if network == "joint" and hparams.adapter != "auto":
        raise InputError(
            "the joint network has only the signature sample_orders; leave adapter out, "
            "or give --network independent"
        )


def _check(settings: LearnerSettings, hparams: HParams) -> None:
    players = fill_seats([*map(parse_player, hparams.players)], len(load_map(hparams.map).powers))
    first = settings_of(players[0])
    # A learner that took an opponent's orders for its own would learn from the wrong policy.
    for seat, player in enumerate(players[: hparams.learner_seats or 0], 1):
        if is_learner(players[0]) and not is_learner(player):
            raise InputError(
                f"learner_seats is {hparams.learner_seats}, but seat {seat} is {player.name}'s; "
                "name the learner's model first, once for each of its seats"
            )
        if settings_of(player).only("temperature") != first.only("temperature"):
            raise InputError(
                f"learner_seats is {hparams.learner_seats}, but seat {seat} has another "
                "temperature than the first, and train learns from one"
            )
    if hparams.advantage_fn != TRAINING_HPARAMS["advantage_fn"]:
        raise InputError("train corrects for lag with v_trace; leave advantage_fn out")
    if first.over(hparams).temperature == 0 and not is_search(players[0]):
        raise InputError("at temperature 0 nothing is explored, so train could learn nothing")
    RunSpec("", hparams).make_setup()
    if settings.target_score and not settings.eval_every:
        raise InputError("target_score needs evaluation games, but eval_every is 0")
    if settings.eval_every:
        make_player(settings.eval_opponent)
