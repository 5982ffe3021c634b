"""TensorFlow Serving's layout on disk: BASE/<version>/saved_model.pb, or for us model.onnx."""

import os
from pathlib import Path

from diplo_gen.config.errors import InputError

ONNX_FILE = "model.onnx"


def find_versions(base_path: Path) -> dict[int, Path]:
    """A child whose name is not a number is no version: write under such a name, then rename."""
    return {
        int(child.name): child
        for child in base_path.iterdir()
        if child.name.isascii() and child.name.isdecimal() and int(child.name) < 2**63
        if child.is_dir()
    }


def is_saved_model(path: Path) -> bool:
    return (path / "saved_model.pb").is_file() or (path / "saved_model.pbtxt").is_file()


def is_version_folder(path: Path) -> bool:
    return is_saved_model(path) or (path / ONNX_FILE).is_file()


def check_model_path(path: Path) -> None:
    """One version, or a base path that has some."""
    _check_folder(path)
    if not is_version_folder(path) and not find_versions(path):
        raise InputError(
            f"{path} holds neither a SavedModel nor {ONNX_FILE} nor version folders such as 1/"
        )


def check_base_path(path: Path) -> None:
    """It may be empty."""
    _check_folder(path)
    if is_version_folder(path) and not find_versions(path):
        raise InputError(f"{path} is one model; give the folder that holds it as, say, 1/")


def _check_folder(path: Path) -> None:
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        hint = "; give the folder that holds it" if path.name == ONNX_FILE else ""
        raise InputError(f"there is no model folder {path}{hint}")
