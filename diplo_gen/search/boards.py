"""Diplomacy as a game to search: the engine gives the positions, and the model values them."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.engine import _core
from diplo_gen.engine.game import wrap_game
from diplo_gen.engine.maps import Map
from diplo_gen.inference.adapter import Answer, Evaluation, Evaluator, Query, Reply
from diplo_gen.search.rewards import branch_rewards
from diplo_gen.search.tree import JointAction, Node
from diplo_gen.targets.rewards import Floats, RewardFunction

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
