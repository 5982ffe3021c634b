"""figures.jsonl: every call of a learner's `log_metrics`, one JSON object a line.

Unlike the history, it is never thinned.
"""

import contextlib
import json
import math
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.history import CounterHistory
from diplo_gen.data.store.layout import FIGURES_FILE

# A call is sent again as soon as its client is back, so few others can come in between.
_REMEMBERED_CALLS = 1000
_REMEMBERED_BYTES = 1 << 22


class Logged(NamedTuple):
    """Figures by name, and how far the run had come."""

    version: int
    transitions: int
    seconds: float  # played into the folder, over all sessions
    figures: dict[str, float]


class FigureLog:
    """For the folder's one writer. What has been appended survives `kill -9`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FIGURES_FILE
        self._history = CounterHistory(folder)
        self._earlier_sessions = {sample["session"] for sample in self._history.read()}
        self._call_ids = deque(self._read_call_ids(), _REMEMBERED_CALLS)

    def append(
        self, version: int, transitions: int, figures: Mapping[str, float], call_id: int = 0
    ) -> None:
        """Passes over a call whose id it has, even from before a restart. Raises OSError."""
        if call_id and call_id in self._call_ids:
            return
        # JSON has no number for NaN or an infinity, so these are stored as text.
        stored = {name: y if math.isfinite(y) else str(y) for name, y in sorted(figures.items())}
        clocks = {"version": version, "transitions": transitions, "seconds": self._seconds()}
        line = json.dumps(clocks | {"figures": stored, "call": f"{call_id:x}"}).encode() + b"\n"
        with self._path.open("a+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            is_torn = file.read() not in (b"", b"\n")
            file.write(b"\n" + line if is_torn else line)
        self._call_ids.append(call_id)

    def _read_call_ids(self) -> list[int]:
        """The id ends its line, so a line that was torn has none."""
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _REMEMBERED_BYTES))
            found = re.findall(rb'"call": "([0-9a-f]+)"}$', file.read(), re.MULTILINE)
        return [int(digits, 16) for digits in found]

    def _seconds(self) -> float:
        """By the history's clock, so that the report and the dashboard agree."""
        if not (samples := self._history.read()):
            return 0.0
        last = samples[-1]
        if last["session"] in self._earlier_sessions:  # Play has not begun again since then.
            return last["seconds"]
        return round(last["seconds"] + max(0, time.time() - last["time"]), 3)


def read_figure_log(folder: Path) -> list[Logged]:
    """In the order of the calls. A damaged line is passed over."""
    calls = []
    for line in read_json_lines(folder / FIGURES_FILE):
        with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError, OverflowError):
            calls.append(as_logged(line, line["figures"]))
    return calls


def as_logged(clocks: Mapping[str, Any], figures: Mapping[str, Any]) -> Logged:
    numbers = {name: float(value) for name, value in figures.items()}
    return Logged(
        int(clocks["version"]), int(clocks["transitions"]), float(clocks["seconds"]), numbers
    )


def read_json_lines(path: Path) -> Iterator[Any]:
    """Without those that a crash has torn. A file that is not there has none."""
    try:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), path.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError, RecursionError):
                    yield json.loads(line)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
