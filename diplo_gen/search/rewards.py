"""What each power is paid for going from one position to each of several others."""

from collections.abc import Sequence

from diplo_gen.engine import _core
from diplo_gen.engine.maps import Map
from diplo_gen.protos.game_pb2 import State
from diplo_gen.targets.rewards import Floats, RewardFunction, TallyReward


def branch_rewards(
    reward_fn: RewardFunction,
    game_map: Map,
    start: _core.Game,
    games: Sequence[_core.Game],
    endings: Sequence[str],
    tallies: Floats,
) -> list[list[float]]:
    """Seven for each game. `tallies` are in pairs: the start's, then the game's."""
    if isinstance(reward_fn, TallyReward) and type(reward_fn).get_reward is TallyReward.get_reward:
        rewards: list[list[float]] = reward_fn.get_rewards(tallies, "")[::2].tolist()
        for index, ending in enumerate(endings):
            if ending:
                pair = tallies[2 * index : 2 * index + 2]
                rewards[index] = reward_fn.get_rewards(pair, ending)[0].tolist()
        return rewards

    before, *states = (State.FromString(game.state_bytes(False)) for game in (start, *games))

    def reward(after: State, power: str, ending: str) -> float:
        if power not in game_map.powers:
            return 0.0
        return float(reward_fn.get_reward(before, after, power, bool(ending), ending or None))

    return [
        [reward(after, power, ending) for power in game_map.slots]
        for after, ending in zip(states, endings, strict=True)
    ]
