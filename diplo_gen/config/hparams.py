"""The hparams: one validated, frozen object."""

import enum
import functools
import logging
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.numbers import as_plain
from diplo_gen.config.start_entries import Entry, as_stored, parse_entries
from diplo_gen.config.values import (
    STRICT,
    Addresses,
    Paths,
    PathText,
    Players,
    Seed,
    Weights,
    Whole,
    describe_mistake,
    folded,
    parse_weights,
)

log = logging.getLogger(__name__)

POWERS = ("AUSTRIA", "ENGLAND", "FRANCE", "GERMANY", "ITALY", "RUSSIA", "TURKEY")

# DipNet's settings for its learner. They are accepted so that its files work.
LEARNER_KEYS = frozenset(
    """
    avg_gradients beam_groups beam_width buffer_size clip_value_threshold draw_coeff draw_model_id
    entropy_coeff epsilon eval_every eval_mode eval_reward_fns experience_replay ignored_scope
    learning_rate lr_decay_factor max_buffer_items max_gradient_norm min_buffer_items model_id
    model_type nb_evaluation_games nb_mini_epochs replay_alpha sync_gradients training_mode
    value_coeff value_model_id
    """.split()
)


def power_named(name: object, powers: tuple[str, ...] = POWERS) -> str:
    """The power's name as the engine spells it."""
    spelled = str(name).strip().upper()
    if spelled not in powers:
        raise unknown_name("power", name, powers)
    return spelled


Mode = Annotated[Literal["self-play", "supervised", "staggered", "league"], folded("-")]
StartStrategy = Annotated[str | tuple[dict[str, Any], ...], BeforeValidator(as_stored)]


class Role(enum.Flag):
    """What may be done with an hparam. One without a role is fixed when its folder is started."""

    DELIVERY = enum.auto()  # It says how games are made, not which, so any restart may change it.
    CURRICULUM = enum.auto()  # A restart of `serve` may change it. `run` plays a fixed set.
    STEERED = enum.auto()  # `set` changes it in a running server.
    AGENT_INHERITS = enum.auto()  # An agent takes it from the run, unless it has its own.
    AGENT_SETS = enum.auto()  # An agent has its own, whatever the run's.
    START = enum.auto()  # It belongs to whoever draws the starts.
    MATCH = enum.auto()  # The matches of `train` take it from the run.


def _field(default: object, roles: Role, **constraints: Any) -> Any:
    return Field(default, json_schema_extra={"roles": roles.value}, **constraints)


# `generate_trajectory` asks for them in every game.
_entries_named = functools.lru_cache(maxsize=16)(parse_entries)


class HParams(pydantic.BaseModel):
    """The settings of a run, checked and frozen. docs/hparams.md lists its fields.

    Make one with `as_hparams`, which turns mistakes into one-line errors.
    """

    model_config = STRICT

    # Who plays
    players: Players = _field(
        ("model",),
        Role.AGENT_SETS,
        description="One player for all the seats; or two, the first against six of the second; "
        "or one for each seat. NAME(key=value,…) has its own temperature and search_*.",
    )
    mode: Mode = _field(
        "self-play",
        Role.AGENT_SETS,
        description="In self-play the learner has every seat that names the first player. In "
        "supervised, staggered and league it has the first, against a fixed model, a lagging copy, "
        "or a draw from `league`.",
    )
    learner_seats: Whole | None = Field(
        None,
        ge=1,
        description="How many seats are the learner's, from the first on. By `mode` if not set.",
    )
    staggered_versions: Whole = Field(
        500, ge=1, description="Versions between refreshes of the staggered opponent."
    )
    league: Weights = _field(
        "past=4,latest=1,dumbbot=1",
        Role.CURRICULUM | Role.STEERED | Role.AGENT_SETS,
        description="A league's weights for each seat: past, latest, a bot, model:PATH or a class.",
    )
    league_size: Whole = _field(
        4,
        Role.AGENT_SETS,
        ge=1,
        le=1000,
        description="The most past versions that a league has loaded.",
    )
    league_interval: Whole = _field(
        10, Role.AGENT_SETS, ge=1, description="Versions between a league's past ones."
    )
    league_decay: float = _field(
        1.0,
        Role.AGENT_SETS,
        ge=0,
        le=1,
        description="A past version's weight, over that of the next newer one.",
    )
    # Pydantic 2.7 would fill a validator's second argument, even one with a default.
    power: Annotated[str, BeforeValidator(lambda name: power_named(name))] | None = _field(
        None, Role.START, description="The first player's power. Random if not set."
    )
    map: Annotated[str, folded("_")] = _field(
        "standard",
        Role.AGENT_INHERITS | Role.MATCH,
        description="standard, standard_france_austria or standard_germany_italy.",
    )
    seed: Seed | None = _field(
        None, Role.AGENT_SETS, description="Decides every random draw. Random if not set."
    )
    repeatable: bool = _field(
        False,
        Role.MATCH,
        description="The seed decides every quota, and so `train`'s weights, at any number of "
        "workers and through a restart. Play is exactly one version behind the learner.",
    )

    # How games start and end
    start_strategy: StartStrategy = _field(
        "beginning",
        Role.CURRICULUM | Role.STEERED | Role.START,
        description="Where games start: a kind, weights such as beginning=5,uniform=3, or a list "
        "of entries. With expert_dataset, the default is uniform.",
    )
    expert_dataset: Paths = _field(
        (),
        Role.CURRICULUM | Role.START,
        description="Game files or run folders that uniform and backplay start from.",
    )
    backplay_window: Whole = _field(
        5,
        Role.CURRICULUM | Role.START,
        ge=1,
        description="How many of a won game's last phases backplay starts from.",
    )
    backplay_growth: Whole = _field(
        3,
        Role.CURRICULUM | Role.START,
        ge=0,
        description="The window grows by a phase every so many versions. 0: never.",
    )
    backplay_centers: Whole = _field(
        16,
        Role.CURRICULUM | Role.START,
        ge=0,
        le=34,
        description="The centres that make a game count as won for backplay.",
    )
    env_constructor: str | None = _field(
        None,
        Role.START,
        description="module:Class of an environment, which may change or end each game.",
    )
    max_nb_years: Whole = _field(
        35,
        Role.AGENT_INHERITS | Role.MATCH,
        ge=1,
        le=100,
        description="A game stops on reaching the year 1901 plus this.",
    )
    auto_draw: bool = _field(
        False, Role.AGENT_INHERITS, description="Powers vote at random on a draw, from 1906 on."
    )
    nb_thrashing_states: Whole = _field(
        0,
        Role.AGENT_INHERITS,
        ge=0,
        le=10_000,
        description="A game stops when a position recurs this often. 0: never.",
    )

    # Rewards and returns
    reward_fn: str = _field(
        "DefaultRewardFunction",
        Role.AGENT_INHERITS,
        description="A reward's name, or module:Class.",
    )
    advantage_fn: str = _field(
        "gae",
        Role.AGENT_INHERITS,
        description="monte_carlo, n_step, gae, v_trace, or module:Class.",
    )
    gamma: float = _field(0.99, Role.AGENT_INHERITS, ge=0, le=1, description="The discount.")
    lambda_: float = _field(
        0.9, Role.AGENT_INHERITS, ge=0, le=1, description="The trace decay of gae and v_trace."
    )
    nb_steps: Whole = _field(15, Role.AGENT_INHERITS, ge=1, description="The steps of n_step.")
    c_bar: float = _field(
        1.0, Role.AGENT_INHERITS, gt=0, description="v_trace's cap on ratios in the trace."
    )
    p_bar: float = _field(
        1.0, Role.AGENT_INHERITS, gt=0, description="v_trace's cap on ratios in each correction."
    )
    penalty_per_phase: float = _field(
        0.0,
        Role.AGENT_INHERITS,
        ge=-1e9,
        le=1e9,
        description="Subtracted from each reward when returns are computed. The recorded rewards "
        "are without it.",
    )

    # The model
    serving: Addresses | None = _field(
        None,
        Role.DELIVERY | Role.AGENT_SETS,
        description="HOST:PORT of TensorFlow Serving, or kserve://HOST:PORT of a server such as "
        "Triton, or several with commas, for the workers to share out. "
        "If not set, an embedded server starts.",
    )
    serving_folder: PathText | None = _field(
        None,
        Role.DELIVERY,
        description="The folder in which `serving` has player/ and opponent/. If set, the run "
        "copies the past versions that `mode` needs from player/ to opponent/.",
    )
    adapter: Annotated[str, folded("_")] = _field(
        "auto",
        Role.AGENT_INHERITS,
        description="How every model is asked: native (serving_default), dipnet, or module:name. "
        "With auto, each is asked through sample_orders if it has that, else as native.",
    )
    temperature: float = _field(
        1.0,
        Role.CURRICULUM | Role.STEERED | Role.AGENT_INHERITS | Role.MATCH,
        ge=0,
        le=1e6,
        description="Divides the logits, or those of a search's distribution. 0 is greedy.",
    )
    noise: float = _field(
        0.0, Role.AGENT_SETS, ge=0, le=1e9, description="For adapters whose model adds noise."
    )
    dropout_rate: float = _field(
        0.0,
        Role.AGENT_SETS,
        ge=0,
        lt=1,
        description="For adapters whose model drops out. Turns on player seeds.",
    )
    use_beam: bool = _field(
        False, Role.AGENT_SETS, description="For adapters whose model searches beams."
    )

    # The player `search`
    search_simulations: Whole = _field(
        8,
        Role.AGENT_INHERITS,
        ge=1,
        le=100_000,
        description="A search's budget. Each tries a power's sets of orders against the others'.",
    )
    search_candidates: Whole = _field(
        8,
        Role.AGENT_INHERITS,
        ge=1,
        le=256,
        description="The most sets of orders that a power has at a node.",
    )
    search_depth: Whole = _field(
        1, Role.AGENT_INHERITS, ge=1, le=100, description="The most phases to look ahead."
    )
    search_temperature: float = _field(
        1.0,
        Role.AGENT_INHERITS,
        gt=0,
        le=1e6,
        description="The temperature at which a search draws its candidates from the policy.",
    )
    search_kl: float = _field(
        0.03,
        Role.AGENT_INHERITS,
        ge=0,
        le=1e6,
        description="What a search pays, in reward, for each nat by which it leaves the policy. "
        "0: it is not held to the policy.",
    )

    # Throughput and delivery
    pool: Annotated[Literal["local", "ray"], folded("_")] = _field(
        "local",
        Role.DELIVERY,
        description="Where workers run: as processes here, or as actors on a Ray cluster.",
    )
    ray_address: str = _field(
        "auto", Role.DELIVERY, description="The Ray cluster to join, as for ray.init."
    )
    workers: Whole | None = _field(
        None, Role.DELIVERY, ge=1, le=1024, description="Worker processes. One a core if not set."
    )
    games_per_worker: Whole | None = _field(
        None,
        Role.DELIVERY | Role.AGENT_SETS,
        ge=1,
        le=100_000,
        description="The most games that a worker has in play. If not set, 256; 64 with search, "
        "8 among bots; in `serve` and `train`, no more than keep the quota's decisions fresh.",
    )
    worker_timeout: float = _field(
        30.0,
        Role.DELIVERY | Role.MATCH,
        ge=1,
        description="A worker that is silent for this many seconds is replaced.",
    )
    batch_size: Whole = _field(
        64,
        Role.DELIVERY | Role.AGENT_SETS | Role.MATCH,
        ge=1,
        le=100_000,
        description="The most boards in a request.",
    )
    fixed_shapes: bool = _field(
        False,
        Role.DELIVERY | Role.AGENT_SETS | Role.MATCH,
        description="Pads requests to at most twelve shapes, for a model that compiles each one.",
    )
    nb_transitions_per_update: Whole = _field(
        32_768,
        Role.DELIVERY | Role.STEERED,
        ge=1,
        description="Play pauses when the learner has this many transitions pending.",
    )
    quotas_ahead: Whole = _field(
        0,
        Role.DELIVERY,
        ge=0,
        le=1000,
        description="Quotas that play may fill beyond the learner's, while it works or a version "
        "loads. At most max_policy_lag.",
    )
    update_interval: float = _field(
        0.0,
        Role.DELIVERY,
        ge=0,
        description="Cut a partial game once both this many seconds and five game years have "
        "passed. 0: never.",
    )
    update_phases: Whole | None = _field(
        None,
        Role.DELIVERY,
        ge=0,
        le=10_000,
        description="Cut a partial game after at most this many phases. 0: never. If not set, "
        "`serve` cuts every 32 and `train` every 16, where the returns can bootstrap.",
    )
    max_policy_lag: Whole | None = _field(
        None,
        Role.DELIVERY,
        ge=0,
        description="The most versions by which a decision may be behind when the learner "
        "reads its quota. If not set, 4 updates, or no limit with games_per_worker.",
    )
    max_disk_gb: float = _field(
        20.0,
        Role.DELIVERY,
        gt=0,
        le=1e9,
        description="serve drops the oldest games of its own stream to stay within this.",
    )
    record: Annotated[Literal["full", "compact"], folded("_")] = _field(
        "full", Role.AGENT_INHERITS, description="compact leaves out what a reader can recompute."
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _start_from_the_experts(cls, given: Any) -> Any:
        given = as_plain(given)
        has_experts = isinstance(given, Mapping) and given.get("expert_dataset") not in (
            None,
            [],
            (),
        )
        return {"start_strategy": "uniform", **given} if has_experts else given

    @pydantic.model_serializer(mode="wrap")
    def _keep_the_beginning(
        self, dump: pydantic.SerializerFunctionWrapHandler, info: pydantic.SerializationInfo
    ) -> Any:
        """With experts it is not the default, so a dump without defaults must still have it."""
        dumped = dump(self)
        is_beginning = self.start_strategy == "beginning"
        if info.exclude_defaults and is_beginning and "expert_dataset" in dumped:
            dumped["start_strategy"] = self.start_strategy
        return dumped

    @property
    def league_weights(self) -> dict[str, float]:
        """The weights in `league`, by name."""
        return parse_weights(self.league)

    @property
    def start_entries(self) -> tuple[Entry, ...]:
        """The entries of `start_strategy`, in whichever form it was written."""
        given = self.start_strategy
        return _entries_named(given) if isinstance(given, str) else parse_entries(given)

    @property
    def servers(self) -> list[str]:
        """The addresses in `serving`. Without any, it is one empty address."""
        return (self.serving or "").split(",")

    def replace(self, **changes: Any) -> "HParams":
        """Makes a copy with other values.

        Args:
            **changes: Hparams by name.

        Returns:
            The copy, checked like any other.

        Raises:
            InputError: As from `as_hparams`.
        """
        return as_hparams(self.model_dump(exclude_unset=True) | changes)


def keys_with(roles: Role) -> frozenset[str]:
    """The hparams that have any of these roles."""
    return frozenset(
        key
        for key, field in HParams.model_fields.items()
        if isinstance(marks := field.json_schema_extra, dict) and Role(marks["roles"]) & roles
    )


def hparam_key(key: object) -> str:
    spelled = str(key).strip().lower().replace("-", "_")
    return "lambda_" if spelled == "lambda" else spelled


def as_hparams(given: HParams | Mapping[str, Any] | None) -> HParams:
    """Checks settings, and fills in the defaults.

    Args:
        given: Hparams by name. A value of None, or empty text as in DipNet's files, stands for the
            default. NumPy's numbers and arrays are as good as plain ones. Keys that only DipNet's
            learner reads are left out, with a warning.

    Returns:
        The hparams. An `HParams` is returned as it is.

    Raises:
        InputError: A key is unknown, or a value is bad.
    """
    if isinstance(given, HParams):
        return given
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"hparams should be a dict, not {type(given).__name__}")
    values = {hparam_key(key): as_plain(value) for key, value in (given or {}).items()}
    for key in values:
        if key not in HParams.model_fields and key not in LEARNER_KEYS:
            raise unknown_name("hparam", key, HParams.model_fields)
    if ignored := sorted(LEARNER_KEYS.intersection(values)):
        log.warning("ignoring hparams that only DipNet's learner reads: %s", ", ".join(ignored))
    try:
        return HParams.model_validate(
            {
                key: value
                for key, value in values.items()
                if key not in LEARNER_KEYS and value is not None and value != ""
            }
        )
    except pydantic.ValidationError as error:
        raise InputError(describe_mistake(error, values)) from None
