"""The hparams: one validated, frozen object."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BeforeValidator, Field

from diplo_gen.base.errors import InputError, unknown_name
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


class HParams(pydantic.BaseModel):
    """Make one with `as_hparams`, which turns mistakes into one-line errors."""

    model_config = STRICT

    # Who plays
    players: Players = Field(
        ("model",),
        description="One player for all the seats; or two, the first against six of the second; "
        "or one for each seat.",
    )
    mode: Annotated[Literal["self-play", "supervised", "staggered", "league"], folded("-")] = Field(
        "self-play",
        description="In self-play every seat is the learner's. In supervised, staggered and league "
        "only the first is, against a fixed model, a lagging copy, or a draw from `league`.",
    )
    learner_seats: Whole | None = Field(
        None,
        ge=1,
        description="How many seats are the learner's, from the first on. By `mode` if not set.",
    )
    staggered_versions: Whole = Field(
        500, ge=1, description="Versions between refreshes of the staggered opponent."
    )
    league: Weights = Field(
        "past=4,latest=1,dumbbot=1",
        description="A league's weights for each seat: past, latest, a bot, model:PATH or a class.",
    )
    league_size: Whole = Field(
        4, ge=1, le=1000, description="The most past versions that a league has loaded."
    )
    league_interval: Whole = Field(10, ge=1, description="Versions between a league's past ones.")
    league_decay: float = Field(
        1.0, ge=0, le=1, description="A past version's weight, over that of the next newer one."
    )
    # Pydantic 2.7 would fill a validator's second argument, even one with a default.
    power: Annotated[str, BeforeValidator(lambda name: power_named(name))] | None = Field(
        None, description="The first player's power. Random if not set."
    )
    map: Annotated[str, folded("_")] = Field(
        "standard", description="standard, standard_france_austria or standard_germany_italy."
    )
    seed: Seed | None = Field(None, description="Decides every random draw. Random if not set.")

    # How games start and end
    start_strategy: Annotated[str | tuple[dict[str, Any], ...], BeforeValidator(as_stored)] = Field(
        "beginning",
        description="Where games start: a kind, weights such as beginning=5,uniform=3, or a list "
        "of entries.",
    )
    expert_dataset: Paths = Field(
        (), description="Game files or run folders that uniform and backplay start from."
    )
    backplay_window: Whole = Field(
        5, ge=1, description="How many of a won game's last phases backplay starts from."
    )
    backplay_growth: Whole = Field(
        3, ge=0, description="The window grows by a phase every so many versions. 0: never."
    )
    backplay_centers: Whole = Field(
        16, ge=0, le=34, description="The centres that make a game count as won for backplay."
    )
    env_constructor: str | None = Field(
        None, description="module:Class of an environment, which may change or end each game."
    )
    max_nb_years: Whole = Field(
        35, ge=1, le=100, description="A game stops on reaching the year 1901 plus this."
    )
    auto_draw: bool = Field(False, description="Powers vote at random on a draw, from 1906 on.")
    nb_thrashing_states: Whole = Field(
        0, ge=0, le=10_000, description="A game stops when a position recurs this often. 0: never."
    )

    # Rewards and returns
    reward_fn: str = Field("DefaultRewardFunction", description="A reward's name, or module:Class.")
    advantage_fn: str = Field(
        "gae", description="monte_carlo, n_step, gae, v_trace, or module:Class."
    )
    gamma: float = Field(0.99, ge=0, le=1, description="The discount.")
    lambda_: float = Field(0.9, ge=0, le=1, description="The trace decay of gae and v_trace.")
    nb_steps: Whole = Field(15, ge=1, description="The steps of n_step.")
    c_bar: float = Field(1.0, gt=0, description="v_trace's cap on ratios in the trace.")
    p_bar: float = Field(1.0, gt=0, description="v_trace's cap on ratios in each correction.")
    penalty_per_phase: float = Field(
        0.0,
        ge=-1e9,
        le=1e9,
        description="Subtracted from each reward when returns are computed. Recorded rewards keep "
        "it.",
    )

    # The model
    serving: Addresses | None = Field(
        None,
        description="HOST:PORT of TensorFlow Serving, or several with commas, for the workers to "
        "share out. If not set, an embedded server starts.",
    )
    serving_folder: PathText | None = Field(
        None,
        description="The folder in which `serving` has player/ and opponent/. If set, the run "
        "copies the past versions that `mode` needs from player/ to opponent/.",
    )
    adapter: Annotated[str, folded("_")] = Field(
        "native",
        description="How every model is asked: native (serving_default), dipnet, or module:name. "
        "If not set, or auto, each is asked through sample_orders if it has that, else as native.",
    )
    temperature: float = Field(
        1.0,
        ge=0,
        le=1e6,
        description="Divides the logits, or those of a search's distribution. 0 is greedy.",
    )
    noise: float = Field(0.0, ge=0, le=1e9, description="For adapters whose model adds noise.")
    dropout_rate: float = Field(
        0.0, ge=0, lt=1, description="For adapters whose model drops out. Turns on player seeds."
    )
    use_beam: bool = Field(False, description="For adapters whose model searches beams.")

    # The player `search`
    search_simulations: Whole = Field(
        8, ge=1, le=100_000, description="In each search: half build better sets, half weigh them."
    )
    search_candidates: Whole = Field(
        8, ge=1, le=256, description="The most sets of orders that a power has at a node."
    )
    search_depth: Whole = Field(1, ge=1, le=100, description="The most phases to look ahead.")
    search_temperature: float = Field(
        1.0,
        gt=0,
        le=1e6,
        description="The temperature at which a search draws its candidates from the policy.",
    )
    search_kl: float = Field(
        0.03,
        ge=0,
        le=1e6,
        description="What a search pays, in reward, for each nat by which it leaves the policy. "
        "0: it matches regrets.",
    )

    # Throughput and delivery
    pool: Annotated[Literal["local", "ray"], folded("_")] = Field(
        "local", description="Where workers run: as processes here, or as actors on a Ray cluster."
    )
    ray_address: str = Field("auto", description="The Ray cluster to join, as for ray.init.")
    workers: Whole | None = Field(
        None, ge=1, le=1024, description="Worker processes. One a core if not set."
    )
    games_per_worker: Whole | None = Field(
        None,
        ge=1,
        le=100_000,
        description="The most games that a worker has in play. If not set, 256; 64 with search, "
        "8 among bots.",
    )
    worker_timeout: float = Field(
        30.0, ge=1, description="A worker that is silent for this many seconds is replaced."
    )
    batch_size: Whole = Field(64, ge=1, le=100_000, description="The most boards in a request.")
    nb_transitions_per_update: Whole = Field(
        32_768, ge=1, description="Play pauses when the learner has this many transitions pending."
    )
    quotas_ahead: Whole = Field(
        0,
        ge=0,
        le=1000,
        description="Quotas that play may fill beyond the learner's, while it works or a version "
        "loads. At most max_policy_lag.",
    )
    update_interval: float = Field(
        0.0,
        ge=0,
        description="Cut a partial game once both this many seconds and five game years have "
        "passed. 0: never.",
    )
    update_phases: Whole | None = Field(
        None,
        ge=0,
        le=10_000,
        description="Cut a partial game after at most this many phases. 0: never. If not set, "
        "`serve` cuts every 32 and `train` every 16.",
    )
    max_policy_lag: Whole | None = Field(
        None,
        ge=0,
        description="The most versions by which a decision may be behind when it joins the "
        "stream. No limit if not set.",
    )
    max_disk_gb: float = Field(
        20.0, gt=0, le=1e9, description="serve drops the oldest games to stay within this."
    )
    record: Annotated[Literal["full", "compact"], folded("_")] = Field(
        "full", description="compact leaves out what a reader can recompute."
    )

    @property
    def league_weights(self) -> dict[str, float]:
        return parse_weights(self.league)

    @property
    def chosen_adapter(self) -> str:
        """`native` is a choice only if somebody has written it."""
        return self.adapter if "adapter" in self.model_fields_set else "auto"

    @property
    def start_entries(self) -> tuple[Entry, ...]:
        return parse_entries(self.start_strategy)

    @property
    def servers(self) -> list[str]:
        """The addresses in `serving`. Without any, it is one empty address."""
        return (self.serving or "").split(",")

    def replace(self, **changes: Any) -> "HParams":
        """A copy with these values changed, validated like any others."""
        return as_hparams(self.model_dump(exclude_unset=True) | changes)


def hparam_key(key: object) -> str:
    spelled = str(key).strip().lower().replace("-", "_")
    return "lambda_" if spelled == "lambda" else spelled


def as_hparams(given: HParams | Mapping[str, Any] | None) -> HParams:
    """Validates a dict. None, or empty text as in DipNet's files, stands for the default."""
    if isinstance(given, HParams):
        return given
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"hparams should be a dict, not {type(given).__name__}")
    values = {hparam_key(key): value for key, value in (given or {}).items()}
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
