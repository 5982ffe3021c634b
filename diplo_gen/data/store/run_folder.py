"""The one writer of a run folder."""

import contextlib
import dataclasses
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from isal import isal_zlib

from diplo_gen import __version__
from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.invocation import current_command
from diplo_gen.data.store import stream_files
from diplo_gen.data.store.failures import failed_write, opening
from diplo_gen.data.store.index import ItemEntry
from diplo_gen.data.store.index_writer import Index
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.layout import (
    CHANGES_FILE,
    FIGURES_FILE,
    HISTORY_FILE,
    INDEX_FILE,
    LOCK_FILE,
    MANIFEST_FILE,
    OPPONENTS_FOLDER,
    RECORDS_FOLDERS,
    Manifest,
    read_manifest,
    records_folder,
    write_manifest,
)
from diplo_gen.data.store.lock import locked
from diplo_gen.data.store.positions import Epochs
from diplo_gen.data.store.repair import repair, with_way_out
from diplo_gen.data.store.segments import ChangedFileError, SegmentWriter, segment_path, stat_of_own
from diplo_gen.data.store.upgrade import upgrade_under_lock
from diplo_gen.protos.framing import damaged_record

# What a run would write over, or take for its own.
_OWN_NAMES = (*RECORDS_FOLDERS.values(), HISTORY_FILE, CHANGES_FILE, FIGURES_FILE, INDEX_FILE)
_LONGEST_COMMAND = 1000  # words; `import` may be given a great many files


class RunFolder:
    """Owns the folder's lock, its index and its open files. Making it upgrades an earlier
    format, and repairs what a crash left.

    Its callers take turns. `commit` blocks for the disk if `is_durable`, and what it has committed
    then survives a power cut. What has been appended survives `kill -9` in any case. A write that
    fails raises RunError, and nothing more is written.
    """

    def __init__(self, path: Path, is_durable: bool = False) -> None:
        self.path = path
        self._is_durable = is_durable
        self._failure: str | None = None
        self._is_recorded = self._is_for_stream = False
        self._did_exist = path.exists()
        self._had_opponents = (path / OPPONENTS_FOLDER).exists()
        with contextlib.ExitStack() as stack, opening(path):
            self._claim(stack)
            self._files = stack.enter_context(contextlib.ExitStack())
            self._open()
            self._resources = stack.pop_all()

    def _claim(self, stack: contextlib.ExitStack) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file, not a run folder")
        self._refuse_others_files()
        self.path.mkdir(parents=True, exist_ok=True)
        stack.enter_context(locked(self.path))
        upgrade_under_lock(self.path)
        stored = read_manifest(self.path)
        self._is_new = stored is None
        self.manifest = stored or Manifest()
        if stored is None:
            write_manifest(self.path, self.manifest)

    def _open(self) -> None:
        self.index = Index(self.path, self._is_durable)
        self._files.callback(self.index.close)
        self.epochs = Epochs(self.manifest.id, self.index)
        partials = repair(self.path, self.manifest, self.index, self.epochs)
        self.writers = {
            kind: SegmentWriter(
                records_folder(self.path, kind),
                stream_files.last_switch(self.manifest.stream_spans(kind)),
            )
            for kind in (False, True)
        }
        for writer in self.writers.values():
            self._files.callback(writer.close)
        names = (LOCK_FILE, INDEX_FILE, f"{INDEX_FILE}-wal")
        self._own_files = {self.path / name: (self.path / name).stat() for name in names}
        for item in partials:
            self._append(item)
        self.commit()

    def _refuse_others_files(self) -> None:
        found = [name for name in _OWN_NAMES if os.path.lexists(self.path / name)]
        # An empty lock is all that a writer leaves if it dies before writing run.json.
        with contextlib.suppress(FileNotFoundError):
            found += [LOCK_FILE] if (self.path / LOCK_FILE).stat().st_size else []
        # It is read last, since a writer that is just starting writes it first.
        if read_manifest(self.path) is None and found:
            raise InputError(
                f"{self.path} has {found[0]} but no run.json; choose another folder. If it "
                "was a run's, diplo-gen import copies its games to a new one"
            )

    def update_manifest(self, **changes: Any) -> None:
        """The first change also records the command, which a refused one therefore never is."""
        if not self._is_recorded:
            self.record_command()
        manifest = dataclasses.replace(self.manifest, **changes)
        with self.writing():
            write_manifest(self.path, manifest)
        self.manifest = manifest

    def record_command(self, **more: Any) -> None:
        """It updates an earlier try of the same command that stored nothing."""
        words = current_command()
        if len(words) > _LONGEST_COMMAND:
            half = _LONGEST_COMMAND // 2
            words = [*words[:half], f"({len(words) - 2 * half} more)", *words[-half:]]
        command = {"version": __version__, "command": words, "offset": self.index.totals.offset + 1}
        earlier = self.manifest.commands
        if earlier and command.items() <= earlier[-1].items():
            *earlier, command = earlier
        with contextlib.suppress(FileNotFoundError):
            command = command | {"working_folder": str(Path.cwd())}
        self._is_recorded = True
        self.update_manifest(commands=[*earlier, command | {"time": round(time.time(), 3)} | more])

    def commands_that_stored(self) -> list[dict[str, Any]]:
        commands = self.manifest.commands
        ends = [*(command["offset"] for command in commands), self.index.totals.offset + 1][1:]
        return [it for it, end in zip(commands, ends, strict=True) if it["offset"] < end]

    def begin_stream(self) -> None:
        """What this writer appends from now on may be dropped for the disk budget."""
        self._is_for_stream = True
        self._prepare_files()

    def is_of_stream(self, is_full_game: bool, segment: int) -> bool:
        return stream_files.contains(self.manifest.stream_spans(is_full_game), segment)

    def _prepare_files(self) -> None:
        """Starts new files if the newest ones are of the other sort."""
        switched = {}
        for kind, writer in self.writers.items():
            spans = self.manifest.stream_spans(kind)
            if stream_files.is_open(spans) != self._is_for_stream:
                with self.writing():
                    writer.start_new_file()
                switched[RECORDS_FOLDERS[kind]] = stream_files.switched(spans, writer.newest)
        if switched or not self._is_recorded:
            self.update_manifest(stream_files=self.manifest.stream_files | switched)

    def append(self, item: Item) -> ItemEntry:
        self._prepare_files()
        return self._append(item)

    def _append(self, item: Item) -> ItemEntry:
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

    def read(self, entry: ItemEntry) -> bytes:
        """The item's zlib stream. Raises InputError, naming file and offset, if it is damaged."""
        writer = self.writers[entry.is_full_game]
        payload = writer.read(entry.segment, entry.start_byte, entry.end_byte)
        if isal_zlib.crc32(payload) != entry.crc32:
            path = segment_path(writer.folder, entry.segment)
            raise with_way_out(damaged_record(str(path), entry.start_byte, "the checksum differs"))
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
        if self._failure:  # Whichever task is the first to report it, it names the cause.
            raise RunError(self._failure)
        try:
            yield
        except (ChangedFileError, OSError, sqlite3.Error) as error:
            self._failure = failed_write(self.path, error)
            raise RunError(self._failure) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        with self._resources:
            with self._files:
                if not self._failure:
                    self.commit()
            if error_type and self._is_new and self.index.totals.offset == 0:
                self._remove()

    def _remove(self) -> None:
        """A run that could not start leaves no settings behind for the next try to inherit.

        It still holds the lock, and leaves whatever anyone else has put into the folder.
        """
        copies = () if self._had_opponents else (OPPONENTS_FOLDER,)
        for path in (self.path / name for name in (*copies, *_OWN_NAMES, MANIFEST_FILE, LOCK_FILE)):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
        if not self._did_exist:
            with contextlib.suppress(OSError):
                self.path.rmdir()
