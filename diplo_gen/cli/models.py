"""`diplo-gen init-model`. TensorFlow loads only once it runs."""

from collections.abc import Sequence

from diplo_gen.cli.arguments import Parser, folder_path
from diplo_gen.config.errors import InputError
from diplo_gen.model.loading import prepare_tensorflow


def init_model(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument(
        "folder", type=folder_path, metavar="DIR", help="gets the version folder 1/"
    )
    folder = parser.parse(words).folder
    if (folder / "1").exists():
        raise InputError(f"{folder / '1'} exists; a version is never written twice")
    folder.mkdir(parents=True, exist_ok=True)
    prepare_tensorflow("init-model")
    from diplo_gen.model.export import export_bundled

    print(export_bundled(folder))
    return 0
