"""The one writer of a run folder."""

import contextlib
import dataclasses
import errno
import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from isal import isal_zlib

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.data.store.index import Entry, Index, damaged_index
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.layout import (
    HISTORY_FILE,
    INDEX_FILE,
    LOCK_FILE,
    MANIFEST_FILE,
    OPPONENTS_FOLDER,
    Manifest,
    read_manifest,
    records_folder,
    write_manifest,
)
from diplo_gen.data.store.positions import Positions
from diplo_gen.data.store.repair import repair, with_way_out
from diplo_gen.data.store.segments import ChangedFileError, SegmentWriter, segment_path, stat_of_own
from diplo_gen.protos.framing import damaged_record

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class RunFolder:
    """Owns the folder's lock, its index and its open files. Making it repairs what a crash left.

    One thread calls it. `commit` blocks for the disk if `is_durable`, and what it has committed
    then survives a power cut. What has been appended survives `kill -9` in any case. A write that
    fails raises RunError, and nothing more is written.
    """

    def __init__(self, path: Path, is_durable: bool = False) -> None:
        self.path = path
        self._is_durable = is_durable
        self._has_failed = False
        self._did_exist = path.exists()
        with contextlib.ExitStack() as stack:
            try:
                self._open(stack)
            except OSError as error:
                raise InputError(f"cannot open the run folder {path}: {error.strerror}") from error
            except sqlite3.Error as error:
                raise damaged_index(path, error) from error
            self._resources = stack.pop_all()

    def _open(self, stack: contextlib.ExitStack) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file, not a run folder")
        if read_manifest(self.path) is None:
            self._refuse_others_files()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = stack.enter_context((self.path / LOCK_FILE).open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{self.path} is in use by another diplo-gen") from None
        stored = read_manifest(self.path)
        self._is_new = stored is None
        self.manifest = stored or Manifest()
        if stored is None:
            write_manifest(self.path, self.manifest)
        self.index = Index(self.path, self._is_durable)
        stack.callback(self.index.close)
        self.positions = Positions(self.manifest.id, self.index)
        partials = repair(self.path, self.manifest.id, self.index, self.positions)
        self.writers = {
            is_full_game: SegmentWriter(records_folder(self.path, is_full_game))
            for is_full_game in (False, True)
        }
        for writer in self.writers.values():
            stack.callback(writer.close)
        names = (LOCK_FILE, INDEX_FILE, f"{INDEX_FILE}-wal")
        self._own_files = {self.path / name: (self.path / name).stat() for name in names}
        for item in partials:
            self.append(item)
        self.commit()

    def _refuse_others_files(self) -> None:
        ours = [records_folder(self.path, kind) for kind in (True, False)]
        ours += [self.path / INDEX_FILE, self.path / LOCK_FILE]
        for path in ours:
            # An empty lock is all that a writer leaves if it dies before writing run.json.
            if path.exists() and (path.name != LOCK_FILE or path.stat().st_size):
                raise InputError(
                    f"{self.path} has {path.name} but no run.json; choose another folder. If it "
                    "was a run's, diplo-gen import copies its games to a new one"
                )

    def update_manifest(self, **changes: Any) -> None:
        self.manifest = dataclasses.replace(self.manifest, **changes)
        with self.writing():
            write_manifest(self.path, self.manifest)

    def append(self, item: Item) -> Entry:
        writer = self.writers[item.is_full_game]
        with self.writing():
            entry = self.index.add(item, *writer.append(item.zlib))
        if not self._is_durable:
            writer.hasten_writing()
        return entry

    def commit(self) -> None:
        """Only after this may anyone be told of what was appended."""
        with self.writing():
            self._check_files()
            if self._is_durable:
                for writer in self.writers.values():
                    writer.sync()
            self.index.commit()
        self.committed = self.index.totals

    def _check_files(self) -> None:
        """Writes to a file that has been deleted or replaced succeed, and are lost."""
        stat_of_own(self.path / MANIFEST_FILE)
        for path, opened in self._own_files.items():
            if not os.path.samestat(stat_of_own(path), opened):
                raise ChangedFileError(path)
        for writer in self.writers.values():
            writer.check()

    def read(self, entry: Entry) -> bytes:
        """The item's zlib stream. Raises InputError, naming file and offset, if it is damaged."""
        writer = self.writers[entry.is_full_game]
        payload = writer.read(entry.segment, entry.position, entry.end_position)
        if isal_zlib.crc32(payload) != entry.crc32:
            path = segment_path(writer.folder, entry.segment)
            raise with_way_out(damaged_record(str(path), entry.position, "the checksum differs"))
        return payload

    def has_game(self, game_id: str) -> bool:
        return self.index.first("WHERE game_id = ?", game_id) is not None

    def is_own_id(self, game_id: str) -> bool:
        """Whether it is an id that this run has given, or will give, to a game of its own."""
        run_id, _, number = game_id.rpartition("-")
        return run_id == self.manifest.id and number.isdecimal()

    def set_note(self, key: str, value: object) -> None:
        with self.writing():
            self.index.set_note(key, value)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """After one failure nothing more is written: the next opening repairs what is there."""
        if self._has_failed:
            raise RunError(f"cannot write to {self.path} after an earlier failure")
        try:
            yield
        except ChangedFileError as error:
            self._has_failed = True
            raise RunError(
                f"{error} was removed or changed while the run was using it, so nothing more is "
                "stored; start the run again, and it repairs the folder or says how to"
            ) from None
        except (OSError, sqlite3.Error) as error:
            self._has_failed = True
            if isinstance(error, sqlite3.Error) and not isinstance(error, sqlite3.OperationalError):
                raise RunError(str(damaged_index(self.path, error))) from error
            reason = getattr(error, "strerror", None) or error
            is_full = not isinstance(error, OSError) or error.errno in _NO_ROOM
            raise RunError(
                f"cannot write to {self.path}: {reason}. The games stored so far are safe; "
                f"{'make room on the disk' if is_full else 'mend that'} and run again"
            ) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        with self._resources:
            if not self._has_failed:
                self.commit()
        if error_type and self._is_new and self.index.totals.offset == 0:
            self._remove()

    def _remove(self) -> None:
        """A run that could not start leaves no settings behind for the next try to inherit."""
        if not self._did_exist:
            shutil.rmtree(self.path, ignore_errors=True)
            return
        for name in (MANIFEST_FILE, INDEX_FILE, HISTORY_FILE, LOCK_FILE):
            (self.path / name).unlink(missing_ok=True)
        shutil.rmtree(self.path / OPPONENTS_FOLDER, ignore_errors=True)
        for writer in self.writers.values():
            shutil.rmtree(writer.folder, ignore_errors=True)
