"""`diplo-gen init-model`."""

from collections.abc import Sequence

from diplo_gen.cli.arguments import Parser, folder_path
from diplo_gen.inference.model_folders import BUNDLED_VERSION, new_version, read_files, write_files


def init_model(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument(
        "folder", type=folder_path, metavar="DIR", help="gets the version folder 1/"
    )
    target = parser.parse(words).folder / "1"
    with new_version(target) as folder:
        # Not copytree, which would pass on the permissions of a read-only installation.
        write_files(folder, read_files(BUNDLED_VERSION))
    print(target)
    return 0
