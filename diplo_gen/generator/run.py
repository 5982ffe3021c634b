"""Plays a fixed number of games into a run folder."""

import asyncio
import signal
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from diplo_gen.base.tasks import on_stop_signal, run_until_first_ends
from diplo_gen.data.store.changes import store_hparams
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.folder_output import FolderAggregator, keep_history
from diplo_gen.generator.generator import Generator, GeneratorCounts
from diplo_gen.generator.prepared_run import PreparedRun, prepare_run
from diplo_gen.generator.run_spec import RunSpec, settle_hparams

USUAL_NUM_GAMES = 100


@dataclass
class RunReport:
    folder: Path
    seed: int | None
    num_games: int
    nb_earlier: int  # that the folder already held
    endings: Counter[str] = field(default_factory=Counter)  # of the games played now
    nb_phases: int = 0
    seconds: float = 0.0  # from starting the workers
    counts: GeneratorCounts = field(default_factory=GeneratorCounts)
    stopped_by: signal.Signals | None = None

    @property
    def nb_complete(self) -> int:
        return self.nb_earlier + self.endings.total()


def run_games(
    path: Path,
    num_games: int | None,
    given_hparams: Mapping[str, Any],
    on_progress: Callable[[RunReport], object] = lambda report: None,
) -> RunReport:
    """Plays what the folder lacks of games 0 to `num_games` - 1. Ctrl-C ends it early."""
    with RunFolder(path) as folder:
        hparams = settle_hparams(folder, given_hparams)
        num_games = num_games or folder.manifest.num_games or USUAL_NUM_GAMES
        aggregator = FolderAggregator(folder, num_games)
        report = RunReport(path, hparams.seed, num_games, num_games - (aggregator.nb_missing or 0))
        if report.nb_complete < num_games:
            spec = RunSpec(folder.manifest.id, hparams)
            with prepare_run(spec, "games", aggregator.nb_missing, folder) as run:
                store_hparams(folder, hparams.model_dump(), "run", num_games=num_games)
                asyncio.run(_play(folder, run, aggregator, report, on_progress))
    return report


async def _play(
    folder: RunFolder,
    run: PreparedRun,
    aggregator: FolderAggregator,
    report: RunReport,
    on_progress: Callable[[RunReport], object],
) -> None:
    generator = Generator(run, aggregator)
    report.counts = generator.counts
    started = time.monotonic()

    def count(item: Item) -> None:
        report.nb_phases += item.end - item.begin
        if item.is_full_game:
            report.endings[item.done_reason] += 1

    def stop(number: signal.Signals) -> None:
        report.stopped_by = number
        generator.stop()

    async def keep_reporting() -> None:
        while True:
            await asyncio.sleep(0.25)
            report.seconds = time.monotonic() - started
            if generator.nb_ready_workers:
                on_progress(report)

    aggregator.on_item = count
    on_stop_signal(stop)
    await run_until_first_ends(
        generator.run(),
        aggregator.keep_committing(folder.commit),
        keep_reporting(),
        keep_history(folder, generator),
    )
    report.seconds = time.monotonic() - started
    on_progress(report)
