"""Which model answered for which powers of a game, and whether its values fit the game."""

import functools
import logging
from collections.abc import Iterable, Sequence

import numpy as np

from diplo_gen.config.hparams import POWERS
from diplo_gen.data.targets.meaning import find_difference
from diplo_gen.data.targets.rewards import Floats
from diplo_gen.models.inference.asks import Origin
from diplo_gen.protos.game_pb2 import ModelSpan, ReturnMeaning

log = logging.getLogger(__name__)


class ModelSpans:
    def __init__(self, meaning: ReturnMeaning) -> None:
        self._meaning = meaning
        self._latest: dict[tuple[str, ...], Origin] = {}
        self.spans: list[ModelSpan] = []

    def note(self, powers: tuple[str, ...], origin: Origin, phase_ix: int) -> None:
        if self._latest.get(powers) == origin:
            return
        self._latest[powers] = origin
        span = ModelSpan(powers=powers, first_phase_ix=phase_ix, **origin._asdict())
        span.has_foreign_values = find_difference(span, self._meaning) is not None
        self.spans.append(span)
        # The record must not depend on which model answered first.
        self.spans.sort(key=lambda it: (it.first_phase_ix, it.powers[0]))

    def restore(self, spans: Iterable[ModelSpan], nb_phases: int) -> None:
        """For a game that is taken over. The position reached will be asked about again."""
        for span in spans:
            if span.first_phase_ix < nb_phases:
                stated = {field.name: value for field, value in span.ListFields()}
                declared = map(stated.get, Origin._field_defaults)
                origin = Origin(span.version, span.line, span.digest, span.files_digest, *declared)
                self.note(tuple(span.powers), origin, span.first_phase_ix)

    def drop_foreign(self, values: Floats, first_phase_ix: int) -> Floats:
        """`values` are [phases, 7], from that phase on. Those of another meaning become NaN."""
        if not any(span.has_foreign_values for span in self.spans):
            return values
        is_foreign = np.zeros(values.shape, bool)
        for span in self.spans:
            start = max(0, span.first_phase_ix - first_phase_ix)
            is_foreign[start:, list(map(POWERS.index, span.powers))] = span.has_foreign_values
        return np.where(is_foreign, np.nan, values)

    def explain_cut(self, powers: Sequence[str]) -> None:
        """Tells the user if a setting would give these powers a value to bootstrap from."""
        for own, origin in self._latest.items():
            if not set(own).isdisjoint(powers):
                _log_once(find_difference(ModelSpan(**origin._asdict()), self._meaning))


@functools.cache
def _log_once(difference: str | None) -> None:
    if difference:
        log.warning(
            "the model's values are of %s, so partial games do not bootstrap from them, and their"
            " returns are marked as cut short; to use them, give the run the model's setting",
            difference,
        )
