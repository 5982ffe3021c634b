"""`diplo-gen reanalyse`."""

import contextlib
from collections.abc import Sequence

from diplo_gen.cli.arguments import Parser, add_hparam_flags, folder_path, given_hparams
from diplo_gen.cli.output import ProgressLine, only_results_on_stdout, show_rows
from diplo_gen.generator.reanalyse import ReanalysisReport, reanalyse
from diplo_gen.play.analysing.rescoring import SCORING_KEYS


def reanalyse_games(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument(
        "source", type=folder_path, metavar="SOURCE", help="a run folder, or what import reads"
    )
    parser.add_flag("out", type=folder_path, required=True, metavar="DIR", help="a new run folder")
    add_hparam_flags(parser, dict.fromkeys(SCORING_KEYS, "each game's own"))
    arguments = parser.parse(words)
    progress = ProgressLine()

    def show(report: ReanalysisReport) -> None:
        total = report.num_games - report.nb_skipped
        progress.show(
            total, report.nb_earlier, report.nb_complete, report.nb_phases, report.nb_boards
        )

    with contextlib.closing(progress), only_results_on_stdout():
        report = reanalyse(arguments.source, arguments.out, given_hparams(arguments), show)
    games = f"{report.nb_complete} of {report.num_games}"
    if report.nb_earlier:
        games += f" ({report.nb_earlier} from before)"
    if report.nb_skipped:
        games += f"; {report.nb_skipped} skipped"
    if report.nb_complete + report.nb_skipped < report.num_games:
        games += "; stopped early: give the same command again to finish"
    rows = {"games": games}
    if report.nb_phases:
        rate = report.nb_phases / report.seconds
        rows["phases"] = f"{report.nb_phases} in {report.seconds:.1f} s, {rate:.0f} phases a second"
    print(show_rows(rows | {"seed": str(report.seed), "files": str(arguments.out / "games")}))
    return 128 + report.stopped_by if report.stopped_by else 0
