"""The learner's losses, each with its slopes: its derivatives by a network's logits or values."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.learning.training.examples import Examples
from diplo_gen.learning.training.trainables import Floats
from diplo_gen.models.kernel.geography import CENTER_OWNER, NB_POWERS, geography

_CLOSED = -1e4  # A closed option's term is then 0, and not 0 times infinity.
# A less likely option is lost in a float's rounding, so it gets no slope, and the kernel skips it.
_LEAST_LOG_PROB = -20
_LEAST_OPEN_LOG_PROB = -12  # Below it lie the orders that the built-in relations rule out.
_LARGEST_LOG_RATIO = 2.0
_YEARS = {"1901": (0, 0), "1902": (1, 1), "1903-04": (2, 3), "later": (4, np.inf)}


class Term(NamedTuple):
    loss: float
    slopes: Floats

    def times(self, weight: float) -> "Term":
        return Term(weight * self.loss, weight * self.slopes)

    def plus(self, weight: float, other: "Term") -> "Term":
        return Term(self.loss + weight * other.loss, self.slopes + weight * other.slopes)


class ByStep(NamedTuple):
    amounts: Floats  # [K]
    slopes: Floats  # by option: those of its step's amount


class StepPolicy:
    """A softmax over the options of each of the K scored steps, at the temperature of its draw.

    Its means are over the steps, by their weights.
    """

    def __init__(self, logits: Floats, examples: Examples) -> None:
        is_scored = examples["is_scored"]
        rows, sets, powers, steps = np.nonzero(is_scored)
        self.seats = NB_POWERS * rows + powers
        self.phases = examples["phase"][rows]  # the season, type and year
        self.is_played = sets == 0  # The other sets are a search's.
        self.weights = examples["weights"][is_scored]
        self._total_weight = float(self.weights.sum()) or 1.0
        self._sizes = examples["step_sizes"][rows, powers, steps].astype(np.intp)
        self._firsts = np.cumsum(self._sizes) - self._sizes
        self._chosen = self._firsts + examples["choices"][is_scored]
        self._temperatures = examples["temperature"][rows, sets]

        scaled = logits / self._by_option(self._temperatures)
        scaled -= self._by_option(np.maximum.reduceat(scaled, self._firsts))
        np.maximum(scaled, _CLOSED, out=scaled)
        odds = np.exp(np.maximum(scaled, _LEAST_LOG_PROB)) * (scaled > _LEAST_LOG_PROB)
        totals = np.add.reduceat(odds, self._firsts)
        self._probs = odds / self._by_option(totals)
        self._option_log_probs = scaled - self._by_option(np.log(totals))
        self.is_best = scaled[self._chosen] == 0
        self.log_probs = self._option_log_probs[self._chosen]
        # The present policy over the one that played. 0 in the sets of a search.
        self.log_ratios = (self.log_probs - examples["log_probs"][is_scored]) * self.is_played

    def mean(self, terms: NDArray[Any]) -> float:
        """Of terms that have been weighed."""
        return float(terms.sum()) / self._total_weight

    def shares(self) -> Floats:
        """Each step's in a mean."""
        return (self.weights / self._total_weight).astype(np.float32)

    def loss_of_gains(self, gains: Floats, by_log_prob: Floats) -> Term:
        """Minus the mean of the steps' gains, given their derivatives by `log_probs`."""
        by_step = by_log_prob / (self._total_weight * self._temperatures)
        slopes = self._probs * self._by_option(by_step)
        slopes[self._chosen] -= by_step
        return Term(-self.mean(gains), slopes)

    def mean_of(self, by_step: ByStep, emphasis: Floats | float = 1.0) -> Term:
        weights = self.weights * emphasis
        shares = weights / (self._total_weight * self._temperatures)
        return Term(self.mean(weights * by_step.amounts), by_step.slopes * self._by_option(shares))

    def entropies(self) -> ByStep:
        return self._expected(-self._option_log_probs)

    def divergences_from(self, other: "StepPolicy") -> ByStep:
        return self._expected(self._option_log_probs - other._option_log_probs)

    def spreads(self) -> ByStep:
        """The mean log-probability of a step's options, but for those that are as good as closed.

        The entropy's pull on an option fades with its probability, and this one's does not.
        """
        is_open = self._option_log_probs > _LEAST_OPEN_LOG_PROB
        counts = np.add.reduceat(is_open, self._firsts, dtype=np.float32)
        shares = is_open / self._by_option(counts)
        means = np.add.reduceat(shares * self._option_log_probs, self._firsts)
        return ByStep(means, shares - self._probs)

    def _expected(self, amounts: Floats) -> ByStep:
        """For amounts that are plus or minus the log-probabilities, and a constant.

        The derivatives of the amounts themselves then sum to 0 under the policy.
        """
        means = np.add.reduceat(self._probs * amounts, self._firsts)
        return ByStep(means, self._probs * (amounts - self._by_option(means)))

    def _by_option(self, by_step: NDArray[Any]) -> Floats:
        return np.repeat(by_step, self._sizes)


def stakes_of(examples: Examples, exponent: float) -> Floats:
    """[T, 7]: what a power's errors are divided by. It is 1 for one of five centres.

    Rewards count centres, so their luck grows in step with a power's size. Left as they are, the
    advantages of the largest drown out those of the small, which then never learn to survive.
    """
    land = geography()
    centers = np.flatnonzero(land.is_center * land.is_province)
    owners = examples["board_state"][:, centers, CENTER_OWNER : CENTER_OWNER + NB_POWERS]
    stakes: Floats = ((1 + owners.sum(axis=1, dtype=np.float32)) / 6) ** exponent
    return stakes


def entropy_by_year(policy: StepPolicy, entropies: ByStep) -> dict[str, float]:
    """In nats an order, for each span of years that the policy's steps have."""
    years = policy.phases[:, 2]
    spans = {"S1901M": np.all(policy.phases == 0, axis=1)}
    spans |= {name: (years >= first) & (years <= last) for name, (first, last) in _YEARS.items()}
    return {
        f"entropy_by_year/{name}": float(
            np.average(entropies.amounts[is_in], weights=policy.weights[is_in])
        )
        for name, is_in in spans.items()
        if is_in.any()
    }


def opening_emphasis(policy: StepPolicy, factor: float) -> Floats:
    """By step: `factor` in the first spring. Each half year later it is half as far from 1."""
    seasons, years = policy.phases[:, 0], np.maximum(policy.phases[:, 2], 0)
    halvings = (2 * years + (seasons > 0)).astype(np.float32)
    emphasis: Floats = 1 + (factor - 1) * np.float32(0.5) ** halvings
    return emphasis


def policy_loss(policy: StepPolicy, advantages: Floats, epsilon: float) -> Term:
    """PPO's on what was played, and the cross-entropy with a search's whole sets.

    A power's orders share its advantage, but each is clipped alone: a product of seventeen ratios
    would leave the trust region at once.
    """
    is_played, advantages = policy.is_played, advantages.ravel()[policy.seats]
    if is_played.any():
        advantages = advantages - advantages[is_played].mean()
        advantages /= advantages[is_played].std() + np.float32(1e-6)
    ratios = np.exp(np.minimum(policy.log_ratios, _LARGEST_LOG_RATIO))
    free, clipped = ratios * advantages, np.clip(ratios, 1 - epsilon, 1 + epsilon) * advantages
    is_free = (free <= clipped) & (policy.log_ratios <= _LARGEST_LOG_RATIO)
    gains = np.where(is_played, np.minimum(free, clipped), policy.weights * policy.log_probs)
    return policy.loss_of_gains(gains, np.where(is_played, free * is_free, policy.weights))


def imitation_loss(policy: StepPolicy) -> Term:
    return policy.loss_of_gains(policy.weights * policy.log_probs, policy.weights)


def forecast_loss(policy: StepPolicy, surprises: Floats) -> Term:
    """The forecast's cross-entropy with the chosen orders."""
    return Term(policy.mean(policy.weights * surprises), policy.shares())


def value_loss(values: Floats, targets: Floats, stakes: Floats, examples: Examples) -> Term:
    """The mean squared error, in stakes, of the values that have a return."""
    errors = (values - targets) / stakes * examples["has_return"]
    count = int(examples["has_return"].sum()) or 1
    return Term(float((errors**2).sum()) / count, 2 / count * errors / stakes)
