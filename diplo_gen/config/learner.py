"""The settings of `diplo-gen train` that are not hparams. Where DipNet has a name, it is used."""

from collections.abc import Mapping
from typing import Any, Literal

import pydantic
from pydantic import Field

from diplo_gen.base.errors import InputError
from diplo_gen.base.numbers import as_plain
from diplo_gen.config.hparams import hparam_key
from diplo_gen.config.values import STRICT, Paths, PathText, PlayerName, Whole, describe_mistake

USUAL_ACCEPTANCE_RATE = 0.55


class LearnerSettings(pydantic.BaseModel):
    model_config = STRICT

    # The budget. Schedules run over it, or over 1,000 versions if there is none.
    versions: Whole | None = Field(None, ge=1, description="Stop after this many updates in all.")
    minutes: float | None = Field(None, gt=0, description="Stop after this long in all.")
    target_score: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Stop when the evaluation score, over 100 games or more, reaches this.",
    )

    # The network
    network: str | None = Field(
        None, description="joint, independent, or module:Class. joint if not set."
    )
    width: Whole | None = Field(
        None, ge=1, le=1024, description="The network's. That of `init` if not set, or 16."
    )
    blocks: Whole | None = Field(
        None, ge=1, le=64, description="The network's. That of `init` if not set, or 3."
    )
    outlook_blocks: Whole | None = Field(
        None,
        ge=0,
        le=64,
        description="Further blocks, which read a forecast of the phase's orders. That of `init` "
        "if not set, or 0.",
    )
    init: PathText | None = Field(
        None, description="A new network's weights: a version's folder, or a bundled model's name."
    )
    kl_coeff: float = Field(
        0.0, ge=0, description="The pull toward the policy that self-play started from."
    )

    # PPO
    optimizer: Literal["adam", "soap", "natural"] | None = Field(
        None,
        description="adam; soap, which follows the principal axes of each matrix; or natural, "
        "which also takes longer steps along the flat ones. If not set, natural, or adam for a "
        "network of your own.",
    )
    learning_rate: float = Field(
        4e-3,
        gt=0,
        description="The step size. It falls to a twentieth over the budget's second half.",
    )
    minibatch_size: Whole = Field(1024, ge=1, description="The transitions of a step, roughly.")
    nb_mini_epochs: Whole = Field(1, ge=1, le=100, description="Passes over an update's games.")
    epsilon: float = Field(0.2, gt=0, lt=1, description="PPO's clip on each order's ratio.")
    value_coeff: float = Field(0.5, ge=0, description="The weight of the value loss.")
    size_exponent: float = Field(
        1.0,
        ge=0,
        le=2,
        description="A power's advantages and value errors are divided by (1 + its centres) to "
        "this power. With 1, small powers learn as much as large ones.",
    )
    max_gradient_norm: float = Field(1.0, gt=0, description="Longer gradients are cut to this.")
    experience_replay: float = Field(
        0.0, ge=0, lt=1, description="The share of phases that come from replayed games."
    )
    replay_window: Whole = Field(1000, ge=1, description="Replay draws on this many last games.")

    # Exploration
    entropy_coeff: float = Field(0.02, ge=0, description="The entropy bonus at the start.")
    final_entropy_coeff: float = Field(
        0.0, ge=0, description="The entropy bonus at the end of the budget."
    )
    spread_coeff: float = Field(
        0.0,
        ge=0,
        description="A bonus for the mean log-probability of a unit's options. Unlike the entropy "
        "bonus, it revives an order that has become very unlikely.",
    )
    opening_exploration: float = Field(
        1.0,
        ge=0,
        description="Both bonuses are so many times as large in the first spring. Each half year "
        "later, the factor is half as far from 1.",
    )
    initial_temperature: float | None = Field(
        None,
        gt=0,
        description="The network's own temperature at the start. If not set, that of the model "
        "which the run starts from, or 1.",
    )
    final_temperature: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The network's own temperature at the end of the budget. If not set, 0.5, or "
        "the first if that is lower.",
    )

    # Before self-play
    imitate: Paths = Field(
        (), description="Game files or run folders whose orders a new network learns first."
    )
    imitate_epochs: Whole = Field(1, ge=1, description="Passes over the games of `imitate`.")

    # Evaluation
    eval_every: Whole = Field(25, ge=0, description="Versions between evaluations. 0: none.")
    nb_evaluation_games: Whole = Field(100, ge=1, description="The games of each evaluation.")
    eval_opponent: PlayerName = Field("dumbbot", description="The player of the six other seats.")
    gate: Whole = Field(
        0,
        ge=0,
        description="With N, every Nth version meets the one in play, and replaces it only if it "
        "wins. 0: every version plays.",
    )
    gate_games: Whole = Field(700, ge=7, description="The most games of a match at the gate.")
    acceptance_rate: float = Field(
        USUAL_ACCEPTANCE_RATE, gt=0, lt=1, description="The a / (a + b) that passes the gate."
    )

    # Versions on disk
    keep_versions: Whole = Field(5, ge=2, description="The newest versions that are not pruned.")
    keep_every: Whole = Field(
        0,
        ge=0,
        description="With N, versions 1, N + 1, 2N + 1 and so on are never pruned. 0: none.",
    )

    def optimizer_name(self) -> str:
        """The scales of `natural` were measured on our networks alone."""
        return self.optimizer or ("adam" if ":" in str(self.network) else "natural")

    def temperatures(self) -> tuple[float, float]:
        """At the start and at the end of the budget."""
        first = self.initial_temperature or 1
        return first, self.final_temperature or min(first, 0.5)

    def describe_budget(self) -> str:
        limits = [
            f"{limit:g} {unit}"
            for limit, unit in ((self.versions, "updates"), (self.minutes, "minutes"))
            if limit
        ]
        return f"of {' or '.join(limits)}" if limits else "no budget"


def split_settings(given: Mapping[str, Any]) -> tuple[LearnerSettings, dict[str, Any]]:
    """The learner's own settings, validated, and the rest, which should be hparams."""
    rest = {hparam_key(key): as_plain(value) for key, value in given.items()}
    own = {key: rest.pop(key) for key in LearnerSettings.model_fields if key in rest}
    try:
        values = {key: value for key, value in own.items() if value not in (None, "")}
        return LearnerSettings.model_validate(values), rest
    except pydantic.ValidationError as error:
        raise InputError(describe_mistake(error, own)) from None
