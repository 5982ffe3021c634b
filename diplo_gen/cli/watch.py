"""`diplo-gen view` and `diplo-gen report`."""

import asyncio
from collections.abc import Sequence

from diplo_gen.base.ports import host_and_port
from diplo_gen.base.progress import games_bar
from diplo_gen.cli.arguments import Parser, add_server_flags, folder_path, given_access, port_number
from diplo_gen.watch.analysis.learning import X_AXES
from diplo_gen.watch.analysis.report import check_plot_path, make_report
from diplo_gen.watch.web.application import view_folder


def view(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("folder", type=folder_path, metavar="DIR", help="it is only read")
    parser.add_flag("http_port", type=port_number, default=8601, help="default: 8601")
    add_server_flags(parser)
    given = parser.parse(words)
    access = given_access(given)

    def announce(port: int) -> None:
        print(f"dashboard at {access.scheme}://{host_and_port(access.host, port)}", flush=True)

    asyncio.run(view_folder(given.folder, access, given.http_port, announce))
    return 0


def report(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("folders", nargs="+", type=folder_path, metavar="DIR", help="run folders")
    parser.add_flag("out", type=folder_path, metavar="FILE", help="the plots: .pdf, .png or .svg")
    parser.add_flag("csv", type=folder_path, metavar="FILE", help="the numbers")
    parser.add_flag(
        "x_axis",
        choices=list(X_AXES),
        default="versions",
        help="of the learner's figures; default: versions",
    )
    arguments = parser.parse(words)
    if not (arguments.out or arguments.csv):
        parser.error("give --out FILE.pdf, --csv FILE.csv or both")
    if arguments.out:
        check_plot_path(arguments.out)
    with games_bar() as bar:
        made = make_report(*arguments.folders, x_axis=arguments.x_axis, on_game=bar.update)
    for path, write in ((arguments.csv, made.write_csv), (arguments.out, made.write_plots)):
        if path:
            write(path)
            print(f"wrote {path}")
    return 0
