"""Keeps a generator's counters in its run folder, for the dashboard and for reports."""

import asyncio
import dataclasses
import logging
import time
from collections.abc import Callable, Mapping

from diplo_gen.analysis.history import SECONDS_BETWEEN_SAMPLES, History
from diplo_gen.generator.generator import Generator
from diplo_gen.store.run_folder import RunFolder

log = logging.getLogger(__name__)


def generator_figures(folder: RunFolder, generator: Generator) -> dict[str, float]:
    totals = folder.index.totals
    return dataclasses.asdict(generator.counts) | {
        "games": totals.games,
        "phases": totals.phases,
        "transitions": totals.transitions,
        "version": generator.version,
        "workers": generator.nb_ready_workers,
        "games_in_play": generator.nb_games_in_play,
    }


async def keep_history(
    folder: RunFolder,
    generator: Generator,
    more_figures: Callable[[], Mapping[str, float]] = dict,
) -> None:
    """From when play begins until it is cancelled. A sample that cannot be written is left out."""
    await generator.has_begun.wait()
    history = History(folder.path)
    earlier_seconds = max((sample["seconds"] for sample in history.read()), default=0.0)
    session, started = time.time(), time.monotonic()
    has_warned = False

    def write() -> None:
        nonlocal has_warned
        seconds = earlier_seconds + time.monotonic() - started
        clocks = {"time": time.time(), "session": session, "seconds": seconds}
        try:
            history.append({**clocks, **generator_figures(folder, generator), **more_figures()})
        except OSError as error:
            if not has_warned:
                log.warning("the charts will have gaps: %s: %s", error.filename, error.strerror)
            has_warned = True

    try:
        while True:
            write()
            await asyncio.sleep(SECONDS_BETWEEN_SAMPLES)
    finally:
        write()
