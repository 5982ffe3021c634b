"""Which model version is current, and whether play may go on.

This is a pure state machine. Events and a clock come in, and `is_holding` and `servers_behind`
come out. It counts in the learner's transitions, from the start of the run.

The invariant: play is held exactly while `total - counted_from >= quota`, or the disk is held.
A release moves `counted_from` up to `total`, and each version makes one release, whichever of the
model server and the learner reports it first.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

# How long the throttle waits to see whether two events belong together.
PATIENCE_SECONDS = 10.0


@dataclass
class Marks:
    """The part of the state that a server keeps in its run folder."""

    counted_from: int = 0
    released_version: int | None = None
    version: int = 0  # the newest model's; without a model, the learner's own count
    nb_releases: int = 0
    may_go_back: bool = False  # The learner has restarted, perhaps from an earlier version.


@dataclass
class Lag:
    """In versions, of items' oldest decisions as they joined the stream."""

    last: int = 0
    most: int = 0
    nb_replayed: int = 0  # items that were refused as too old, and played again


class Opening(NamedTuple):
    """A stream has been opened, perhaps by a learner that has lost its count."""

    name: str
    position: int  # the transitions before the place where it resumes
    nb_releases: int
    due_at: float


class Throttle:
    """Nothing here blocks, fails or does input or output. With no quota it never holds play.

    `follows_model` says that a new version on a model server is a release.
    """

    def __init__(
        self,
        quota: float = math.inf,
        follows_model: bool = False,
        max_lag: int | None = None,
        marks: Marks | None = None,
        total: int = 0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.quota, self.total, self.marks, self.lag = quota, total, marks or Marks(), Lag()
        self._follows_model, self._max_lag, self._clock = follows_model, max_lag, clock
        self.disk_holder: str | None = None
        self.openings: list[Opening] = []
        self._servers: dict[str, int] = {}  # the newest version of each, as it last said
        self._served = 0  # the newest on any of them
        self._highest = self.marks.version
        self._expects_model_until = -math.inf
        self._model_released_at: int | None = None

    @property
    def pending(self) -> int:
        return self.total - self.marks.counted_from

    @property
    def is_full(self) -> bool:
        return self.pending >= self.quota

    @property
    def is_holding(self) -> bool:
        return self.is_full or self.disk_holder is not None

    @property
    def servers_behind(self) -> set[str]:
        """Their workers wait, so that the new quota is not filled with the old version's games."""
        newest = max(self._servers.values(), default=0)
        return {address for address, version in self._servers.items() if version < newest}

    @property
    def start_version(self) -> int:
        """What start strategies are told. It never goes down."""
        return self._highest

    def admit(self, nb_transitions: int, oldest_version: int | None = None) -> bool:
        """Counts an item, unless its oldest decision is too old for `max_lag`."""
        if oldest_version is not None:
            # An outside actor's model server may be ahead of this run's.
            lag = max(0, self._served - oldest_version)
            if self._max_lag is not None and lag > self._max_lag:
                self.lag.nb_replayed += 1
                return False
            self.lag.last, self.lag.most = lag, max(lag, self.lag.most)
        self.total += nb_transitions
        return True

    def note_answer(self, version: int) -> None:
        """A worker has had an answer from this version of the learner's model."""
        self._highest = max(self._highest, version)
        if self._follows_model and version > self._served:
            self._note_served(version)

    def note_server(self, address: str, version: int) -> None:
        """A model server has said that this is its newest version."""
        has_gone_back = version < self._servers.get(address, version)
        self._servers[address] = version
        newest = max(self._servers.values())
        self._note_served(newest if has_gone_back else max(newest, self._served))

    def note_learner(self, version: int | None, position: int = 0) -> None:
        """The learner has called `new_version`, having read so many transitions."""
        marks, released = self.marks, self.marks.released_version
        if version is None:
            came_first, self._model_released_at = self._model_released_at, None
            # If the learner has read nothing since the model's release, both mean one version.
            if came_first is None or position > came_first:
                self._release(marks.version + (not self._follows_model))
                self._expects_model_until = self._clock() + PATIENCE_SECONDS
        elif not self._follows_model and (
            released is None or version > released or (version < released and marks.may_go_back)
        ):
            self._release(version)
            marks.released_version, marks.may_go_back = version, False

    def note_opening(self, name: str, position: int, is_new_process: bool) -> Opening:
        """A learner in a new process has lost its count. Another shows it by not releasing."""
        due_at = self._clock() + (0 if is_new_process else PATIENCE_SECONDS)
        self.openings.append(Opening(name, position, self.marks.nb_releases, due_at))
        return self.openings[-1]

    def note_closing(self, opening: Opening) -> None:
        self.openings = [other for other in self.openings if other is not opening]

    def note_disk(self, holder: str | None, learners_backlog: int | None = None) -> None:
        """`holder` keeps the folder over its budget. If it is a learner, give its backlog."""
        # A learner may commit only once a version, so it must get its quota first.
        is_spared = learners_backlog is not None and learners_backlog < self.quota
        self.disk_holder = None if is_spared else holder

    def note_time(self, is_learner: Callable[[str], bool]) -> None:
        """Gives each learner that has lost its count a full quota from where it resumed."""
        marks, now = self.marks, self._clock()
        for opening in [opening for opening in self.openings if opening.due_at <= now]:
            self.note_closing(opening)
            if is_learner(opening.name) and opening.nb_releases == marks.nb_releases:
                marks.counted_from = max(marks.counted_from, opening.position)
                marks.may_go_back = marks.released_version is not None

    def _note_served(self, version: int) -> None:
        self._served, released = version, self.marks.released_version
        if released is not None and version <= released:
            return
        if released is not None and self._clock() >= self._expects_model_until:
            self._release(version)
            self._model_released_at = self.total
        self._expects_model_until = -math.inf
        self.marks.released_version = self.marks.version = version
        self._highest = max(self._highest, version)

    def _release(self, version: int) -> None:
        self.marks.counted_from, self.marks.version = self.total, version
        self.marks.nb_releases += 1
        self._highest = max(self._highest, version)
