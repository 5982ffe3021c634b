"""TensorFlow Serving's layout on disk: BASE/<version>/saved_model.pb, or for us ONNX or PyTorch."""

import contextlib
import functools
import hashlib
import json
import numbers
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import sync_path, sync_tree, user_path

# Such a file is one signature. One that takes `uniforms` is sample_orders, whatever its name.
PROGRAM_FILES = ("model.onnx", "sample_orders.onnx", "model.pt2", "sample_orders.pt2")
# A copy of the weights, in the versions of our own networks. A model server ignores it.
KERNEL_FILE = Path("assets.extra/kernel_weights")
KINDS_OF_MODEL = "saved_model.pb, model.onnx or model.pt2"
BUNDLED: dict[str, Path] = {  # by the name of the player
    name: Path(__file__).absolute().parent / "network/bundled" / name
    for name in ("model-1", "model-2", "model-3")
}
NEWEST_BUNDLED = "model-3"  # what the player `model` means

MARK_SUFFIX = "-by-diplo-gen"  # Such a file says who made a version, and is no part of the model.
COPY_MARK = f"copied{MARK_SUFFIX}"  # in each version that a run has copied as an opponent
_WRITER_MARK = f"written{MARK_SUFFIX}"  # in each version that its writer may prune
_NETWORK_PATTERNS = ("saved_model.pb*", "variables/*", "assets/*", "*.onnx", "*.pt2")
_NB_FILES_REMEMBERED = 4096
_PATTERN_MARKS = frozenset("[*?\\")
_STAGING = ".export-"
_SECONDS_TO_STAGE = 3600  # A younger folder may be that of another writer.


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
    return is_saved_model(path) or any((path / name).is_file() for name in PROGRAM_FILES)


def network_files(folder: Path) -> list[Path]:
    """Those that a server needs to load a version, and none that a user keeps beside them."""
    files = {path for pattern in _NETWORK_PATTERNS for path in folder.glob(pattern)}
    for graph in folder.glob("*.onnx"):  # Its weights may be in files of any name, which it gives.
        others = set(_model_files(folder)) - files
        files |= {path for path in others if _mentions(graph, _state_of(graph), path.name)}
    return sorted(path for path in files if path.is_file() and not path.name.startswith("."))


def stamp_of(folder: Path) -> str:
    """Names the network in a version's files, and is empty if there is none.

    Touching them or copying them anew does not change it. It reads only files that have changed.
    """
    with contextlib.suppress(OSError):  # A file has gone while it was being looked at.
        if files := network_files(folder):
            return _combine(folder, {path: _known_hash(path, _state_of(path)) for path in files})
    return ""


def weights_digest(folder: Path) -> str:
    """Names a version by what its files hold, wherever and whenever they were written.

    The kernel's copy of the weights does not count: they are the SavedModel's, with a checksum.
    """
    files = [path for path in _model_files(folder) if path != folder / KERNEL_FILE]
    return _combine(folder, {path: _hash(path) for path in files})


def check_model_path(path: Path) -> None:
    """One version, or a base path that has some."""
    _check_folder(path)
    if not is_version_folder(path) and not find_versions(path):
        raise InputError(
            f"{path} holds neither a model ({KINDS_OF_MODEL}) nor version folders such as 1/"
        )


def check_base_path(path: Path) -> None:
    """It may be empty."""
    _check_folder(path)
    if is_version_folder(path) and not find_versions(path):
        raise InputError(f"{path} is one model; give the folder that holds it as, say, 1/")


@contextlib.contextmanager
def staged_version(target: Path, writer: str | None = None) -> Iterator[Path]:
    """Where to make the folder. It appears whole or not at all: a server checks nothing.

    Only the `writer` that is named here may prune it.
    """
    if target.exists():
        raise InputError(f"{target} exists; a version is never written twice")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=target.parent) as staging:
        folder = Path(staging, "model")
        yield folder
        if writer is not None:
            mark_version(folder, writer, target.name)
        sync_tree(folder)
        folder.rename(target)
        sync_path(target.parent)


@contextlib.contextmanager
def publish_version(
    base_path: str | os.PathLike[str], version: int, keep: int | None = None
) -> Iterator[Path]:
    """Adds a version to a model's folder, so that no server sees it half written.

    Use it in a `with` statement. The version appears when the block has ended and its files are
    synced. If the block raises, nothing changes.

    Args:
        base_path: The folder of versions, which is made if need be.
        version: The new one's number.
        keep: Only so many of the versions that this function has written here stay, the highest. It
            knows them by a file `written-by-diplo-gen`, and never deletes a folder that lacks one,
            is a copy, or has been changed since.

    Yields:
        An empty folder, to write a SavedModel, `model.onnx` or `model.pt2` into.

    Raises:
        InputError: A number is bad, the version exists, or the block has written no model.
    """
    for name, number, least in (("version", version, 0), ("keep", 1 if keep is None else keep, 1)):
        if not (isinstance(number, numbers.Integral) and least <= number < 2**63):
            raise InputError(f"{name} should be a whole number from {least} up, not {number!r:.40}")
    base = user_path(os.fspath(base_path))
    clear_staging(base, _SECONDS_TO_STAGE)
    # A version that is copied into another base path is the user's there.
    writer = hashlib.sha256(os.fsencode(base.resolve())).hexdigest()[:16]
    with staged_version(base / str(int(version)), writer) as folder:
        folder.mkdir()
        yield folder
        if not is_version_folder(folder):
            raise InputError(f"version {version} is not published: it has no {KINDS_OF_MODEL}")
    if keep:
        prune_versions(base, writer, keep, spare={version})


def mark_version(folder: Path, writer: str, name: str | None = None) -> None:
    """Records that `writer` wrote these files as the version `name`, by default the folder's."""
    mark = {"writer": writer, "version": name or folder.name, "digest": weights_digest(folder)}
    (folder / _WRITER_MARK).write_text(json.dumps(mark))


def versions_by(base_path: Path, writer: str) -> dict[int, Path]:
    """Those that `writer` has marked, lowest first. A copy under another number is not one."""
    return {
        number: folder
        for number, folder in sorted(find_versions(base_path).items())
        if (mark := _read_mark(folder))
        if (mark.get("writer"), mark.get("version")) == (writer, folder.name)
    }


def prune_versions(base_path: Path, writer: str, keep: int, spare: Collection[int] = ()) -> None:
    """Deletes the versions by `writer` but for the highest `keep` of them, and those in `spare`.

    One in which anything has since been changed or added holds somebody's work, and stays.
    """
    for number, folder in list(versions_by(base_path, writer).items())[: -keep or None]:
        with contextlib.suppress(FileNotFoundError):  # Another process has pruned it.
            if number not in spare and _read_mark(folder).get("digest") == weights_digest(folder):
                discard_version(folder)


@contextlib.contextmanager
def literal_path(folder: Path) -> Iterator[Path]:
    """A way to the folder for TensorFlow, which takes the path of its variables for a pattern."""
    if _PATTERN_MARKS.isdisjoint(str(folder)) or not folder.is_dir():
        yield folder
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        alias = Path(f"/proc/self/fd/{descriptor}")
        if not alias.is_dir():
            raise InputError(f"TensorFlow cannot read a path with a bracket, * or ?: {folder}")
        yield alias
    finally:
        os.close(descriptor)


def read_files(folder: Path) -> dict[Path, bytes]:
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder): file.read_bytes() for file in files}


def write_files(folder: Path, files: Mapping[Path, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def discard_version(folder: Path) -> None:
    """Takes it from a server's sight at once, so that half a version is never loaded."""
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder.parent) as bin_folder:
        shutil.move(folder, bin_folder)


def clear_staging(base_path: Path, least_seconds: float = 0) -> None:
    """Removes what a writer that was killed has left."""
    for folder in base_path.glob(f"{_STAGING}*"):
        with contextlib.suppress(FileNotFoundError):
            if not least_seconds or time.time() - folder.stat().st_mtime > least_seconds:
                shutil.rmtree(folder)


def _model_files(folder: Path) -> list[Path]:
    """Links are followed, as a loader follows them."""
    walk = os.walk(folder, followlinks=True)
    paths = (Path(parent, name) for parent, _, names in walk for name in names)
    return sorted(it for it in paths if it.is_file() and not it.name.endswith(MARK_SUFFIX))


def _hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _combine(folder: Path, hashes: Mapping[Path, bytes]) -> str:
    named = (os.fsencode(path.relative_to(folder)) + hashes[path] for path in hashes)
    return hashlib.sha256(b"".join(named)).hexdigest()[:16]


def _state_of(path: Path) -> tuple[int, ...]:
    """Any write changes it, even by a tool that sets the time of modification back."""
    info = path.stat()
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


@functools.lru_cache(_NB_FILES_REMEMBERED)
def _known_hash(path: Path, state: tuple[int, ...]) -> bytes:
    return _hash(path)


@functools.lru_cache(_NB_FILES_REMEMBERED)
def _mentions(path: Path, state: tuple[int, ...], name: str) -> bool:
    return os.fsencode(name) in path.read_bytes()


def _read_mark(folder: Path) -> dict[str, object]:
    try:
        mark = json.loads((folder / _WRITER_MARK).read_bytes())
    except (OSError, ValueError):
        return {}
    return mark if isinstance(mark, dict) else {}


def _check_folder(path: Path) -> None:
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        hint = "; give the folder that holds it" if path.name in PROGRAM_FILES else ""
        raise InputError(f"there is no model folder {path}{hint}")
