"""history.jsonl: a run's counters every few seconds, one JSON object a line.

The counters are running totals, so old lines can be thinned out without changing any mean.
"""

import itertools
import json
import math
from collections.abc import Mapping
from pathlib import Path

from diplo_gen.data.store.layout import HISTORY_FILE

# Every sample has `time`, in Unix seconds; `session`, the time at which its process began to play;
# and `seconds`, played into the folder over all sessions.
Sample = dict[str, float]

SECONDS_BETWEEN_SAMPLES = 2.0
LEARNER_PREFIX = "learner/"  # before the name of a figure that the learner has sent
_NB_RECENT = 300  # that are never thinned
_NB_OLDER = 600
_CLOCKS = {"time", "session", "seconds"}


class CounterHistory:
    """Any number may read a folder's history while its one writer appends."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / HISTORY_FILE
        self._samples: list[Sample] = []
        self._end = 0
        self._last_line = b""
        self._nb_since_thinning = 0

    def read(self) -> list[Sample]:
        """Parses only what is new. A damaged line is passed over."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._end - len(self._last_line))
                if file.read(len(self._last_line)) != self._last_line:  # It has been thinned.
                    self._samples, self._end, self._last_line = [], file.seek(0), b""
                lines = [line for line in file if line.endswith(b"\n")]
        except OSError:
            return []
        if lines:
            self._samples = [*self._samples, *filter(None, map(_parse, lines))]
            self._end, self._last_line = self._end + sum(map(len, lines)), lines[-1]
        return self._samples

    def append(self, sample: Mapping[str, float]) -> None:
        if self._nb_since_thinning == 0:
            staging = self._path.with_suffix(".new")
            staging.write_text("".join(map(_line, _thinned(self.read()))), encoding="ascii")
            staging.replace(self._path)
        self._nb_since_thinning = (self._nb_since_thinning + 1) % _NB_OLDER
        with self._path.open("a", encoding="ascii") as file:
            file.write(_line(sample))


def _line(sample: Mapping[str, float]) -> str:
    rounded = {
        key: float(f"{value:.6g}") if key.startswith(LEARNER_PREFIX) else round(value, 3)
        for key, value in sample.items()
        if math.isfinite(value)
    }
    return json.dumps(rounded, separators=(",", ":")) + "\n"


def _parse(line: bytes) -> Sample | None:
    try:
        sample: Sample = json.loads(line)
        is_sound = all(map(math.isfinite, sample.values())) and sample.keys() >= _CLOCKS
    except (ValueError, TypeError, AttributeError):
        return None
    return sample if is_sound else None


def _thinned(samples: list[Sample]) -> list[Sample]:
    if len(samples) <= _NB_RECENT + _NB_OLDER:
        return samples
    return spread(samples[:-_NB_RECENT], _NB_OLDER) + samples[-_NB_RECENT:]


def spread(samples: list[Sample], count: int) -> list[Sample]:
    """About `count` at most, evenly in time, with the first and the last of each session."""
    if len(samples) <= count:
        return samples
    step = (samples[-1]["seconds"] - samples[0]["seconds"]) / count or 1.0
    kept = []
    for _, group in itertools.groupby(samples, lambda sample: sample["session"]):
        session = list(group)
        slots = itertools.groupby(session[1:], lambda sample: sample["seconds"] // step)
        kept += [session[0], *(list(slot)[-1] for _, slot in slots)]
    return kept
