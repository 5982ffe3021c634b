"""`diplo-gen init-model`. TensorFlow loads only once it runs."""

import logging
import os
from collections.abc import Sequence

from diplo_gen.cli.arguments import Parser, folder_path
from diplo_gen.config.errors import InputError, require_extra

log = logging.getLogger(__name__)


def _prepare_tensorflow(purpose: str) -> None:
    require_extra("serving", "tensorflow_serving", purpose)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def init_model(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument(
        "folder", type=folder_path, metavar="DIR", help="gets the version folder 1/"
    )
    folder = parser.parse(words).folder
    if (folder / "1").exists():
        raise InputError(f"{folder / '1'} exists; a version is never written twice")
    folder.mkdir(parents=True, exist_ok=True)
    _prepare_tensorflow("init-model")
    from diplo_gen.model.export import export_version
    from diplo_gen.model.network import Network

    print(export_version(Network(), folder, 1))
    return 0
