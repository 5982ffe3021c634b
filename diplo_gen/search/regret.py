"""Regret matching: how one player at one node comes to choose among its actions."""

from collections.abc import Sequence
from operator import mul
from random import Random

# The prior counts for this many updates in what the other players are faced with.
_PRIOR_WEIGHT = 2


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


def _normalised(weights: Sequence[float]) -> list[float]:
    total = sum(weights)
    return [weight / total for weight in weights]
