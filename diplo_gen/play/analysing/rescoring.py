"""The reward and the estimator of a game that is reanalysed, and its new returns."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import as_hparams
from diplo_gen.data.targets.advantages import PARAMS, AdvantageFunction, choose_advantage_fn
from diplo_gen.data.targets.meaning import describe_returns
from diplo_gen.data.targets.rewards import DoneReason, Floats, RewardFunction, get_reward_fn
from diplo_gen.data.targets.scoring import find_cut_short, find_returns, score_states
from diplo_gen.engine.maps import Map
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.protos.game_pb2 import ReturnMeaning, SavedGame

SCORING_KEYS = ("reward_fn", "advantage_fn", *PARAMS)


class Scoring(NamedTuple):
    reward_fn: RewardFunction
    advantage_fn: AdvantageFunction
    meaning: ReturnMeaning


class _UnloadedReward(NamedTuple):
    """A record may be a stranger's, so a class that it names is never imported."""

    name: str

    def get_reward(self, *arguments: object, **named: object) -> NoReturn:
        raise InputError(f"its reward, {self.name:.200}, is not a built-in one: give reward_fn")


def choose_scoring(game: SavedGame, played_with: Mapping[str, Any], setup: GameSetup) -> Scoring:
    """The game's own, but for the hparams that are set.

    `played_with` has the hparams of its run, if they are known, for a game without a `meaning`.
    """
    if game.HasField("meaning"):
        recorded = {key: getattr(game.meaning, key) for key in ("advantage_fn", *PARAMS)}
        recorded["reward_fn"] = game.meaning.reward
    else:
        recorded = {"reward_fn": game.reward_fn}
        recorded |= {key: played_with[key] for key in SCORING_KEYS if key in played_with}
    given = setup.hparams.model_dump(include=set(SCORING_KEYS), exclude_unset=True)
    hparams = as_hparams(recorded | given)
    if ":" in hparams.advantage_fn and "advantage_fn" not in given:
        raise InputError(
            f"its estimator, {hparams.advantage_fn:.200}, is not a built-in one: give advantage_fn"
        )
    reward_fn = setup.reward_fn if "reward_fn" in given else _reward_named(hparams.reward_fn)
    is_users = ":" in hparams.advantage_fn
    advantage_fn = setup.advantage_fn if is_users else choose_advantage_fn(None, hparams)
    meaning = describe_returns(reward_fn, advantage_fn, hparams)
    if isinstance(reward_fn, _UnloadedReward):
        meaning.reward, meaning.reward_id = game.meaning.reward, game.meaning.reward_id
    return Scoring(reward_fn, advantage_fn, meaning)


def _reward_named(name: str) -> RewardFunction:
    if ":" not in name:
        with contextlib.suppress(InputError):
            return get_reward_fn(name)
    return _UnloadedReward(name)


def is_over(game: SavedGame) -> bool:
    return bool(game.done_reason) or not game.is_partial_game


def rescore(game: SavedGame, scoring: Scoring, values: Floats, alive: int, game_map: Map) -> None:
    """Gives the game its `meaning`, and the rewards, returns and `cut_short` that go with it.

    `values` are [phases, 7], with NaN where there is none to use. `alive` is the mask of the powers
    that are in the game at its last position.
    """
    reward_fn, advantage_fn, meaning = scoring
    if game.HasField("meaning") and game.meaning.reward == meaning.reward:
        rewards = _recorded_rewards(game, game_map)
    else:
        states = [phase.state.SerializeToString() for phase in game.phases]
        # As on import, a complete game without an ending is scored as it stands.
        ending = (game.done_reason or DoneReason.PHASE_LIMIT) if is_over(game) else ""
        rewards = score_states(reward_fn, states, ending, game_map)
        game.reward_fn = str(getattr(reward_fn, "name", type(reward_fn).__name__))
    returns = find_returns(advantage_fn, meaning, rewards, values, game_map)
    for power in game_map.powers:
        slot = game_map.slots.index(power)
        game.rewards[power].value[:] = rewards[:, slot].tolist()
        game.returns[power].value[:] = returns[:, slot].tolist()
    game.meaning.ParseFromString(meaning.SerializeToString())  # The game may be a light one.
    game.cut_short[:] = find_cut_short(reward_fn, meaning, values[-1].tolist(), alive, game_map)


def _recorded_rewards(game: SavedGame, game_map: Map) -> Floats:
    rewards = np.zeros((len(game.phases) - 1, len(game_map.slots)))
    for power in game_map.powers:
        if len(own := game.rewards[power].value[:]) != len(rewards):
            raise InputError(f"{power} needs one reward a phase")
        rewards[:, game_map.slots.index(power)] = own
    return rewards
