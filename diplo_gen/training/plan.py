"""What `diplo-gen train` was asked to do, checked before TensorFlow loads."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.config.learner import LearnerSettings, split_settings
from diplo_gen.config.text import user_path
from diplo_gen.generator.job import Job, with_seed
from diplo_gen.processes import count_cores
from diplo_gen.selfplay.players import MODEL_KINDS, make_player
from diplo_gen.training.checkpoint import Checkpoint, read_checkpoint

# Where training's defaults differ from those of `serve`.
TRAINING_HPARAMS = {"gamma": 0.96, "lambda_": 0.75, "advantage_fn": "v_trace", "record": "compact"}
# Decisions not yet delivered then come to about one quota, however many cores there are.
_UPDATE_PHASES, _GAMES_IN_PLAY, _FEWEST_GAMES_PER_WORKER = 16, 512, 32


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
        players = [f"{n}:{models}" if n in MODEL_KINDS else n for n in self.hparams.players]
        return self.hparams.replace(players=players)


def make_plan(layout: Layout, given_now: Mapping[str, Any]) -> Plan:
    checkpoint = read_checkpoint(layout.checkpoint)
    given = dict(checkpoint.settings) if checkpoint else {}
    given |= {hparam_key(key): value for key, value in given_now.items()}
    settings, rest = split_settings(given)
    hparams = with_seed(as_hparams(TRAINING_HPARAMS | rest))
    if hparams.max_policy_lag is None:
        hparams = _with_usual_sizes(hparams)
    _check(settings, hparams, is_new=checkpoint is None)
    return Plan(layout, given | {"seed": hparams.seed}, settings, hparams, checkpoint)


def _with_usual_sizes(hparams: HParams) -> HParams:
    if hparams.update_phases is None and not hparams.update_interval:
        hparams = hparams.replace(update_phases=_UPDATE_PHASES)
    games = max(_FEWEST_GAMES_PER_WORKER, _GAMES_IN_PLAY // (hparams.workers or count_cores()))
    return hparams.replace(games_per_worker=hparams.games_per_worker or games)


def _check(settings: LearnerSettings, hparams: HParams, is_new: bool) -> None:
    if hparams.adapter != "native":
        raise InputError("train learns the bundled network, whose adapter is native")
    if hparams.advantage_fn != TRAINING_HPARAMS["advantage_fn"]:
        raise InputError("train corrects for lag with v_trace; leave advantage_fn out")
    if hparams.temperature == 0 and not hparams.players[0].startswith("search"):
        raise InputError("at temperature 0 nothing is explored, so train could learn nothing")
    Job("", hparams).make_table()
    if settings.target_score and not settings.eval_every:
        raise InputError("target_score needs evaluation games, but eval_every is 0")
    if settings.eval_every:
        make_player(settings.eval_opponent)
    for path in map(user_path, settings.imitate if is_new else ()):
        if not path.exists():
            raise InputError(f"imitate: there is no file or folder {path}")
