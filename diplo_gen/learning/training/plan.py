"""What `diplo-gen train` was asked to do, checked before TensorFlow loads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.config.learner import LearnerSettings, split_settings
from diplo_gen.generator.run_spec import RunSpec, with_seed
from diplo_gen.learning.training.checkpoint import Checkpoint, read_checkpoint
from diplo_gen.play.players.players import (
    ModelPlayer,
    is_search,
    make_player,
    parse_player,
)

# Where training's defaults differ from those of `serve`.
TRAINING_HPARAMS = {"gamma": 0.96, "lambda_": 0.75, "advantage_fn": "v_trace", "record": "compact"}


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
    given = dict(checkpoint.settings) if checkpoint else {}
    given |= {hparam_key(key): value for key, value in given_now.items()}
    settings, rest = split_settings(given)
    hparams = with_seed(as_hparams(TRAINING_HPARAMS | rest))
    _check(settings, hparams, is_new=checkpoint is None)
    return Plan(layout, given | {"seed": hparams.seed}, settings, hparams, checkpoint)


def _check(settings: LearnerSettings, hparams: HParams, is_new: bool) -> None:
    if hparams.adapter != "native":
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
