"""`diplo-gen report`."""

from collections.abc import Sequence

from diplo_gen.cli.arguments import Parser, folder_path
from diplo_gen.evaluation.report import check_plot_path, make_report
from diplo_gen.progress import games_bar


def report(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("folders", nargs="+", type=folder_path, metavar="DIR", help="run folders")
    parser.add_flag("out", type=folder_path, metavar="FILE", help="the plots: .pdf, .png or .svg")
    parser.add_flag("csv", type=folder_path, metavar="FILE", help="the numbers")
    arguments = parser.parse(words)
    if not (arguments.out or arguments.csv):
        parser.error("give --out FILE.pdf, --csv FILE.csv or both")
    if arguments.out:
        check_plot_path(arguments.out)
    with games_bar() as bar:
        made = make_report(*arguments.folders, on_game=bar.update)
    for path, write in ((arguments.csv, made.write_csv), (arguments.out, made.write_plots)):
        if path:
            write(path)
            print(f"wrote {path}")
    return 0
