"""Diplomacy as a game to search: the engine gives the positions, and the model values them."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.data.targets.rewards import Floats, RewardFunction, TallyReward
from diplo_gen.engine import _core
from diplo_gen.engine.game import wrap_game
from diplo_gen.engine.maps import Map
from diplo_gen.models.inference.interfaces import Answer, Evaluation, Evaluator, Query, Reply
from diplo_gen.play.search.tree import JointAction, Node
from diplo_gen.protos.game_pb2 import State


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


# Added to the times that an order set was drawn, so that none is ruled out beforehand.
_PRIOR_FLOOR = 0.1


@dataclass(frozen=True)
class Lookahead:
    """What the nodes of one search have in common."""

    game_map: Map
    hparams: HParams
    reward_fn: RewardFunction
    model: Evaluator
    root_query: Query
    random: Random

    def evaluate(self, game: _core.Game) -> asyncio.Future[Reply]:
        return self.model.evaluate(self.root_query._replace(game=wrap_game(self.game_map, game)))


class Board(Node):
    __slots__ = ("_children", "_depth", "_game", "_logits", "_lookahead", "branches")

    def __init__(
        self,
        lookahead: Lookahead,
        game: _core.Game,
        depth: int,
        rewards: Sequence[float],
        answer: Answer | None,
    ) -> None:
        """`depth` is the phases left to look at. A game that is over has no `answer`."""
        values = _values_of(answer) if answer is not None else [0.0] * len(rewards)
        super().__init__(rewards, values, is_open=answer is not None and depth > 0)
        # Most nodes stay leaves, and there are hundreds for each game in play.
        if self.is_open and isinstance(answer, Evaluation):
            self._lookahead, self._depth = lookahead, depth
            self._game, self._logits = game.copy(), answer.logits.copy()

    def open(self) -> list[list[float]]:
        hparams = self._lookahead.hparams
        self.branches = _core.Branches(
            self._game,
            self._logits,
            hparams.search_candidates,
            hparams.search_temperature,
            self._lookahead.random.getrandbits(64),
        )
        self._children: list[Board] = []
        return [[count + _PRIOR_FLOOR for count in own] for own in self.branches.draw_counts()]

    async def reach(self, actions: Sequence[JointAction]) -> list["Board"]:
        max_nb_years = self._lookahead.hparams.max_nb_years
        numbers, games, endings, tallies = self.branches.play(actions, max_nb_years)
        if games:
            await self._add_children(games, endings, tallies)
        return [self._children[number] for number in numbers]

    async def _add_children(
        self, games: Sequence[_core.Game], endings: Sequence[str], tallies: Floats
    ) -> None:
        lookahead = self._lookahead
        rewards = branch_rewards(
            lookahead.reward_fn, lookahead.game_map, self._game, games, endings, tallies
        )
        # The model's values are returns, which count the penalty.
        if penalty := lookahead.hparams.penalty_per_phase:
            rewards = [[reward - penalty for reward in own] for own in rewards]
        replies = [
            None if ending else lookahead.evaluate(game)
            for game, ending in zip(games, endings, strict=True)
        ]
        try:
            for game, own, reply in zip(games, rewards, replies, strict=True):
                answer = None if reply is None else (await reply)[0]
                self._children.append(Board(lookahead, game, self._depth - 1, own, answer))
        except BaseException:
            for reply in filter(None, replies):
                reply.cancel()
            raise


def _values_of(answer: Answer) -> list[float]:
    if not isinstance(answer, Evaluation):
        raise InputError("the player 'search' needs an adapter that gives logits and values")
    values: list[float] = answer.values.tolist()
    if not math.isfinite(sum(values)):
        raise InputError("the model's values are not finite")
    return values
