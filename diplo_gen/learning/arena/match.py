"""The result of one A against six B, and whether A has earned its promotion."""

import functools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from diplo_gen.config.hparams import POWERS
from diplo_gen.data.store.item import score_of
from diplo_gen.engine.maps import centers_to_win

OUTCOMES = ("win", "most_centers", "survived", "defeated")
_Z_95 = 1.96


class OrderCounts(NamedTuple):
    orders: int = 0
    dropped_orders: int = 0
    own_supports: int = 0
    void_own_supports: int = 0  # The unit that is supported does something else.
    convoyed_moves: int = 0
    arrived_convoys: int = 0


@dataclass(frozen=True)
class GameResult:
    power: str  # A's
    centers: Sequence[int]  # of the seven powers, at the end
    orders: OrderCounts = field(default_factory=OrderCounts)  # A's

    @property
    def outcome(self) -> str:
        """As in the DipNet paper. A tie for the most centres counts as having them."""
        own = self.centers[POWERS.index(self.power)]
        if own >= centers_to_win():
            return "win"
        if own == 0:
            return "defeated"
        return "most_centers" if own == max(self.centers) else "survived"

    @functools.cached_property
    def score(self) -> float:
        return score_of(self.power, self.centers)


@dataclass
class Match:
    """Games come in rounds, which share their random draws and seat A once at each power."""

    nb_seats: int
    seed: int | None = None
    games: list[GameResult] = field(default_factory=list)
    players: Sequence[str] = ()  # A and B, each with the version that played
    map_name: str = ""

    @property
    def score(self) -> float:
        return statistics.fmean(game.score for game in self.games)

    @property
    def rate(self) -> float:
        return self.rate_of(self.score)

    def rate_of(self, score: float) -> float:
        """a / (a + b), where b is the mean score of the other seats."""
        return score / (score + (1 - score) / (self.nb_seats - 1))

    def interval(self, z: float = _Z_95) -> tuple[float, float]:
        """Wilson's, for as many coin flips as would give the score this standard error.

        The error is the larger of the one between games and the one between rounds, since the
        games of a round are not independent.
        """
        mean, count = self.score, len(self.games)
        errors = [game.score - mean for game in self.games]
        rounds = [sum(errors[i : i + self.nb_seats]) for i in range(0, count, self.nb_seats)]
        squares = max(sum(error**2 for error in some) for some in (errors, rounds))
        # One more game, as uncertain as a game can be, stops a few like results seeming sure.
        most = mean * (1 - mean)
        flips = most * count**2 / (squares + most) if most else count
        share = z**2 / (flips + z**2)
        middle = mean + share * (0.5 - mean)
        half = math.sqrt(share * (most * (1 - share) + share / 4))
        return max(0, min(mean, middle - half)), min(1, max(mean, middle + half))

    def outcomes(self) -> dict[str, int]:
        counts = Counter(game.outcome for game in self.games)
        return {outcome: counts[outcome] for outcome in OUTCOMES}

    def by_power(self) -> dict[str, "Match"]:
        matches: dict[str, Match] = defaultdict(lambda: Match(nb_seats=1))
        for game in self.games:
            matches[game.power].games.append(game)
        return dict(sorted(matches.items()))

    def order_counts(self) -> OrderCounts:
        return OrderCounts(*map(sum, zip(*(game.orders for game in self.games), strict=True)))

    def figures(self) -> dict[str, Any]:
        low, high = self.interval()
        scores = {"score": self.score, "score_low": low, "score_high": high}
        return {
            "games": len(self.games),
            **self.outcomes(),
            **scores,
            **self.order_counts()._asdict(),
        }


# Haybittle and Peto's rule: so wide a margin can be checked after every round, and the verdict
# stays all but the same as that of the whole match.
_Z_TO_STOP = 3.0
_FEWEST_ROUNDS = 4


@dataclass(frozen=True)
class Gate:
    acceptance_rate: float

    def accepts(self, match: Match) -> bool:
        return match.rate >= self.acceptance_rate

    def is_decided(self, match: Match) -> bool:
        """Asked after each whole round."""
        if len(match.games) < _FEWEST_ROUNDS * match.nb_seats:
            return False
        low, high = map(match.rate_of, match.interval(_Z_TO_STOP))
        return not low < self.acceptance_rate <= high
