"""Draws a report's page."""

import io
import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from diplo_gen.config.hparams import POWERS
from diplo_gen.data.store.history import LEARNER_PREFIX
from diplo_gen.watch.analysis.curves import Curve

# The title, and what x is. Bars have no such word.
_PANELS = {
    "mean_reward": ("Mean reward", "phase of the game"),
    "cumulative_reward": ("Cumulative reward", "phase of the game"),
    "phases_per_second": ("Throughput, in phases a second", "seconds played"),
    "moving_score": ("Score, over the last 100 games", "game"),
    "moving_reward": ("A game's total reward, over the last 100", "game"),
    "first_choice_share": ("Orders that were the policy's first choice", "game"),
    "endings": ("Endings", None),
    "mean_centers": ("Centres at the end, by power", None),
    "solo_share": ("Solo wins, by power", None),
    "games_by_start": ("Games, by start", None),
    "mean_phases_by_start": ("Phases a game, by start", None),
    "first_seat_score_by_start": ("The first seat's score, by start", None),
    "games_by_player": ("Games, by player", None),
    "mean_phases_by_player": ("Phases a game, by player", None),
    "first_seat_score_by_player": ("The first seat's score, by player", None),
}
_LEARNER_TITLES = {"evaluation_score": "Score in evaluation games"}
_X_NAMES = {"versions": "version", "transitions": "transitions", "time": "seconds"}
_NO_CURVE = Curve([], [], [], [], [])
_LARGEST_DRAWN = 1e150  # Matplotlib's own sums overflow near the largest float.
_SHARES = {"first_choice_share", "endings", "solo_share"}
_MOST_POINTS = 2000
_MOST_BARS = 8
_LETTERS_ACROSS = 48  # under one panel
_NB_COLUMNS = 3
_STYLE = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.12,
    "font.size": 9,
    "grid.color": "#e8e8e8",
    "pdf.fonttype": 42,
    # Names are text, whatever they hold.
    "text.parse_math": False,
    "text.usetex": False,
}


class Key(NamedTuple):
    """What the legend says of a group."""

    name: str
    settings: str
    nb_runs: int


def plot_report(
    groups: Sequence[Mapping[str, Curve]], keys: Sequence[Key], x_axis: str, file_format: str
) -> bytes:
    """The figures of the games come first, and then every one that a learner has logged."""

    def curves_of(figure: str) -> list[Curve]:
        return [curves.get(figure, _NO_CURVE) for curves in groups]

    played = [figure for figure in _PANELS if not _is_constant(curves_of(figure))]
    logged = sorted({name for group in groups for name in group if name.startswith(LEARNER_PREFIX)})
    nb_rows = max(1, math.ceil(len(played + logged) / _NB_COLUMNS))
    labels = list(map(_label, keys))
    most_lines = max(label.count("\n") + 1 for label in labels)
    legend_inches = 0.2 * most_lines * math.ceil(len(keys) / _NB_COLUMNS)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        page = Figure(figsize=(13, 3 * nb_rows + legend_inches), layout="constrained")
        for place, figure in enumerate(played + logged, 1):
            axes = page.add_subplot(nb_rows, _NB_COLUMNS, place)
            if figure in _PANELS:
                _draw_panel(axes, figure, curves_of(figure))
            else:
                _draw_logged(axes, figure.removeprefix(LEARNER_PREFIX), curves_of(figure), x_axis)
        patches = [Patch(color=_colour(place)) for place in range(len(keys))]
        page.legend(
            patches,
            labels,
            loc="outside upper center",
            ncols=_NB_COLUMNS,
            frameon=False,
            fontsize=10,
        )
        content = io.BytesIO()
        page.savefig(content, format=file_format)
    return content.getvalue()


def plot_ratings(
    ratings: Mapping[str, Mapping[str, float]],
    runs: Mapping[str, Mapping[int, str]],
    file_format: str,
) -> bytes:
    """Each of `runs` has its players by version, and is a line. Without any, each player is a
    row."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        page = Figure(figsize=(8, 4.5), layout="constrained")
        axes = page.add_subplot()
        axes.set_title("Elo, with 95% intervals")
        for place, (name, players) in enumerate(runs.items()):
            elo, low, high = (
                [ratings[it][key] for it in players.values()] for key in ("elo", "low", "high")
            )
            axes.plot(
                list(players), elo, marker="o", color=_colour(place), label=_shortened(name, 45)
            )
            axes.fill_between(
                list(players), low, high, color=_colour(place), alpha=0.2, linewidth=0
            )
        versions = {name for players in runs.values() for name in players.values()}
        others = sorted(ratings.keys() - versions, key=lambda name: ratings[name]["elo"])
        for place, name in enumerate(others):
            own, colour = ratings[name], _colour(len(runs) + place)
            if runs:
                axes.axhline(own["elo"], color=colour, linestyle="--", label=_shortened(name, 45))
                axes.axhspan(own["low"], own["high"], color=colour, alpha=0.1, linewidth=0)
            else:
                axes.errorbar(
                    own["elo"], place, xerr=own["high"] - own["elo"], fmt="o", color=colour
                )
        if runs:
            axes.set_xlabel("version")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            page.legend(loc="outside lower center", ncols=3, frameon=False)
        else:
            axes.set_yticks(range(len(others)), [_shortened(name, 45) for name in others])
        content = io.BytesIO()
        page.savefig(content, format=file_format)
    return content.getvalue()


def _is_constant(curves: list[Curve]) -> bool:
    """Such as the score in self-play, or a figure that no run has recorded."""
    values = [value for curve in curves for value in (*curve.low, *curve.high)]
    return not values or math.isclose(min(values), max(values), rel_tol=1e-6, abs_tol=1e-9)


def _colour(place: int) -> Any:
    return matplotlib.colormaps["tab20"]((2 * place + place // 10) % 20)


def _shortened(text: str, most: int) -> str:
    """In the middle, since a player's name ends in what tells it from its like."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in text)
    head = most // 4
    return shown if len(shown) <= most else f"{shown[:head]}…{shown[head + 1 - most :]}"


def _label(key: Key) -> str:
    lines = [*textwrap.wrap(_shortened(key.settings, 400), 45), _shortened(key.name, 45)]
    if key.nb_runs > 1:
        lines.append(f"mean and range of {key.nb_runs} seeds")
    return "\n".join(lines)


def _draw_logged(axes: Any, name: str, curves: list[Curve], x_axis: str) -> None:
    """Every point, since a spike of one update may be what the reader is looking for."""
    axes.set_title(textwrap.fill(_LEARNER_TITLES.get(name, _shortened(name, 100)), 38))
    axes.set_xlabel(_X_NAMES[x_axis])
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if x_axis == "transitions":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    for place, curve in enumerate(curves):
        values = np.array([curve.mean, curve.low, curve.high], float)
        mean, low, high = np.where(np.abs(values) < _LARGEST_DRAWN, values, np.nan)
        if max(curve.nb_runs, default=0) > 1:
            # Where some seeds are missing the mean jumps, and that must not pass for a trend.
            axes.plot(curve.x, mean, color=_colour(place), linewidth=0.8, linestyle=":")
            mean = np.where(np.equal(curve.nb_runs, max(curve.nb_runs)), mean, np.nan)
            axes.fill_between(curve.x, low, high, color=_colour(place), alpha=0.2, linewidth=0)
        marker = "." if np.isfinite(mean).sum() < 30 else None
        axes.plot(curve.x, mean, color=_colour(place), linewidth=1.3, marker=marker)


def _draw_panel(axes: Any, figure: str, curves: list[Curve]) -> None:
    title, x_name = _PANELS[figure]
    axes.set_title(title)
    if x_name:
        axes.set_xlabel(x_name)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        _draw_lines(axes, curves)
    else:
        _draw_bars(axes, curves)
    if figure in _SHARES:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if "reward" not in figure:
        axes.set_ylim(0, 1.08 * max(max(curve.high, default=0) for curve in curves) or 1)


def _draw_lines(axes: Any, curves: list[Curve]) -> None:
    for place, curve in enumerate(curves):
        every = len(curve.x) // _MOST_POINTS + 1
        x, mean, low, high, _ = (column[::every] for column in curve)
        axes.fill_between(x, low, high, color=_colour(place), alpha=0.2, linewidth=0)
        marker = "o" if len(x) < 4 else None
        axes.plot(x, mean, color=_colour(place), linewidth=1.3, marker=marker)


def _draw_bars(axes: Any, curves: list[Curve]) -> None:
    sizes: Counter[Any] = Counter()
    for curve in curves:
        sizes.update(dict(zip(curve.x, curve.mean, strict=True)))
    names = sorted(name for name, _ in sizes.most_common(_MOST_BARS))
    width = 0.8 / len(curves)
    for place, curve in enumerate(curves):
        rows = [(names.index(x), *rest) for x, *rest in zip(*curve, strict=True) if x in names]
        at, mean, low, high, nb_runs = np.reshape(rows, (-1, len(curve))).T
        spans = np.abs([mean - low, high - mean]) if (nb_runs > 1).any() else None
        middles = at - 0.4 + width * (place + 0.5)
        axes.bar(middles, mean, width, color=_colour(place), yerr=spans, ecolor="#444")
    nb_letters = _LETTERS_ACROSS // max(1, len(names))
    labels = [
        name[:3].title() if name in POWERS else textwrap.fill(_shortened(name, 48), nb_letters)
        for name in names
    ]
    axes.set_xticks(range(len(names)), labels)
    axes.grid(False, axis="x")
