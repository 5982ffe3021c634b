"""The numbers of a report on one run or several. Runs that differ only in seed form a group."""

import contextlib
import csv
import io
import json
import math
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError, require_extra
from diplo_gen.base.files import read_small_text
from diplo_gen.config.hparams import HParams, Role, keys_with
from diplo_gen.config.learner import split_settings
from diplo_gen.data.store.history import SECONDS_BETWEEN_SAMPLES, CounterHistory
from diplo_gen.data.store.layout import CHANGES_FILE
from diplo_gen.data.store.run_reader import RunReader
from diplo_gen.watch.analysis.curves import (
    Curve,
    Points,
    evaluation_scores,
    game_curves,
    phases_per_second,
)

Location = str | os.PathLike[str]

_PLOT_SUFFIXES = (".pdf", ".png", ".svg")
_NB_THROUGHPUT_STEPS = 60


@dataclass(frozen=True)
class Report:
    """`curves[group][figure]`. A group is the runs that differ only in seed."""

    curves: dict[str, dict[str, Curve]]
    folders: dict[str, list[Path]]  # by group

    def write_csv(self, path: Location) -> None:
        """A row a point: group, figure, x, mean, low, high, nb_runs."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(("group", "figure", *Curve._fields))
        for group, curves in self.curves.items():
            for figure, curve in curves.items():
                for x, *numbers in zip(*curve, strict=True):
                    writer.writerow((_as_cell(group), figure, _as_cell(x), *numbers))
        write_file(Path(path), text.getvalue().encode())

    def write_plots(self, path: Location) -> None:
        """One page, as PDF, PNG or SVG by the name's ending."""
        check_plot_path(Path(path))
        from diplo_gen.watch.analysis.report_plots import plot_report  # It loads matplotlib.

        write_file(
            Path(path), plot_report(self.curves, self.folders, Path(path).suffix.lower()[1:])
        )


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(f"{path} should end in one of {', '.join(_PLOT_SUFFIXES)}")
    require_extra("plot", "matplotlib", "drawing a plot")


def make_report(*folders: Location, on_game: Callable[[], object] = lambda: None) -> Report:
    """Reads every complete game of the run folders, which may be in use."""
    if not folders:
        raise InputError("a report needs a run folder")
    distinct = {Path(folder).resolve(): Path(folder) for folder in folders}
    groups = group_runs([RunReader(folder) for folder in distinct.values()])
    return Report(
        {name: _curves_of(runs, on_game) for name, runs in groups.items()},
        {name: [run.folder for run in runs] for name, runs in groups.items()},
    )


def _curves_of(readers: Sequence[RunReader], on_game: Callable[[], object]) -> dict[str, Curve]:
    runs = [game_curves(reader, on_game) for reader in readers]
    histories = [CounterHistory(reader.folder).read() for reader in readers]
    longest = max((samples[-1]["seconds"] for samples in histories if samples), default=0)
    step = max(SECONDS_BETWEEN_SAMPLES, math.ceil(longest / _NB_THROUGHPUT_STEPS))
    endings = dict.fromkeys((name for run in runs for name in run["endings"]), 0.0)
    nb_phases = max(len(run["cumulative_reward"]) for run in runs)
    for run, reader, samples in zip(runs, readers, histories, strict=True):
        run["evaluation_score"] = evaluation_scores(reader.folder)
        run["phases_per_second"] = phases_per_second(samples, step)
        run["endings"] = endings | run["endings"]
        totals = run["cumulative_reward"]
        after_its_games = range(len(totals) + 1, nb_phases + 1)
        run["mean_reward"] |= dict.fromkeys(after_its_games, 0.0)
        totals |= dict.fromkeys(after_its_games, totals.get(len(totals), 0.0))
    return {figure: _averaged([run[figure] for run in runs]) for figure in runs[0]}


def _averaged(runs: Sequence[Points]) -> Curve:
    xs = sorted({x for run in runs for x in run})
    columns = [[run[x] for run in runs if x in run] for x in xs]
    return Curve(
        xs,
        [statistics.fmean(column) for column in columns],
        [min(column) for column in columns],
        [max(column) for column in columns],
        [len(column) for column in columns],
    )


def _as_cell(value: float | str) -> float | str:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def write_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


_LEARNER_SETTINGS = "learner/settings.json"


def group_runs(readers: Sequence[RunReader]) -> dict[str, list[RunReader]]:
    """By name, in the order given. A folder of imported games stands alone."""
    groups: dict[object, list[RunReader]] = {}
    for reader in readers:
        groups.setdefault(_settings_of(reader) or reader, []).append(reader)
    paths = [reader.folder.resolve() for reader in readers]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    return {
        " + ".join(_printable(run.folder.resolve().relative_to(root)) for run in runs): runs
        for runs in groups.values()
    }


def _printable(path: Path) -> str:
    return str(path).encode(errors="replace").decode()


def _settings_of(reader: RunReader) -> str | None:
    """As text to compare, without the seed or the run's own place on the disk."""
    if (stored := reader.manifest().hparams) is None:
        return None
    # A folder from an older release lacks the newer hparams.
    settings = HParams().model_dump() | stored
    path = reader.folder / _LEARNER_SETTINGS
    if path.exists():  # `train` has a model server of its own, on any free port.
        settings |= _read_settings(path) | {"serving": None}
    settings["changes"] = _changes_of(reader.folder)
    text = json.dumps(settings | {"seed": None}, sort_keys=True)
    own_folder = json.dumps(str(reader.folder.resolve()))[1:-1]
    return text.replace(f"{own_folder}/", "DIR/").replace(f'{own_folder}"', 'DIR"')


def _changes_of(folder: Path) -> list[dict[str, Any]]:
    """What the hparams that decide the games were before each change, whenever that came."""
    changes, ignored = [], keys_with(Role.DELIVERY)
    with contextlib.suppress(OSError), (folder / CHANGES_FILE).open("rb") as lines:
        for line in lines:
            with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):  # torn
                before = json.loads(line)["before"]
                changes.append({key: it for key, it in before.items() if key not in ignored})
    return [*filter(None, changes)]


def _read_settings(path: Path) -> dict[str, Any]:
    """The learner's own. The hparams beside them are in run.json too."""
    text = read_small_text(path)
    try:
        return split_settings(dict(json.loads(text)))[0].model_dump()
    except (ValueError, TypeError, InputError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
