"""The learner's quota, kept in the run folder so that it survives a restart."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any

from diplo_gen.store.run_folder import RunFolder

# How long after a release without a number a new model counts as the version that was meant.
_SECONDS_TO_LOAD = 10.0


@dataclass(frozen=True)
class _Marks:
    counted_from: int = 0  # the running count of transitions at the last release
    released_version: int | None = None
    version: int = 0  # the newest model's; without a model, the learner's own count
    nb_releases: int = 0
    may_go_back: bool = False  # the learner has restarted, perhaps from an earlier version


class Throttle:
    """Once a version, whoever reports it first, the count of pending transitions starts again."""

    def __init__(self, folder: RunFolder, quota: int, has_model: bool) -> None:
        self._folder = folder
        self.quota = quota
        self._has_model = has_model
        self._marks = _Marks(**folder.index.note("throttle", {}))
        self._expects_model_until = 0.0
        self._model_released_at: int | None = None  # an offset

    @property
    def pending(self) -> int:
        return self._folder.index.totals.transitions - self._marks.counted_from

    @property
    def is_full(self) -> bool:
        return self.pending >= self.quota

    @property
    def version(self) -> int:
        return self._marks.version

    @property
    def nb_releases(self) -> int:
        return self._marks.nb_releases

    def note_model(self, version: int) -> None:
        """The model server has this version available."""
        released = self._marks.released_version
        if released is not None and version <= released:
            return
        if released is not None and time.monotonic() >= self._expects_model_until:
            self._release()
            self._model_released_at = self._folder.index.totals.offset
        self._expects_model_until = 0.0
        self._mark(released_version=version, version=version)

    def note_learner(self, version: int | None, read_offset: int) -> None:
        """The learner has called `new_version`, having read up to that offset."""
        if version is None:
            came_first, self._model_released_at = self._model_released_at, None
            # If the learner has read nothing since the model's release, both mean one version.
            if came_first is None or read_offset > came_first:
                self._release()
                self._expects_model_until = time.monotonic() + _SECONDS_TO_LOAD
                self._mark(version=self.version + (not self._has_model))
        elif not self._has_model and self._is_new(version):
            self._release()
            self._mark(released_version=version, version=version, may_go_back=False)

    def note_restart(self, transitions_behind_it: int) -> None:
        """A learner has started anew and lost its count: it gets a full quota from where it is."""
        counted_from = max(self._marks.counted_from, transitions_behind_it)
        self._mark(counted_from=counted_from, may_go_back=self._marks.released_version is not None)

    def _is_new(self, version: int) -> bool:
        released = self._marks.released_version
        return (
            released is None
            or version > released
            or (version < released and self._marks.may_go_back)
        )

    def _release(self) -> None:
        total = self._folder.index.totals.transitions
        self._mark(counted_from=total, nb_releases=self.nb_releases + 1)

    def _mark(self, **changes: Any) -> None:
        self._marks = dataclasses.replace(self._marks, **changes)
        self._folder.set_note("throttle", dataclasses.asdict(self._marks))
