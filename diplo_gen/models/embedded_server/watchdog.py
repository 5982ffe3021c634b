"""Notices work that has hung inside a process whose other threads still run."""

import contextlib
import time
from collections.abc import Iterator

_deadlines: dict[object, float] = {}


@contextlib.contextmanager
def hung_after(seconds: float) -> Iterator[None]:
    key = object()
    _deadlines[key] = time.monotonic() + seconds
    try:
        yield
    finally:
        del _deadlines[key]


def has_hung() -> bool:
    now = time.monotonic()
    return any(deadline < now for deadline in list(_deadlines.values()))
