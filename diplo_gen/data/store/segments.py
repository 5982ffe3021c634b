"""A folder of numbered, append-only files of framed records."""

import contextlib
import os
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import sync_path
from diplo_gen.protos.framing import damaged_record, length_prefix, payload_of, read_records

SUFFIX = ".pbz"
SEGMENT_BYTES = 64 << 20
_WRITE_BACK_BYTES = 4 << 20
_FILES_A_CHECK = 32


class ChangedFileError(Exception):
    """Its argument is the path."""


def stat_of_own(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise ChangedFileError(path) from None


def segment_path(folder: Path, number: int) -> Path:
    return folder / f"{number:08}{SUFFIX}"


def list_segments(folder: Path) -> list[int]:
    names = (path.stem for path in folder.glob(f"*{SUFFIX}"))
    return sorted(int(name) for name in names if len(name) == 8 and name.isdecimal())


def read_record(path: Path, start_byte: int, size: int = 0) -> bytes:
    """With the record's `size` it is one read, which matters for small games."""
    try:
        if size and (payload := payload_of(_read_span(path, start_byte, size))):
            return payload
        with path.open("rb") as file:
            file.seek(start_byte)
            record = next(read_records(file, str(path), start_byte), None)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if record is None:
        raise damaged_record(str(path), start_byte, "the file ends before this record")
    return record.payload


def _read_span(path: Path, start_byte: int, size: int) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.pread(descriptor, size, start_byte)
    finally:
        os.close(descriptor)


class SegmentWriter:
    """Appends to the newest file, and starts another when that one is full."""

    def __init__(self, folder: Path, least_number: int = 0) -> None:
        self.folder = folder
        self.most_bytes = SEGMENT_BYTES
        self.sizes = {n: segment_path(folder, n).stat().st_size for n in list_segments(folder)}
        self.newest = max([least_number, *self.sizes])
        self._descriptor: int | None = None
        self._is_synced = True
        self._unchecked: list[int] = []
        self._nb_only_cached = 0  # the last bytes, which the disk has not been asked to write

    def append(self, payload: bytes) -> tuple[int, int, int]:
        """Returns the segment, and where the record starts and ends. A failure writes nothing."""
        if self.sizes.get(self.newest, 0) >= self.most_bytes:
            self.start_new_file()
        descriptor = self._open()
        start_byte = self.sizes[self.newest]
        if os.fstat(descriptor).st_size != start_byte:  # Writing would leave a hole.
            raise ChangedFileError(segment_path(self.folder, self.newest))
        prefix = length_prefix(len(payload))
        try:
            written = os.pwritev(descriptor, (prefix, payload), start_byte)
            while written < len(prefix) + len(payload):  # Only a disk that is filling up does this.
                written += os.pwrite(descriptor, (prefix + payload)[written:], start_byte + written)
        except OSError:
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, start_byte)
            raise
        self._is_synced = False
        self.sizes[self.newest] = start_byte + written
        self._nb_only_cached += written
        return self.newest, start_byte, start_byte + written

    def start_new_file(self) -> None:
        """It is made with its first record."""
        if self.newest in self.sizes:
            self.check()
            self.close()
            self.newest += 1

    def read(self, number: int, start_byte: int, end: int) -> bytes:
        """As `read_record`, but quicker for a record of the newest file, which is open already."""
        if number == self.newest and self._descriptor is not None:
            with contextlib.suppress(OSError):
                record = os.pread(self._descriptor, end - start_byte, start_byte)
                if payload := payload_of(record):
                    return payload
        return read_record(segment_path(self.folder, number), start_byte)

    def check(self) -> None:
        """Raises ChangedFileError if somebody else has removed, replaced or cut a file.

        It looks at the newest, and at a few of the others in turn.
        """
        self._unchecked = self._unchecked or list(self.sizes)
        some, self._unchecked = self._unchecked[:_FILES_A_CHECK], self._unchecked[_FILES_A_CHECK:]
        for number in self.sizes.keys() & {*some, self.newest}:
            path = segment_path(self.folder, number)
            info = stat_of_own(path)
            is_open = number == self.newest and self._descriptor is not None
            if info.st_size != self.sizes[number] or (
                is_open and not os.path.samestat(info, os.fstat(self._open()))
            ):
                raise ChangedFileError(path)

    def delete(self, number: int) -> None:
        segment_path(self.folder, number).unlink(missing_ok=True)
        del self.sizes[number]

    def hasten_writing(self) -> None:
        """Does not wait. Without it, the sync of a full file takes so long that workers idle."""
        if self._nb_only_cached >= _WRITE_BACK_BYTES and hasattr(os, "posix_fadvise"):
            self._nb_only_cached = 0
            # On Linux this starts the write-back, and frees the pages written so far for reuse.
            with contextlib.suppress(OSError):
                os.posix_fadvise(self._open(), 0, 0, os.POSIX_FADV_DONTNEED)

    def sync(self) -> None:
        if self._descriptor is not None and not self._is_synced:
            os.fsync(self._descriptor)
            self._is_synced, self._nb_only_cached = True, 0

    def close(self) -> None:
        if self._descriptor is not None:
            try:
                self.sync()
            finally:
                os.close(self._descriptor)
                self._descriptor = None

    def _open(self) -> int:
        if self._descriptor is None:
            self.folder.mkdir(exist_ok=True)
            path = segment_path(self.folder, self.newest)
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            self.sizes.setdefault(self.newest, 0)
            sync_path(self.folder)
        return self._descriptor
