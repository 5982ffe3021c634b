"""The numbers of a report on one run or several. Runs that differ only in seed form a group."""

import csv
import io
import math
import os
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from diplo_gen.base.errors import InputError, require_extra, unknown_name
from diplo_gen.data.store.history import LEARNER_PREFIX, SECONDS_BETWEEN_SAMPLES, CounterHistory
from diplo_gen.data.store.run_reader import RunReader
from diplo_gen.watch.analysis.curves import Curve, Points, game_curves, phases_per_second
from diplo_gen.watch.analysis.groups import group_runs, label_groups, name_runs, without_places
from diplo_gen.watch.analysis.learning import X_AXES, learner_curves, mean_over_seeds

Location = str | os.PathLike[str]
Curves = dict[str, Curve]  # by figure

_PLOT_SUFFIXES = (".pdf", ".png", ".svg")
_NB_THROUGHPUT_STEPS = 60


@dataclass(frozen=True)
class Report:
    """The figures of groups of runs. A group is the runs that differ only in seed.

    Attributes:
        curves: By group, then figure.
        folders: By group.
        labels: By group, the settings that tell it from the others. It may be empty.
        seeds: By group of several runs, then run, then figure: what its learner logged.
        x_axis: What x is in the learner's figures: "versions", "transitions" or "time".
    """

    curves: dict[str, Curves]
    folders: dict[str, list[Path]]
    labels: dict[str, str] = field(default_factory=dict)
    seeds: dict[str, dict[str, Curves]] = field(default_factory=dict)
    x_axis: str = "versions"

    def write_csv(self, path: Location) -> None:
        """Writes a row for each point: group, figure, x, mean, low, high, nb_runs, settings.

        After a group of several runs come the points that each has logged, under its own name. Text
        that a spreadsheet would take for a formula gets a leading apostrophe.

        Args:
            path: The file, which is replaced.

        Raises:
            InputError: It cannot be written.
        """
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(("group", "figure", *Curve._fields, "settings"))
        for group, means in self.curves.items():
            label = _as_cell(self.labels.get(group, ""))
            for name, curves in {group: means, **self.seeds.get(group, {})}.items():
                for figure, curve in curves.items():
                    for x, *numbers in zip(*curve, strict=True):
                        writer.writerow((_as_cell(name), figure, _as_cell(x), *numbers, label))
        write_file(Path(path), text.getvalue().encode(errors="replace"))

    def write_plots(self, path: Location) -> None:
        """Draws one page. It leaves out a figure of the games that is constant.

        Args:
            path: The file, which is replaced. It ends in .pdf, .png or .svg.

        Raises:
            InputError: It has another ending or cannot be written, or the extra `plot` is missing.
        """
        check_plot_path(Path(path))
        from diplo_gen.watch.analysis.report_plots import Key, plot_report  # It loads matplotlib.

        keys = [
            Key(name, self.labels.get(name, ""), len(self.folders[name])) for name in self.curves
        ]
        file_format = Path(path).suffix.lower()[1:]
        page = plot_report(list(self.curves.values()), keys, self.x_axis, file_format)
        write_file(Path(path), page)


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(f"{path} should end in one of {', '.join(_PLOT_SUFFIXES)}")
    require_extra("plot", "matplotlib", "drawing a plot")


def make_report(
    *folders: Location, x_axis: str = "versions", on_game: Callable[[], object] = lambda: None
) -> Report:
    """Reads every complete game of some runs, and all that their learners have logged.

    Args:
        *folders: Run folders, which may be in use.
        x_axis: For the learner's figures: "versions", "transitions" or "time", in seconds.
        on_game: Called after each game that is read.

    Returns:
        The figures of docs/dashboard.md, for each group of runs.

    Raises:
        InputError: For a folder that is no run's, is damaged, or has nothing to report yet.
    """
    if not folders:
        raise InputError("a report needs a run folder")
    if x_axis not in X_AXES:
        raise unknown_name("x axis", x_axis, X_AXES)
    distinct = {Path(folder).resolve(): Path(folder) for folder in folders}
    readers = [RunReader(folder) for folder in distinct.values()]
    groups, names = group_runs(readers), name_runs(readers)
    curves, seeds = {}, {}
    for group, runs in groups.items():
        logged = {names[run]: learner_curves(run.folder, x_axis) for run in runs}
        played = [game_curves(run, on_game) for run in runs]
        for run, of_games in zip(runs, played, strict=True):
            if not (of_games or logged[names[run]]):
                raise InputError(f"{run.folder} has no complete game yet")
            if len(runs) > 1:  # Each seed knows its learner by another path.
                for figure in [it for it in of_games if it.endswith("_by_player")]:
                    by_name = {str(name): y for name, y in of_games[figure].items()}
                    of_games[figure] = dict(without_places(run, by_name).items())
        curves[group] = _of_games([*filter(None, played)]) | _of_learners([*logged.values()])
        curves[group]["phases_per_second"] = _throughput(runs)
        if len(runs) > 1:
            seeds[group] = logged
    paths = {group: [run.folder for run in runs] for group, runs in groups.items()}
    return Report(curves, paths, label_groups(groups), seeds, x_axis)


def _of_games(runs: Sequence[dict[str, Points]]) -> Curves:
    if not runs:
        return {}
    endings = dict.fromkeys((name for run in runs for name in run["endings"]), 0.0)
    nb_phases = max(len(run["cumulative_reward"]) for run in runs)
    for run in runs:
        run["endings"] = endings | run["endings"]
        totals = run["cumulative_reward"]
        after_its_games = range(len(totals) + 1, nb_phases + 1)
        run["mean_reward"] |= dict.fromkeys(after_its_games, 0.0)
        totals |= dict.fromkeys(after_its_games, totals.get(len(totals), 0.0))
    return {figure: _averaged([run[figure] for run in runs]) for figure in runs[0]}


def _of_learners(runs: Sequence[Curves]) -> Curves:
    def averaged(figure: str) -> Curve:
        return mean_over_seeds([run[figure] for run in runs if figure in run])

    figures = sorted({figure for run in runs for figure in run})
    score = averaged(f"{LEARNER_PREFIX}evaluation_score")
    return {"evaluation_score": score} | {figure: averaged(figure) for figure in figures}


def _throughput(readers: Sequence[RunReader]) -> Curve:
    histories = [CounterHistory(reader.folder).read() for reader in readers]
    longest = max((samples[-1]["seconds"] for samples in histories if samples), default=0)
    step = max(SECONDS_BETWEEN_SAMPLES, math.ceil(longest / _NB_THROUGHPUT_STEPS))
    return _averaged([phases_per_second(samples, step) for samples in histories])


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
