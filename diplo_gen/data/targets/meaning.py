"""What a game's returns mean, and whether a model's values mean the same."""

import math
import numbers

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.data.targets.advantages import (
    ESTIMATOR_NAMES,
    PARAMS,
    AdvantageFunction,
    Estimator,
    choose_advantage_fn,
)
from diplo_gen.data.targets.rewards import (
    RewardFunction,
    choose_reward_fn,
    describe_reward,
    id_of_reward,
    reward_with_id,
)
from diplo_gen.protos.game_pb2 import ModelSpan, ReturnMeaning, SavedGame

UNNAMED_REWARD = -1  # as a model's `reward_id`: one of its user's own, whichever that is


def describe_returns(
    reward_fn: RewardFunction, advantage_fn: AdvantageFunction, hparams: HParams
) -> ReturnMeaning:
    """An estimator's own parameters count before the hparams. Of a user's, only `gamma` does."""
    cls = type(advantage_fn)
    settings = {name: getattr(hparams, name) for name in PARAMS}
    for name in PARAMS if isinstance(advantage_fn, Estimator) else ["gamma"]:
        if isinstance(own := getattr(advantage_fn, name, None), numbers.Real):
            settings[name] = own
    return ReturnMeaning(
        reward=describe_reward(reward_fn),
        reward_id=id_of_reward(reward_fn),
        advantage_fn=ESTIMATOR_NAMES.get(cls, f"{cls.__module__}:{cls.__qualname__}"),
        **settings,
    )


def find_difference(model: ModelSpan, meaning: ReturnMeaning) -> str | None:
    """How the model's values differ from these returns. What it leaves unsaid is as in the run.

    A model that names its reward and no penalty has none.
    """
    if model.HasField("gamma") and not _is_close(model.gamma, meaning.gamma):
        return f"gamma {model.gamma:g}, not {meaning.gamma:g}"
    fitting = (meaning.reward_id, UNNAMED_REWARD) if meaning.reward_id < 0 else (meaning.reward_id,)
    if model.HasField("reward_id") and model.reward_id not in fitting:
        return f"another reward than {meaning.reward}"
    states_penalty = model.HasField("penalty_per_phase") or model.HasField("reward_id")
    if states_penalty and not _is_close(model.penalty_per_phase, meaning.penalty_per_phase):
        return f"penalty_per_phase {model.penalty_per_phase:g}, not {meaning.penalty_per_phase:g}"
    return None


def flags_for(model: ModelSpan) -> str:
    """Those that give returns the meaning that the model declares."""
    flags = [f"--gamma {model.gamma:.7g}"] if model.HasField("gamma") else []
    if model.HasField("reward_id"):
        is_ours = model.reward_id >= 0
        name = describe_reward(reward_with_id(model.reward_id)) if is_ours else "MODULE:CLASS"
        flags.append(f"--reward-fn {name}")
    if model.HasField("penalty_per_phase") or model.HasField("reward_id"):
        flags.append(f"--penalty-per-phase {model.penalty_per_phase:.7g}")
    return " ".join(flags)


def check_meaning(game: SavedGame, hparams: HParams) -> None:
    """Raises InputError if the game says that its returns are not of these hparams' kind."""
    if not game.HasField("meaning"):
        return
    own = game.meaning
    run = describe_returns(
        choose_reward_fn(None, hparams), choose_advantage_fn(None, hparams), hparams
    )
    if own.reward_id != run.reward_id:
        raise InputError(f"its reward is {own.reward:.200}, and this run's is {hparams.reward_fn}")
    for name in ("gamma", "penalty_per_phase"):
        if not _is_close(found := getattr(own, name), wanted := getattr(run, name)):
            raise InputError(f"its {name} is {found:g}, and this run's is {wanted:g}")


def _is_close(declared: float, wanted: float) -> bool:
    return math.isclose(declared, wanted, rel_tol=1e-6)  # A model's numbers have 32 bits.
