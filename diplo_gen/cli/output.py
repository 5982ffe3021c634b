"""Where the commands' results go."""

import contextlib
import itertools
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TextIO


@contextlib.contextmanager
def only_results_on_stdout() -> Iterator[TextIO]:
    """Ray prints its news there. Yields the true standard output."""
    results = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        yield results


def new_run_path() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    paths = (Path("runs", f"{stamp}-{count}" if count else stamp) for count in itertools.count())
    return next(path for path in paths if not path.exists())


def show_rows(rows: Mapping[str, str]) -> str:
    return "\n".join(f"{name + ':':<17}{value}" for name, value in rows.items())
