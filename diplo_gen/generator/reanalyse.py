"""`reanalyse`: a folder's games into a new one, with another player's values and searches."""

import asyncio
import contextlib
import json
import logging
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import scratch_folder
from diplo_gen.base.tasks import on_stop_signal, run_until_first_ends
from diplo_gen.base.wording import counted
from diplo_gen.config.hparams import HParams, as_hparams
from diplo_gen.config.idle import Need, mention_idle, refuse_idle
from diplo_gen.config.seat_settings import SEARCH_KEYS
from diplo_gen.data.game_files.importing import import_games
from diplo_gen.data.game_files.reading import is_run_folder
from diplo_gen.data.store.index import Selection, read_index
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.layout import read_manifest
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.data.store.run_reader import RunReader
from diplo_gen.generator.folder_output import FolderAggregator
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.prepared_run import PreparedRun, prepare_run
from diplo_gen.generator.reanalysis_source import GameRecords, ReanalysisSource, is_among
from diplo_gen.generator.run_spec import RunSpec, with_seed
from diplo_gen.play.analysing.analyst import require_model
from diplo_gen.play.analysing.reanalysis import ReanalysisRequest
from diplo_gen.play.analysing.rescoring import SCORING_KEYS
from diplo_gen.play.players.players import parse_player, settled

log = logging.getLogger(__name__)

# These decide what is written, so the new folder remembers them.
_DECIDING_KEYS = {
    *("players", "seed", "max_nb_years", "adapter", "noise", "dropout_rate", "use_beam"),
    *SEARCH_KEYS,
    *SCORING_KEYS,
}
_FREE_KEYS = {
    *("serving", "batch_size", "fixed_shapes"),
    *("pool", "ray_address", "workers", "games_per_worker", "worker_timeout"),
}
_RECIPE = "reanalysis"  # a key of the command in run.json
_SECONDS_BETWEEN_REPORTS = 0.25
# A full record takes megabytes. A game asks about all its phases at once, unless there is a memory.
_GAMES_PER_WORKER, _GAMES_PER_WORKER_WITH_MEMORY = 12, 64


@dataclass
class ReanalysisReport:
    seed: int | None
    num_games: int  # in the source
    nb_earlier: int  # that the new folder already held
    nb_reanalysed: int = 0
    nb_skipped: int = 0
    nb_phases: int = 0
    nb_boards: int = 0  # that the model was asked about
    seconds: float = 0.0  # from starting the workers
    stopped_by: signal.Signals | None = None

    @property
    def nb_complete(self) -> int:
        return self.nb_earlier + self.nb_reanalysed


def reanalyse(
    source: Path,
    out: Path,
    given_hparams: Mapping[str, Any],
    on_progress: Callable[[ReanalysisReport], object] = lambda report: None,
) -> ReanalysisReport:
    """Does what `out` lacks, and only reads `source`. Ctrl-C ends it early."""
    _refuse_other_folder(source, out)
    with _as_run_folder(source) as (reader, source_name), RunFolder(out) as folder:
        recipe, hparams = _settle_recipe(folder, source_name, given_hparams)
        stored = ReanalysisSource(reader)
        missing = [game for game in stored.games if not game.is_in(folder.index)]
        report = ReanalysisReport(hparams.seed, len(stored.games), len(stored.games) - len(missing))
        if missing:
            folder.record_command(**{_RECIPE: recipe})
            # The model is tried on this map. Each game then has its own.
            spec = RunSpec(folder.manifest.id, hparams.replace(map=missing[0].entries[0].map))
            with prepare_run(spec, "games", len(missing), folder) as run:
                has_memory = _has_memory(run)
                usable = _with_their_starts(missing) if has_memory else missing
                report.nb_skipped = len(missing) - len(usable)
                aggregator = _ReanalysisAggregator(folder, stored, usable, report)
                asyncio.run(
                    _reanalyse_all(folder, _resized(run, has_memory), aggregator, on_progress)
                )
    return report


def _refuse_other_folder(source: Path, out: Path) -> None:
    """Before it is opened, which would upgrade and repair it."""
    if out.resolve().is_relative_to(source.resolve()):
        raise InputError(f"reanalyse leaves {source} as it is: choose a folder outside it")
    if not out.is_dir() or not (manifest := read_manifest(out)):
        return
    with read_index(out) as index:
        has_games = index is not None and index.next_offset(0, Selection()) is not None
    is_reanalysis = any(_RECIPE in command for command in manifest.commands)
    if manifest.hparams is not None or (has_games and not is_reanalysis):
        raise InputError(f"{out} holds another run; choose a new folder")


@contextlib.contextmanager
def _as_run_folder(source: Path) -> Iterator[tuple[RunReader, str]]:
    """And what it is known by. A run folder keeps its id when it is moved."""
    if source.is_dir() and is_run_folder(source):
        reader = RunReader(source)
        yield reader, f"the run {reader.manifest().id}"
        return
    with scratch_folder() as scratch:
        import_games(
            [source], scratch / "games", lambda error: log.warning("passed over %s", error)
        )
        yield RunReader(scratch / "games"), str(source.resolve())


def _settle_recipe(
    folder: RunFolder, source_name: str, given: Mapping[str, Any]
) -> tuple[dict[str, Any], HParams]:
    """The given hparams over the folder's. Refuses a change that would mix two reanalyses."""
    stored = [it[_RECIPE] for it in folder.commands_that_stored() if _RECIPE in it]
    earlier: dict[str, Any] = stored[-1] if stored else {"source": source_name, "hparams": {}}
    if earlier["source"] != source_name:
        raise InputError(
            f"{folder.path} has the games of {earlier['source']}, not of {source_name}; "
            "choose another folder"
        )
    written = as_hparams(given)
    idle = [key for key in HParams.model_fields if key not in _DECIDING_KEYS | _FREE_KEYS]
    mention_idle(written, dict.fromkeys(idle, Need("on games that have been played")))
    settings = earlier["hparams"] | written.model_dump(exclude=set(idle), exclude_unset=True)
    hparams = with_seed(as_hparams(settings))
    refuse_idle(hparams, settings)
    if len(hparams.players) != 1:
        raise InputError(
            f"reanalyse takes one player for all the powers, not {len(hparams.players)}"
        )
    player = require_model(parse_player(hparams.players[0]), "reanalyse")
    hparams = hparams.replace(players=[settled(player, hparams).name])
    deciding = json.loads(hparams.model_dump_json(include=_DECIDING_KEYS, exclude_unset=True))
    for key, now in deciding.items() if stored else ():
        if key not in earlier["hparams"] or now != earlier["hparams"][key]:
            before = earlier["hparams"].get(key, "not set")
            raise InputError(
                f"{folder.path} was started with {key} {before!s:.300}, not {now!s:.300}; "
                "leave that out to go on with it, or choose another folder"
            )
    return {"source": source_name, "hparams": deciding}, hparams


def _has_memory(run: PreparedRun) -> bool:
    pins = run.versions.pins[run.server_of(0)]
    return any(pin.memory_size for versions in pins.values() for pin in versions.values())


def _resized(run: PreparedRun, has_memory: bool) -> PreparedRun:
    usual = _GAMES_PER_WORKER_WITH_MEMORY if has_memory else _GAMES_PER_WORKER
    most = run.spec.hparams.games_per_worker or usual
    first = min(most, run.sizes.first_games)
    return run._replace(sizes=run.sizes._replace(games_per_worker=most, first_games=first))


def _with_their_starts(games: Sequence[GameRecords]) -> Sequence[GameRecords]:
    usable = [game for game in games if game.has_every_phase]
    if nb_left_out := len(games) - len(usable):
        log.warning(
            "skipping %s whose earlier phases are gone, since the model has a memory",
            counted(nb_left_out, "unfinished game"),
        )
    return usable


class _ReanalysisAggregator(FolderAggregator):
    """Numbers the games by their places in `games`, and holds those that workers have."""

    def __init__(
        self,
        folder: RunFolder,
        source: ReanalysisSource,
        games: Sequence[GameRecords],
        report: ReanalysisReport,
    ) -> None:
        super().__init__(folder)
        self.report = report
        self._source, self._games = source, enumerate(games)
        self._dealt: dict[int, ReanalysisRequest] = {}

    def next_game_number(self) -> int | None:
        for number, game in self._games:
            if request := self._source.read(game, number):
                self._dealt[number] = request
                return number
            self.report.nb_skipped += 1
        return None

    def request(self, number: int, version: int) -> ReanalysisRequest:
        return self._dealt[number]

    def delivered(self, game_number: int) -> tuple[bytes, ...]:
        return ()

    async def accept(self, item: Item) -> bool:
        assert item.game_number is not None
        # A game of several records is begun again if its worker or its command has died.
        if not is_among(item.is_full_game, item.end, self._folder.index.entries_of(item.game_id)):
            await super().accept(item._replace(game_number=None))
            self.report.nb_phases += item.end - item.begin
        if item.is_last:
            del self._dealt[item.game_number]
            self.report.nb_reanalysed += 1
        return True


async def _reanalyse_all(
    folder: RunFolder,
    run: PreparedRun,
    aggregator: _ReanalysisAggregator,
    on_progress: Callable[[ReanalysisReport], object],
) -> None:
    generator, report = Generator(run, aggregator, request=aggregator.request), aggregator.report
    started = time.monotonic()

    def stop(number: signal.Signals) -> None:
        report.stopped_by = number
        generator.stop()

    def tell_progress() -> None:
        report.seconds, report.nb_boards = time.monotonic() - started, generator.counts.boards
        on_progress(report)

    async def keep_reporting() -> None:
        await generator.has_begun.wait()
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_REPORTS)
            tell_progress()

    on_stop_signal(stop)
    await run_until_first_ends(
        generator.run(), aggregator.keep_committing(folder.commit), keep_reporting()
    )
    tell_progress()
