"""The bundled network as a base path, exported once and then copied from the user's cache."""

import contextlib
import hashlib
import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

from diplo_gen.config.text import user_path

_PACKAGE = Path(__file__).resolve().parent.parent
_SOURCES = ("model", "engine", "inference", "protos")  # all that an export depends on
_MOST_CACHED = 8


def write_bundled(base_path: Path) -> None:
    """It appears whole or not at all. A cache that cannot be used only costs time."""
    entry = _cache_folder() / _fingerprint()
    if not entry.is_absolute():  # The user has no home.
        _export(base_path)
        return
    try:
        _copy_whole(entry, base_path)
    except OSError:
        _export(base_path)
        with contextlib.suppress(OSError):
            _copy_whole(base_path, entry)
            entries = sorted(entry.parent.iterdir(), key=lambda path: path.stat().st_mtime)
            for stale in entries[:-_MOST_CACHED]:
                shutil.rmtree(stale)


def _export(base_path: Path) -> None:
    from diplo_gen.model.export import export_bundled

    export_bundled(base_path)


def _cache_folder() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or user_path("~/.cache")
    return Path(cache, "diplo-gen", "bundled")


def _fingerprint() -> str:
    """Changes with our code, the weights, or the installation of TensorFlow."""
    digest = hashlib.sha256()
    for name in _SOURCES:
        for file in sorted((_PACKAGE / name).rglob("*")):
            if file.is_file() and file.suffix != ".pyc":
                digest.update(file.read_bytes())
    tensorflow = importlib.util.find_spec("tensorflow")
    if tensorflow and tensorflow.origin:
        digest.update(Path(tensorflow.origin).read_bytes())
    return digest.hexdigest()[:32]


def _copy_whole(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".copy-", dir=target.parent) as staging:
        Path(shutil.copytree(source, Path(staging, "model"))).rename(target)
