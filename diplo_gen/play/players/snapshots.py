"""Copies of the learner's past versions, which a server loads as the model `opponent`.

They are copies because the learner prunes its own folder.
"""

import contextlib
import logging
import shutil
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.models.model_folders import (
    COPY_MARK,
    check_base_path,
    find_versions,
    fingerprint,
    is_version_folder,
)

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_UNSEEN = ".moving"  # Not a number, so no server takes it for a version.
_BAD = ".bad"  # After a version's number: a file with the fingerprint of a copy that cannot play.


@dataclass(frozen=True)
class Snapshots:
    """Holds the first version seen in each stretch of `interval`, for the latest `size` of them.

    Its own thread does the copying. The folders are its only state, and a copy appears whole or not
    at all, so a crash or a restart changes nothing.
    """

    source: Path
    folder: Path
    interval: int
    size: int

    @classmethod
    def for_mode(cls, hparams: HParams, source: Path, folder: Path) -> "Snapshots":
        interval, size = {
            "supervised": (2**63, 1),  # longer than any run
            "staggered": (hparams.staggered_versions, 1),
            "league": (hparams.league_interval, hparams.league_size),
        }[hparams.mode]
        return cls(source, folder, interval, size)

    def update(self) -> int:
        """Returns the newest version held. Raises InputError if there can be none."""
        check_base_path(self.source)
        try:
            self._refresh()
        except OSError as error:
            raise InputError(f"cannot copy opponents to {self.folder}: {error}") from None
        if not (held := find_versions(self.folder)):
            raise InputError(f"no version folder in {self.source} holds a model")
        return max(held)

    @contextlib.contextmanager
    def kept_up_to_date(self) -> Iterator[None]:
        is_done = threading.Event()
        thread = threading.Thread(target=self._keep_refreshing, args=(is_done,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_done.set()
            thread.join()

    def discard(self, version: int) -> None:
        """Has another version take the place of this copy, which cannot play."""
        copy = self.folder / str(version)
        with contextlib.suppress(OSError):
            if (copy / COPY_MARK).exists():
                (self.folder / f"{version}{_BAD}").write_text(fingerprint(copy))

    def _is_bad(self, version: int, path: Path) -> bool:
        note = self.folder / f"{version}{_BAD}"
        return note.exists() and note.read_text() == fingerprint(path)

    def _keep_refreshing(self, is_done: threading.Event) -> None:
        has_warned = False
        while not is_done.wait(_POLL_SECONDS):
            try:
                self._refresh()
                has_warned = False
            except OSError as error:
                if not has_warned:
                    log.warning("cannot refresh the opponents, and will try again: %s", error)
                has_warned = True

    def _refresh(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        unseen = self.folder / _UNSEEN
        for version, path in find_versions(self.folder).items():
            if self._is_bad(version, path):
                shutil.rmtree(unseen, ignore_errors=True)
                shutil.rmtree(path.rename(unseen))
        last_stretch = max(find_versions(self.folder), default=-1) // self.interval
        firsts: dict[int, tuple[int, Path]] = {}
        for version, path in sorted(find_versions(self.source).items()):
            is_due = version // self.interval > last_stretch and is_version_folder(path)
            if is_due and not self._is_bad(version, path):
                firsts.setdefault(version // self.interval, (version, path))
        for version, path in list(firsts.values())[-self.size :]:
            shutil.rmtree(unseen, ignore_errors=True)
            shutil.copytree(path, unseen)
            (unseen / COPY_MARK).touch()
            if is_version_folder(path):  # Otherwise it was pruned as it was being copied.
                unseen.rename(self.folder / str(version))
        for _, path in sorted(find_versions(self.folder).items())[: -self.size]:
            if (path / COPY_MARK).exists():  # Any other version is the user's.
                shutil.rmtree(unseen, ignore_errors=True)
                shutil.rmtree(path.rename(unseen))
