"""Diplomacy as a game to search: the engine gives the positions, and the model values them."""

import asyncio
from collections.abc import Sequence
from random import Random

from diplo_gen.config.hparams import HParams
from diplo_gen.data.targets.rewards import Floats, RewardFunction, is_tallied, reward_with_id
from diplo_gen.engine import _core
from diplo_gen.engine.game import wrap_game
from diplo_gen.engine.maps import FIRST_YEAR, Map, load_map
from diplo_gen.models.inference.asks import Answer, AskModel, Origin, Policy, all_answers
from diplo_gen.models.inference.interfaces import Query
from diplo_gen.play.search.tree import JointAction, Node
from diplo_gen.protos.game_pb2 import ReturnMeaning, State
from diplo_gen.protos.memory_spans import Memory


def branch_rewards(
    reward_fn: RewardFunction,
    game_map: Map,
    start: _core.Game,
    games: Sequence[_core.Game],
    endings: Sequence[str],
    tallies: Floats,
) -> list[list[float]]:
    """Seven for each game. `tallies` are in pairs: the start's, then the game's."""
    if is_tallied(reward_fn):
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
_PHASES_A_YEAR = 3  # as a rule: two of movement, and one of retreats or builds


# A trained policy repeats itself, so a model that draws whole sets is also asked for hotter ones.
_HEAT_PER_SET, _MOST_HEAT = 1.15, 4.0


def set_temperatures(hparams: HParams) -> list[float]:
    """Of the sets that a search asks for: one to play as it is, the favourite, and the others."""
    most = hparams.search_candidates
    heats = [1.0] * (most - 1) + [min(_MOST_HEAT, _HEAT_PER_SET**n) for n in range(1, most)]
    return [hparams.temperature, 0, *(heat * hparams.search_temperature for heat in heats)]


class Lookahead:
    """What the nodes of one search have in common. `origin` is that of the root's answer."""

    def __init__(
        self,
        hparams: HParams,
        reward_fn: RewardFunction,
        meaning: ReturnMeaning,
        ask_model: AskModel,
        root_query: Query,
        origin: Origin,
        random: Random,
    ) -> None:
        self.hparams, self.root_query, self.random = hparams, root_query, random
        self.game_map, self._ask_model = load_map(hparams.map), ask_model
        self._temperatures = set_temperatures(hparams)
        # Rewards are added to the model's values, so they are of the kind that it declares.
        self.gamma = meaning.gamma if origin.gamma is None else origin.gamma
        self.reward_fn, self.penalty = reward_fn, meaning.penalty_per_phase
        if origin.reward_id is not None and origin.reward_id >= 0:
            self.reward_fn = reward_with_id(origin.reward_id)
        if origin.reward_id is not None or origin.penalty_per_phase is not None:
            self.penalty = origin.penalty_per_phase or 0.0

    def values_of(self, game: _core.Game, policy: Policy) -> list[float]:
        """Nothing trains a model's value of a power that is out, so that one is worked out."""
        values, alive = policy.values, game.alive()
        if alive.bit_count() == len(self.game_map.powers):
            return values
        nb_left = _PHASES_A_YEAR * (FIRST_YEAR + self.hparams.max_nb_years - game.year())
        final = self.reward_fn.when_out if is_tallied(self.reward_fn) else 0.0
        penalties = self.penalty and self.penalty * sum(self.gamma**n for n in range(nb_left))
        when_out = self.gamma**nb_left * final - penalties
        return [value if alive >> slot & 1 else when_out for slot, value in enumerate(values)]

    def evaluate(
        self, game: _core.Game, depth: int, memory: Memory | None
    ) -> asyncio.Future[Answer]:
        """At the depth limit only the values are wanted."""
        query = self.root_query._replace(game=wrap_game(self.game_map, game))
        if depth:
            question = _core.Question(game, self._temperatures, self.random.getrandbits(64))
        else:
            question = _core.Question(game, (), 0)
        return self._ask_model(query, question, memory)


class BoardNode(Node):
    __slots__ = ("_answer", "_children", "_depth", "_game", "branches", "lookahead")

    def __init__(
        self,
        lookahead: Lookahead,
        game: _core.Game,
        depth: int,
        rewards: Sequence[float],
        answer: Answer | None,
    ) -> None:
        """`depth` is the phases left to look at. A game that is over has no `answer`."""
        values = lookahead.values_of(game, answer.policy) if answer else [0.0] * len(rewards)
        super().__init__(rewards, values, is_open=answer is not None and depth > 0)
        # Most nodes stay leaves, and there are hundreds for each game in play.
        if answer is not None and depth > 0:
            self.lookahead, self._depth = lookahead, depth
            self._game, self._answer = game.copy(), answer

    def open(self) -> list[list[float]]:
        self.branches = self._branches_of(self._answer.policy)
        self._children: list[BoardNode] = []
        return [[count + _PRIOR_FLOOR for count in own] for own in self.branches.draw_counts()]

    async def draw_branches(self) -> _core.Branches:
        """Other sets than its own. A model that draws whole sets is asked again."""
        if self._answer.policy.is_drawn:
            answer = await self.lookahead.evaluate(self._game, self._depth, self._answer.memory)
            return self._branches_of(answer.policy)
        return self._branches_of(self._answer.policy)

    def _branches_of(self, policy: Policy) -> _core.Branches:
        hparams = self.lookahead.hparams
        seed = 0 if policy.is_drawn else self.lookahead.random.getrandbits(64)
        most, temperature = hparams.search_candidates, hparams.search_temperature
        return policy.branches(self._game, most, temperature, seed)

    async def reach(self, actions: Sequence[JointAction]) -> list["BoardNode"]:
        max_nb_years = self.lookahead.hparams.max_nb_years
        numbers, games, endings, tallies = self.branches.play(actions, max_nb_years)
        if games:
            await self._add_children(games, endings, tallies)
        return [self._children[number] for number in numbers]

    async def _add_children(
        self, games: Sequence[_core.Game], endings: Sequence[str], tallies: Floats
    ) -> None:
        lookahead = self.lookahead
        rewards = branch_rewards(
            lookahead.reward_fn, lookahead.game_map, self._game, games, endings, tallies
        )
        # The model's values are returns, which count the penalty.
        if penalty := lookahead.penalty:
            rewards = [[reward - penalty for reward in own] for own in rewards]
        depth = self._depth - 1
        in_play = [game for game, ending in zip(games, endings, strict=True) if not ending]
        asked = [lookahead.evaluate(game, depth, self._answer.next_memory) for game in in_play]
        answers = iter(await all_answers(asked))
        for game, ending, earned in zip(games, endings, rewards, strict=True):
            answer = None if ending else next(answers)
            self._children.append(BoardNode(lookahead, game, depth, earned, answer))
