"""The search itself, for any game in which all the players move at once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from operator import mul
from random import Random

# The prior counts for this many updates in what the other players are faced with.
_PRIOR_WEIGHT = 2
_LEAST_EXPONENT = -70  # Below it, a probability would be 0 in a saved game's floats.


class RegretMatcher:
    """Later updates weigh more, as in discounted CFR (Brown and Sandholm, 2019)."""

    __slots__ = ("_nb_updates", "_prior", "_regrets", "_strategy", "_strategy_sums", "size")

    def __init__(self, prior: Sequence[float]) -> None:
        self._prior = self._strategy = _normalised(prior)
        self._regrets = self._strategy_sums = [0.0] * len(prior)
        self._nb_updates = 0
        self.size = len(prior)

    def draw(self, random: Random) -> int:
        """From the current strategy, or while that rests on few updates, often from the prior."""
        if self.size == 1:
            return 0
        trusts_prior = random.random() * (_PRIOR_WEIGHT + self._nb_updates) < _PRIOR_WEIGHT
        point = random.random()
        for action, probability in enumerate(self._prior if trusts_prior else self._strategy):
            point -= probability
            if point < 0:
                return action
        return 0

    def update(self, payoffs: Sequence[float]) -> float:
        """`payoffs` are of each action against the same play. Returns what the strategy earned."""
        self._nb_updates = weight = self._nb_updates + 1
        earned: float = sum(map(mul, self._strategy, payoffs))
        self._regrets = [
            regret + weight * (payoff - earned)
            for regret, payoff in zip(self._regrets, payoffs, strict=True)
        ]
        if max(self._regrets) > 0:
            self._strategy = _normalised([max(regret, 0.0) for regret in self._regrets])
        self._strategy_sums = [
            total + weight * weight * probability
            for total, probability in zip(self._strategy_sums, self._strategy, strict=True)
        ]
        return earned

    def average_strategy(self) -> list[float]:
        """It is this, not the current strategy, that approaches an equilibrium."""
        return _normalised(self._strategy_sums) if self._nb_updates else self._prior


class AnchoredMatcher(RegretMatcher):
    """Best responds to the play so far, at a price of `kl` for each nat of distance from the prior.

    This is piKL (Jacob et al., 2022). Unlike regrets, its strategy shows by how much an action is
    better, and it does not chase a gain that is smaller than the errors of the values.
    """

    __slots__ = ("_kl", "_means")

    def __init__(self, prior: Sequence[float], kl: float) -> None:
        super().__init__(prior)
        self._kl, self._means = kl, [0.0] * len(prior)

    def update(self, payoffs: Sequence[float]) -> float:
        self._nb_updates += 1
        earned: float = sum(map(mul, self._strategy, payoffs))
        pairs = zip(self._means, payoffs, strict=True)
        self._means = [mean + (payoff - mean) / self._nb_updates for mean, payoff in pairs]
        best = max(self._means)
        gains = (math.exp(max((mean - best) / self._kl, _LEAST_EXPONENT)) for mean in self._means)
        self._strategy = _normalised(list(map(mul, self._prior, gains)))
        return earned

    def average_strategy(self) -> list[float]:
        """The current one, which already answers all the play so far."""
        return self._strategy


def make_matchers(priors: Sequence[Sequence[float]], kl: float) -> list[RegretMatcher]:
    return [AnchoredMatcher(prior, kl) if kl else RegretMatcher(prior) for prior in priors]


def _normalised(weights: Sequence[float]) -> list[float]:
    total = sum(weights)
    return [weight / total for weight in weights]


JointAction = list[int]  # one action for each player

# How often a simulation goes on from any of the positions that it saw, not from the one it drew.
_EXPLORATION = 0.5


class Node(ABC):
    """A position. Lists are by player."""

    __slots__ = ("is_new", "is_open", "matchers", "nb_simulations", "rewards", "values")

    def __init__(self, rewards: Sequence[float], values: Sequence[float], is_open: bool) -> None:
        self.rewards = rewards  # for getting here
        self.values = values  # of what is still to come: an estimate, which simulations refine
        self.is_open = is_open  # False at the game's end, and at the depth limit
        self.matchers: Sequence[RegretMatcher] = ()
        self.nb_simulations = 0
        self.is_new = True

    def worth(self, player: int, gamma: float) -> float:
        """Of getting here, as seen from the position before."""
        return self.rewards[player] + gamma * self.values[player]

    @abstractmethod
    def open(self) -> Sequence[Sequence[float]]:
        """Called once, before `reach`. Returns the prior weight of each player's actions."""

    @abstractmethod
    async def reach(self, actions: Sequence[JointAction]) -> Sequence["Node"]:
        """Where each leads: the same node whenever it is the same position."""


async def simulate(
    node: Node, searchers: Collection[int], gamma: float, random: Random, kl: float = 0
) -> None:
    """One descent from an open node, as far as a position that no earlier one has seen.

    Every player draws an action without seeing the others'. The searchers, and one of the other
    players in turn, then try each of their own actions against that draw and update their regrets.
    """
    matchers = node.matchers = node.matchers or make_matchers(node.open(), kl)
    drawn = [matcher.draw(random) for matcher in matchers]
    choosers = [player for player, matcher in enumerate(matchers) if matcher.size > 1]
    updated = [player for player in choosers if player in searchers]
    if others := [player for player in choosers if player not in searchers]:
        updated.append(others[node.nb_simulations % len(others)])

    actions = [drawn]
    for player in updated:
        before, after = drawn[:player], drawn[player + 1 :]
        actions += ([*before, own, *after] for own in range(matchers[player].size))
    children = await node.reach(actions)

    onward = random.choice(children) if random.random() < _EXPLORATION else children[0]
    if onward.is_open and not onward.is_new:
        await simulate(onward, searchers, gamma, random, kl)
    for child in children:
        child.is_new = False

    earned = [r + gamma * v for r, v in zip(children[0].rewards, children[0].values, strict=True)]
    start = 1
    for player in updated:
        tried = children[start : start + matchers[player].size]
        payoffs = [child.worth(player, gamma) for child in tried]
        earned[player] = matchers[player].update(payoffs)
        start += len(tried)

    # A mean in which the first estimate weighs 1, and the nth simulation n + 1.
    node.nb_simulations += 1
    step = 2 / (node.nb_simulations + 2)
    node.values = [old + step * (new - old) for old, new in zip(node.values, earned, strict=True)]
