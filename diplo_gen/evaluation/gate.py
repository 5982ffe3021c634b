"""Whether A is enough better than B to take its place."""

from dataclasses import dataclass

from diplo_gen.evaluation.match import Match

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
