"""`diplo-gen run`."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from diplo_gen.base.progress import games_bar
from diplo_gen.base.wording import counted
from diplo_gen.cli.arguments import (
    Parser,
    add_hparam_flags,
    folder_path,
    given_hparams,
    whole_number,
)
from diplo_gen.cli.output import new_run_path, only_results_on_stdout, show_rows
from diplo_gen.generator.run import USUAL_NUM_GAMES, RunReport, run_games

_ENDING_NAMES = {
    "game_engine": "solo",
    "phase_limit": "year limit",
    "auto_draw": "draw",
    "thrashed": "thrashed",
}


def run(parser: Parser, words: Sequence[str]) -> int:
    parser.add_flag(
        "num_games",
        type=whole_number(1),
        metavar="N",
        help=f"how many the folder should hold (default: as last time, or {USUAL_NUM_GAMES})",
    )
    parser.add_flag("out", type=folder_path, metavar="DIR", help="default: a new one under runs/")
    add_hparam_flags(parser)
    arguments = parser.parse(words)
    progress = _ProgressLine()
    with contextlib.closing(progress), only_results_on_stdout():
        report = run_games(
            arguments.out or new_run_path(),
            arguments.num_games,
            given_hparams(arguments),
            progress.show,
        )
    print(summarise(report))
    return 128 + report.stopped_by if report.stopped_by else 0


class _ProgressLine:
    """The bar appears once play has begun, so that a mistake found before is a line of its own."""

    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def show(self, report: RunReport) -> None:
        if self._bar is None:
            self._bar = games_bar(
                total=report.num_games,
                initial=report.nb_earlier,
                delay=0,
                disable=False,
                miniters=0,
                smoothing=0,
                mininterval=0.2 if sys.stderr.isatty() else 10,
            )
        # A model's games all end late, so until then its boards show that play goes on.
        asked = f", {counted(report.counts.boards, 'board')} asked" if report.counts.boards else ""
        self._bar.set_postfix_str(f"{counted(report.nb_phases, 'phase')}{asked}", False)
        self._bar.update(report.nb_complete - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def summarise(report: RunReport) -> str:
    games = f"{report.nb_complete} of {report.num_games}"
    if report.nb_earlier:
        games += f" ({report.nb_earlier} from before)"
    if report.nb_complete < report.num_games:
        games += "; stopped early: run again on this folder to finish"
    rows = {"games": games}
    if report.nb_phases:
        rate = report.nb_phases / report.seconds
        rows["phases"] = f"{report.nb_phases} in {report.seconds:.1f} s, {rate:.0f} phases a second"
    if report.endings:
        rows["endings"] = ", ".join(
            f"{count} {_ENDING_NAMES.get(reason, reason)} ({reason})"
            for reason, count in report.endings.most_common()
        )
    if report.nb_phases:
        counts = report.counts
        mean = (
            f"{counts.boards / counts.batches:.1f} boards" if counts.batches else "no model asked"
        )
        rows["mean batch size"] = mean
    rows |= {"seed": str(report.seed), "files": str(report.folder / "games")}
    return show_rows(rows)
