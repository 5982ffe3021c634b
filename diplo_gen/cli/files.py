"""The commands that only write files: `import`, `export` and `init-model`."""

import sys
from collections.abc import Sequence

from diplo_gen.base.errors import require_extra
from diplo_gen.base.progress import games_bar
from diplo_gen.base.wording import counted
from diplo_gen.cli.arguments import Parser, folder_path
from diplo_gen.data.game_files.exporting import export_games
from diplo_gen.data.game_files.importing import import_games
from diplo_gen.models.model_folders import (
    BUNDLED,
    NEWEST_BUNDLED,
    read_files,
    staged_version,
    write_files,
)


def import_files(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("paths", nargs="+", type=folder_path, metavar="FILE", help="or a folder")
    parser.add_flag("out", type=folder_path, required=True, metavar="DIR", help="a run folder")
    arguments = parser.parse(words)
    with games_bar() as bar:
        report = import_games(
            arguments.paths,
            arguments.out,
            on_problem=lambda error: bar.write(f"diplo-gen: skipped {error}", sys.stderr),
            on_game=bar.update,
        )
    print(
        f"imported {counted(report.nb_imported, 'game')} into {arguments.out}; "
        f"{report.nb_already_there} already there; {report.nb_skipped} skipped; "
        f"{counted(report.nb_files, 'file')} looked at"
    )
    return 0


def export_files(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument(
        "source", type=folder_path, metavar="DIR", help="a run folder, or a game file"
    )
    parser.add_flag("out", type=folder_path, required=True, metavar="DIR", help="gets the files")
    parser.add_flag(
        "format",
        choices=("json", "parquet"),
        default="json",
        help="MILA's JSON, a file a game; or three tables (default: %(default)s)",
    )
    arguments = parser.parse(words)
    export = export_games
    if arguments.format == "parquet":
        require_extra("parquet", "pyarrow", "writing Parquet")
        from diplo_gen.data.game_files.tables import export_tables

        export = export_tables
    with games_bar() as bar:
        count = export(arguments.source, arguments.out, bar.update)
    print(f"exported {counted(count, 'game')} to {arguments.out}")
    return 0


def init_model(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument(
        "folder", type=folder_path, metavar="DIR", help="gets the version folder 1/"
    )
    parser.add_flag(
        "player",
        choices=("model", *BUNDLED),
        default="model",
        help="which one (default: %(default)s)",
    )
    arguments = parser.parse(words)
    name = NEWEST_BUNDLED if arguments.player == "model" else arguments.player
    target = arguments.folder / "1"
    with staged_version(target) as folder:
        # Not copytree, which would pass on the permissions of a read-only installation.
        write_files(folder, read_files(BUNDLED[name]))
    print(target)
    return 0
