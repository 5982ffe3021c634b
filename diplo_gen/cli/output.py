"""Where the commands' results go."""

import contextlib
import itertools
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from diplo_gen.base.progress import games_bar
from diplo_gen.base.wording import counted


@contextlib.contextmanager
def only_results_on_stdout() -> Iterator[TextIO]:
    """Ray prints its news there. Yields the true standard output."""
    results = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        yield results


class ProgressLine:
    """The bar appears once play has begun, so that a mistake found before is a line of its own."""

    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def show(
        self, num_games: int, nb_earlier: int, nb_complete: int, nb_phases: int, nb_boards: int
    ) -> None:
        if self._bar is None:
            self._bar = games_bar(
                total=num_games,
                initial=nb_earlier,
                delay=0,
                disable=False,
                miniters=0,
                smoothing=0,
                mininterval=0.2 if sys.stderr.isatty() else 10,
            )
        # A model's games all end late, so until then its boards show that play goes on.
        asked = f", {counted(nb_boards, 'board')} asked" if nb_boards else ""
        self._bar.set_postfix_str(f"{counted(nb_phases, 'phase')}{asked}", False)
        self._bar.update(nb_complete - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def new_run_path() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    paths = (Path("runs", f"{stamp}-{count}" if count else stamp) for count in itertools.count())
    return next(path for path in paths if not path.exists())


def show_rows(rows: Mapping[str, str]) -> str:
    return "\n".join(f"{name + ':':<17}{value}" for name, value in rows.items())
