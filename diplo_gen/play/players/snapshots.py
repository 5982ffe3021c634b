"""Copies of the learner's past versions, which play as the model `opponent`.

They are copies because the learner prunes its own folder.
"""

import asyncio
import contextlib
import filecmp
import logging
import math
import shutil
import threading
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.models.inference.backend import NoModelError
from diplo_gen.models.model_folders import (
    COPY_MARK,
    find_versions,
    is_version_folder,
    network_files,
)
from diplo_gen.models.versions.tracker import Tracker

log = logging.getLogger(__name__)

_UNSEEN = ".moving"  # Not a number, so no server takes it for a version.
_changing = threading.Lock()


@dataclass(frozen=True)
class Snapshots:
    """Holds the first version seen in each `interval` of numbers, for the latest `size` of them.

    The folders are its only state, and a copy appears whole or not at all, so a crash or a restart
    changes nothing. Its methods block for the disk, and raise OSError.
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

    def copies(self) -> dict[int, Path]:
        """Any other version in the folder is the user's, and is never removed."""
        held = find_versions(self.folder) if self.folder.is_dir() else {}
        return {version: path for version, path in held.items() if (path / COPY_MARK).exists()}

    def find_outdated(self) -> list[int]:
        """The copies whose numbers have other weights now."""
        return [version for version, copy in self.copies().items() if self._differs(copy)]

    def drop(self, version: int) -> None:
        with _changing:
            self._remove(self.folder / str(version))

    def update(self, playing: int, excluded: Collection[int] = ()) -> None:
        """Copies what is due of the versions up to the one that is playing."""
        with _changing:
            self.folder.mkdir(parents=True, exist_ok=True)
            last_interval = max(find_versions(self.folder), default=-1) // self.interval
            firsts: dict[int, tuple[int, Path]] = {}
            for version, path in sorted(find_versions(self.source).items()):
                is_due = version // self.interval > last_interval and version <= playing
                if is_due and version not in excluded and is_version_folder(path):
                    firsts.setdefault(version // self.interval, (version, path))
            unseen = self.folder / _UNSEEN
            for version, path in list(firsts.values())[-self.size :]:
                shutil.rmtree(unseen, ignore_errors=True)
                shutil.copytree(path, unseen)
                (unseen / COPY_MARK).touch()
                if is_version_folder(path):  # Otherwise it was pruned as it was being copied.
                    unseen.rename(self.folder / str(version))
            for _, path in sorted(find_versions(self.folder).items())[: -self.size]:
                self._remove(path)

    def _remove(self, path: Path) -> None:
        if (path / COPY_MARK).exists():
            shutil.rmtree(self.folder / _UNSEEN, ignore_errors=True)
            shutil.rmtree(path.rename(self.folder / _UNSEEN))

    def _differs(self, copy: Path) -> bool:
        """A file that is still being copied there anew is the beginning of ours."""
        for file in network_files(copy):
            original = self.source / file.relative_to(self.folder)
            with contextlib.suppress(FileNotFoundError):  # It has been pruned, or is being so.
                is_same = filecmp.cmp(file, original)
                if not (is_same or file.read_bytes().startswith(original.read_bytes())):
                    return True
        return False


class Shelf:
    """Keeps the copies in step with the learner's versions, and with their own `trackers`."""

    def __init__(self, snapshots: Snapshots, trackers: Collection[Tracker]) -> None:
        self._snapshots, self.trackers = snapshots, trackers
        self._bad: set[int] = set()  # Their copies could not play.
        self._followed: tuple[int, set[int]] | None = None
        self._has_warned = False

    async def follow(self, playing: int, breaks: list[int], unfit: Collection[int]) -> list[int]:
        """`breaks` are the numbers that show a rollback. Returns them, with any that copies show.

        If the disk fails, it tries again at the next call. At the first, that raises InputError.
        """
        for tracker in self.trackers:
            self._bad |= {version for version, fault in tracker.faults.items() if fault.is_firm()}
            if isinstance(tracker.problem, NoModelError):
                tracker.abandoned.clear()
        if breaks or (playing, self._find_excluded(unfit)) != self._followed:
            try:
                breaks = breaks + await asyncio.to_thread(self._snapshots.find_outdated)
                await self._refresh(playing, min([playing + 1, *breaks]), unfit)
            except OSError as error:
                problem = f"cannot copy opponents to {self._snapshots.folder}: {error}"
                if self._followed is None:
                    raise InputError(problem) from None
                if not self._has_warned:
                    log.warning("%s; it will be tried again", problem)
                self._has_warned = True
            else:
                self._followed = playing, self._find_excluded(unfit)
                self._has_warned = False
        self._bad = {version for version in self._bad if version < min(breaks, default=math.inf)}
        return breaks

    def is_in_step(self, playing: int) -> bool:
        """Whether the copies that are due with this version have been made, and can play."""
        is_followed = self._followed is not None and self._followed[0] == playing
        copies = self._snapshots.copies().keys()
        return is_followed and all(copies == set(tracker.chosen) for tracker in self.trackers)

    async def _refresh(self, playing: int, first_abandoned: int, unfit: Collection[int]) -> None:
        for version in self._snapshots.copies():
            if version >= first_abandoned or version in self._bad:
                for tracker in self.trackers:
                    await tracker.abandon(version)
                await asyncio.to_thread(self._snapshots.drop, version)
        await asyncio.to_thread(self._snapshots.update, playing, self._find_excluded(unfit))

    def _find_excluded(self, unfit: Collection[int]) -> set[int]:
        """A number that a server still has loaded would go on with its old weights."""
        held_over = {version for tracker in self.trackers for version in tracker.abandoned}
        return {*unfit, *self._bad, *held_over}
