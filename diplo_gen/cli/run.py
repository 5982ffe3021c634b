"""`diplo-gen run`."""

import contextlib
from collections.abc import Sequence

from diplo_gen.cli.arguments import (
    Parser,
    add_hparam_flags,
    folder_path,
    given_hparams,
    whole_number,
)
from diplo_gen.cli.output import ProgressLine, new_run_path, only_results_on_stdout, show_rows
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
    progress = ProgressLine()

    def show(report: RunReport) -> None:
        games = report.num_games, report.nb_earlier, report.nb_complete
        progress.show(*games, report.nb_phases, report.counts.boards)

    with contextlib.closing(progress), only_results_on_stdout():
        report = run_games(
            arguments.out or new_run_path(),
            arguments.num_games,
            given_hparams(arguments),
            show,
        )
    print(summarise(report))
    return 128 + report.stopped_by if report.stopped_by else 0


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
