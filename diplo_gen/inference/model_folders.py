"""TensorFlow Serving's layout on disk: BASE/<version>/saved_model.pb."""

from pathlib import Path

from diplo_gen.config.errors import InputError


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


def check_model_path(path: Path) -> None:
    if not path.is_dir():
        raise InputError(f"there is no model folder {path}")
    if not is_saved_model(path) and not find_versions(path):
        raise InputError(f"{path} holds neither a SavedModel nor version folders such as 1/")


def check_base_path(path: Path) -> None:
    check_model_path(path)
    if not find_versions(path):
        raise InputError(f"{path} is one SavedModel; give the folder that holds it as, say, 1/")
