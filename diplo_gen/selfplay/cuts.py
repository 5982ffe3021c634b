"""When a game in play is cut into a partial game."""

import time
from collections.abc import Callable

from diplo_gen.config.hparams import HParams

_YEARS_BETWEEN_TIMED_CUTS = 5
_LONGEST_GAME = 500  # phases


def has_partials(hparams: HParams) -> bool:
    return bool(hparams.update_interval or hparams.update_phases)


class CutSchedule:
    def __init__(
        self,
        hparams: HParams,
        game_number: int,
        nb_phases: int,
        year: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._interval = hparams.update_interval
        self._most_phases = hparams.update_phases
        self._clock = clock
        self.note_cut(nb_phases, year)
        if self._most_phases and nb_phases == 0:
            # Games that start together must not all deliver at the same moment.
            self._due_phase -= game_number % self._most_phases

    def note_cut(self, nb_phases: int, year: int) -> None:
        self._due_phase = nb_phases + self._most_phases if self._most_phases else 2**31
        self._due_year = year + _YEARS_BETWEEN_TIMED_CUTS
        self._due_time = self._clock() + self._interval

    def is_due(self, nb_phases: int, year: int) -> bool:
        if nb_phases >= self._due_phase:
            return True
        return bool(self._interval) and year >= self._due_year and self._clock() >= self._due_time

    def phases_to_spare(self, nb_phases: int, year: int) -> int:
        """How many can be played before a cut could be due. At least one."""
        spare = min(_LONGEST_GAME, self._due_phase - nb_phases)
        if self._interval:
            spare = min(spare, 2 * (self._due_year - year) - 1)
        return max(1, spare)
