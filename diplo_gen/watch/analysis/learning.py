"""What a run's learner has logged, as curves, and their mean over seeds."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from diplo_gen.data.store.figure_log import Logged, as_logged, read_figure_log, read_json_lines
from diplo_gen.data.store.history import LEARNER_PREFIX
from diplo_gen.watch.analysis.curves import Curve

X_AXES = {"versions": "version", "transitions": "transitions", "time": "seconds"}  # Logged's field

_NOT_FIGURES = {"kind", "opponent", "games", *X_AXES.values()}


def learner_curves(folder: Path, x_axis: str) -> dict[str, Curve]:
    """A point for each time that a figure was logged, in that order. So an x may repeat."""
    trained = list(_read_training_log(folder))
    # `train` also sends its server what it writes to its own file, which goes further back.
    written = {(name, repr(y)) for call in trained for name, y in call.figures.items()}
    calls = trained + [_without(call, written) for call in read_figure_log(folder)]
    points = defaultdict(list)
    for call in calls:
        x = getattr(call, X_AXES[x_axis])
        for name, y in call.figures.items():
            points[LEARNER_PREFIX + name].append((x, y, y, y, 1))
    return {name: Curve(*map(list, zip(*rows, strict=True))) for name, rows in points.items()}


def _without(call: Logged, known: set[tuple[str, str]]) -> Logged:
    figures = {name: y for name, y in call.figures.items() if (name, repr(y)) not in known}
    return call._replace(figures=figures)


def _read_training_log(folder: Path) -> Iterator[Logged]:
    """With the names that `train` gives its figures on the dashboard."""
    for line in read_json_lines(folder / "learner/metrics.jsonl"):
        with contextlib.suppress(ValueError, KeyError, TypeError, OverflowError):
            prefix = "" if line["kind"] == "update" else f"{line['kind']}_"
            figures = {prefix + name: y for name, y in line.items() if name not in _NOT_FIGURES}
            yield as_logged(line, figures)


def mean_over_seeds(runs: Sequence[Curve]) -> Curve:
    """At each x of any run, over the runs whose points reach from before it to after it.

    Seeds do not log at the same transitions or seconds, so between its points a run is taken to
    be a straight line. A value that is not finite is never left out: it spoils the mean there.
    """
    if len(runs) <= 1:
        return runs[0] if runs else Curve([], [], [], [], [])
    xs = sorted({x for run in runs for x in run.x})
    grid = np.array(xs, float)
    values, is_reached = np.empty((len(runs), len(xs))), np.empty((len(runs), len(xs)), bool)
    with np.errstate(all="ignore"):
        for row, run in enumerate(runs):
            distinct, places, counts = np.unique(
                np.array(run.x, float), return_inverse=True, return_counts=True
            )
            means = np.bincount(places, run.mean / counts[places])
            values[row] = np.interp(grid, distinct, means)
            is_reached[row] = (distinct[0] <= grid) & (grid <= distinct[-1])
        nb_runs = is_reached.sum(axis=0)
        mean = np.sum(values / nb_runs, axis=0, where=is_reached)
        low = np.min(values, axis=0, where=is_reached, initial=math.inf)
        high = np.max(values, axis=0, where=is_reached, initial=-math.inf)
    return Curve(xs, mean.tolist(), low.tolist(), high.tolist(), nb_runs.tolist())
