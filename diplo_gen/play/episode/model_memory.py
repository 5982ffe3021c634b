"""A recurrent model's state in one game, and its record."""

import itertools
from collections.abc import Iterable

from diplo_gen.config.hparams import POWERS
from diplo_gen.models.inference.asks import Answer
from diplo_gen.protos.game_pb2 import MemorySpan
from diplo_gen.protos.memory_spans import Memory, pack_states, unpack_states


class ModelMemory:
    """Of the model that plays these powers. It stays empty while the model has no memory.

    The record has what the model was given in each phase. That is all seven rows for the first
    seat's model, which is learnt, and only their own powers' rows for the others: a league would
    otherwise store seven times as much. Of the position reached it has all seven, to go on from.
    """

    def __init__(
        self, powers: tuple[str, ...], has_first_seat: bool, first_state: Memory | None
    ) -> None:
        self._powers = powers
        recorded = POWERS if has_first_seat else powers
        self._recorded_rows = [POWERS.index(power) for power in recorded]
        self._played: dict[int, Memory] = {}  # by phase
        self._last_asked_ix = -1
        self._last_given: Memory | None = None
        self._next = first_state

    def at(self, phase_ix: int) -> Memory | None:
        """Of the position reached. It is the same however often that is asked about."""
        return self._last_given if phase_ix == self._last_asked_ix else self._next

    def note(self, phase_ix: int, answer: Answer) -> None:
        """The phase is played on the last answer that is noted for it."""
        self._last_asked_ix = phase_ix
        self._last_given = answer.memory
        self._next = answer.next_memory
        if answer.memory is None:
            self._played.pop(phase_ix, None)
        else:
            self._played[phase_ix] = answer.memory[self._recorded_rows]

    def spans(self, begin: int, end: int) -> list[MemorySpan]:
        """Of the phases from `begin` on, and of the position reached, whose number is `end`."""
        states = {ix: state for ix, state in self._played.items() if begin <= ix < end}
        if (reached := self.at(end)) is not None:
            states[end] = reached
        # Consecutive phases are equally far ahead of their places in the list.
        runs = itertools.groupby(
            enumerate(states), lambda entry: (entry[1] - entry[0], states[entry[1]].shape)
        )
        phase_runs = ([phase_ix for _, phase_ix in run] for _, run in runs)
        return [pack_states(self._powers, run[0], [states[ix] for ix in run]) for run in phase_runs]

    def restore(self, spans: Iterable[MemorySpan], end: int) -> None:
        """From each partial game in turn, which has reached the position `end`."""
        self._next = None
        for span in spans:
            if tuple(span.powers) != self._powers:
                continue
            for phase_ix, state in enumerate(unpack_states(span), span.first_phase_ix):
                if phase_ix == end:
                    self._next = state
                else:
                    self._played[phase_ix] = state
