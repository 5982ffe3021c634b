"""Which model version is current, and whether play may go on.

This is a pure state machine. Events and a clock come in, and `is_holding`, `servers_behind` and
`notice` come out. It counts in the learner's transitions from the start of the run, and a reader's
position is the count of those that it has read past.

The invariant: play is held exactly while `total - counted_from` has reached the quota and those
that play may be ahead, or the disk is held.

A release moves `counted_from` up. Each change of version makes one release, whichever of the model
server and the learner reports it first. If the learner has read a quota since the last one,
`counted_from` moves to its position, so that what it left unread counts towards the next quota and
never piles up. Otherwise it moves so as to leave room for one quota. It also moves to the total of
the last release whenever a learner turns out to need a whole quota from there. Play that may be
ahead also counts from an announcement whose version is still loading.
"""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

# How long the throttle waits to see whether two events belong together, or a fault will pass.
PATIENCE_SECONDS = 10.0
# A server's answer may be older than a worker's, so a lower version has to last to be believed.
_SECONDS_TO_GO_BACK = 1.0
_HIGHEST_VERSION = 2**63 - 1


@dataclass
class Marks:
    """The part of the state that a server keeps in its run folder."""

    counted_from: int = 0
    released_at: int = 0  # the total at the last release
    released_version: int | None = None
    announced_version: int | None = None
    version: int = 0  # that plays now; without a model, the learner's own count
    highest_version: int = 0
    nb_releases: int = 0
    may_go_back: bool = False  # The learner has restarted since the last release.


@dataclass
class Lag:
    """In versions, of items' oldest decisions as they joined the stream."""

    last: int = 0
    most: int = 0
    nb_replayed: int = 0  # items that were refused as too old, and played again


class BadVersion(NamedTuple):
    version: int
    cause: str

    def __str__(self) -> str:
        return f"version {self.version} of the model cannot play: {self.cause}"


class Opening(NamedTuple):
    """A stream has been opened, perhaps by a learner that has lost its count."""

    name: str
    position: int
    nb_releases: int
    due_at: float


@dataclass
class _Reader:
    position: int
    quota_began_at: int  # its position when it opened its stream, or at the last release
    starved_since: float | None = None  # It has found nothing more to read.


class _Announcement(NamedTuple):
    version: int
    name: str
    position: int
    time: float


class Lead(NamedTuple):
    """How `max_policy_lag` is shared out between the wait in the stream and the play before it."""

    quotas: int  # that play may be ahead
    plays_while_loading: bool
    max_lag: int | None  # of an item as it joins the stream

    @classmethod
    def within(cls, quotas_ahead: int, max_lag: int | None) -> "Lead":
        if max_lag is None:
            return cls(quotas_ahead, quotas_ahead > 0, None)
        quotas = min(quotas_ahead, max_lag)
        plays_while_loading = 0 < quotas < max_lag
        return cls(quotas, plays_while_loading, max_lag - quotas - plays_while_loading)


class Throttle:
    """Nothing here blocks, fails or does input or output. With no quota it never holds play.

    `servers` are the addresses that have the learner's model. If there are any, they say which
    version is current. If not, the learner does.
    """

    def __init__(
        self,
        quota: float = math.inf,
        servers: Iterable[str] = (),
        max_lag: int | None = None,
        marks: Marks | None = None,
        total: int = 0,
        clock: Callable[[], float] = time.monotonic,
        quotas_ahead: int = 0,
    ) -> None:
        self.quota, self.total, self.lag = quota, total, Lag()
        self.lead, self._clock = Lead.within(quotas_ahead, max_lag), clock
        self._loading_since = 0  # the learner's position at the first announcement that is awaited
        self.marks = marks = marks or Marks()
        # A repair may have taken items away.
        marks.counted_from = min(marks.counted_from, total)
        marks.released_at = min(marks.released_at, total)
        marks.highest_version = max(marks.highest_version, marks.version)
        if marks.announced_version is None:
            marks.announced_version = marks.released_version
        self.disk_holder: str | None = None
        self.bad_version: BadVersion | None = None  # until it, or a later one, is seen to work
        self._is_bad_for_sure = False
        self._bad_since = 0.0
        self._falls_back = False

        self._unheard = set(servers)
        self._follows_model = bool(self._unheard)
        self._servers: dict[str, int] = {}  # the newest version of each that answers
        self._answered = 0
        self._lower_since: float | None = None
        self._expects_model_until = -math.inf

        self._openings: list[Opening] = []
        self._readers: dict[str, _Reader] = {}
        self._learner = ""  # the name of the last one to be heard from
        self._awaited: _Announcement | None = None
        # After a release that the learner has not announced yet: where its quota had begun.
        self._unannounced: dict[str, int] | None = None

    @property
    def pending(self) -> int:
        return self.total - max(
            self.marks.counted_from, self._loading_since if self._awaited else 0
        )

    @property
    def is_full(self) -> bool:
        return self.pending >= self.quota * (1 + self.lead.quotas)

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
        """What start strategies are told."""
        return max(self.marks.version, self._answered)

    @property
    def awaited_version(self) -> int | None:
        """The learner has announced it, and no model server has had it since."""
        return self._awaited.version if self._awaited else None

    @property
    def awaited_seconds(self) -> float:
        return self._clock() - self._awaited.time if self._awaited else 0.0

    @property
    def notice(self) -> BadVersion | None:
        """What a learner that has announced this version is to be told."""
        awaited, current = self._awaited, self.marks.version
        if awaited and awaited.version < current and self.is_full:
            reader = self._readers.get(awaited.name)
            since = reader.starved_since if reader else None
            if since is not None and self._has_lasted(max(since, awaited.time)):
                way_out = f"delete the versions above it, or number on from {current + 1}"
                return BadVersion(awaited.version, f"the model server has {current}; {way_out}")
        return self.bad_version if self._is_bad_for_sure else None

    def position_of(self, name: str) -> int:
        return self._readers[name].position if name in self._readers else 0

    def admit(self, nb_transitions: int, oldest_version: int | None = None) -> bool:
        """Counts an item, unless its oldest decision is too old for `max_lag`."""
        if oldest_version is not None and self._follows_model:
            # An outside actor's model server may be ahead of this run's.
            lag = max(0, self.marks.version - oldest_version)
            if self.lead.max_lag is not None and lag > self.lead.max_lag:
                self.lag.nb_replayed += 1
                return False
            self.lag.last, self.lag.most = lag, max(lag, self.lag.most)
        self.total += nb_transitions
        return True

    def note_answer(self, version: int, all_is_well: bool = False) -> None:
        """This version has answered a worker. `all_is_well` if no worker has any trouble."""
        marks = self.marks
        if not self._follows_model:
            self._answered = max(self._answered, version)
        elif version > marks.highest_version:  # A lower one may be from before a rollback.
            self._change_version(version)
        if (
            all_is_well
            and self.bad_version
            and self.bad_version.version == version == marks.version
        ):
            self.bad_version = None

    def note_server(self, address: str, version: int | None) -> None:
        """A model server has named its newest version. None is no answer, or no version."""
        self._unheard.discard(address)
        if version is None:
            self._servers.pop(address, None)
        else:
            self._servers[address] = version
        newest, current = max(self._servers.values(), default=None), self.marks.released_version
        if newest is None or newest == current:
            self._lower_since = None
        elif current is None or newest > current:
            self._change_version(newest)
        elif self._lower_since is None:
            self._lower_since = self._clock()
        elif not self._unheard and self._has_lasted(self._lower_since, _SECONDS_TO_GO_BACK):
            self._change_version(newest)

    def note_bad_version(self, bad: BadVersion, may_pass: bool, falls_back: bool) -> None:
        """A failure `may_pass` if it is to be tried again, like that of a half-copied version.

        If the server `falls_back`, play is released to go on with the version that it still has.
        """
        if bad.version < self.marks.version and bad.version != self.awaited_version:
            return  # The news is late: a later version plays already.
        if self.bad_version is None or self.bad_version.version != bad.version:
            self.bad_version, self._bad_since = bad, self._clock()
            self._is_bad_for_sure, self._falls_back = False, falls_back
        if not may_pass:
            self._confirm_bad_version()

    def note_learner(self, version: int | None, position: int = 0, name: str = "") -> None:
        """The learner has called `new_version`."""
        marks, current = self.marks, self.marks.released_version
        self.note_progress(name, position)
        is_repeat, marks.announced_version = version == marks.announced_version, version
        if not is_repeat:
            if self._awaited:
                # The learner may have used the quota that was played while the last one loaded.
                self._count_from_announcement()
            self._awaited = None
        elif self.bad_version and self.bad_version.version == version:
            self._is_bad_for_sure, self._bad_since = False, self._clock()  # It may be mended.
        is_current = version is not None and version == current
        if self._unannounced is not None and (is_current or position <= marks.released_at):
            # The model server was first to report this version. Now it is known what is unread.
            began_at = self._unannounced.get(name, position)
            if position - began_at >= self.quota:
                marks.counted_from = min(position, marks.released_at)
            if name in self._readers:
                self._readers[name].quota_began_at = position
            self._unannounced = None
            if version is not None and current is not None and version > current:
                self._awaited = _Announcement(version, name, position, self._clock())
        elif version is None:
            self._awaited = None
            self._release()
            self._expects_model_until = self._clock() + PATIENCE_SECONDS
            marks.version = min(marks.version + (not self._follows_model), _HIGHEST_VERSION)
        elif is_current:
            # After a restart or a rollback, a learner may make the served version a second time.
            if (marks.may_go_back or not is_repeat) and self._has_read_a_quota(position):
                self._release()
            elif (reader := self._readers.get(name)) and position == reader.quota_began_at:
                reader.starved_since = self._clock()  # Unless it reads on, it waits for a release.
        elif self._follows_model:
            self._awaited = self._awaited or _Announcement(version, name, position, self._clock())
            if self.lead.plays_while_loading and not self._loading_since:
                self._loading_since = min(self._count_after_release(position), self.total)
        elif current is None or version > current or marks.may_go_back or self.is_full:
            self._release()
            marks.released_version = marks.version = version

    def note_progress(self, name: str, position: int, is_starved: bool = False) -> None:
        """A learner has read this far. It `is_starved` if it asked for more and found none."""
        self._learner = name
        if reader := self._readers.get(name):
            if not is_starved:
                reader.starved_since = None
            elif reader.starved_since is None or position != reader.position:
                reader.starved_since = self._clock()
            reader.position = position

    def note_opening(self, name: str, position: int, is_new_process: bool | None) -> Opening:
        """A learner in a new process has lost its count. Another shows it by not releasing.

        `is_new_process` is None for a reader that surely still has its count.
        """
        wait = {True: 0.0, False: PATIENCE_SECONDS, None: math.inf}[is_new_process]
        # It may have been waiting for a release when the server stopped, and will not say so again.
        is_idle = is_new_process is None and self.marks.may_go_back
        self._readers[name] = _Reader(position, position, self._clock() if is_idle else None)
        self._openings.append(Opening(name, position, self.marks.nb_releases, self._clock() + wait))
        return self._openings[-1]

    def note_closing(self, opening: Opening) -> None:
        self._openings = [other for other in self._openings if other is not opening]

    def note_uneven_shares(self) -> None:
        """One of the learner's shards has nothing left, and the others cannot go on without it.

        Play goes on a little, though never to more than twice its due since the last release.
        """
        due = self.quota * (1 + self.lead.quotas)
        if self.is_full and self.total - self.marks.released_at < 2 * due:
            self.marks.counted_from = min(self.total, int(self.total - due + self.quota / 4 + 1))

    def note_disk(self, holder: str | None, learners_backlog: int | None = None) -> None:
        """`holder` keeps the folder over its budget. If it is a learner, give its backlog."""
        # A learner may commit only once a version, so it must get its quota first.
        is_spared = learners_backlog is not None and learners_backlog < self.quota
        self.disk_holder = None if is_spared else holder

    def note_time(self, is_learner: Callable[[str], bool]) -> None:
        """Does what has fallen due. Call it after each event, and every second or so."""
        marks, now = self.marks, self._clock()
        for opening in [it for it in self._openings if it.nb_releases == marks.nb_releases]:
            if not self._learner and is_learner(opening.name):
                self._learner = opening.name
            if opening.due_at < math.inf and is_learner(opening.name):
                marks.may_go_back = marks.nb_releases > 0
                if opening.due_at <= now:
                    marks.counted_from = max(marks.counted_from, opening.position)
        self._openings = [it for it in self._openings if it.due_at > now]
        if self.bad_version and self._has_lasted(self._bad_since):
            self._confirm_bad_version()
        reader = self._readers.get(self._learner)
        if reader and reader.starved_since is not None and self.is_full and not self._awaited:
            if reader.position >= self.total:
                marks.counted_from = max(marks.counted_from, marks.released_at)
            # A restarted learner may have made its last version again, which nobody can see.
            if self.is_full and marks.may_go_back and self._has_lasted(reader.starved_since):
                self._release_for_model()

    def _has_lasted(self, since: float, seconds: float = PATIENCE_SECONDS) -> bool:
        return self._clock() >= since + seconds

    def _has_read_a_quota(self, position: int) -> bool:
        reader = self._readers.get(self._learner)
        return reader is not None and position - reader.quota_began_at >= self.quota

    def _count_after_release(self, position: int) -> int:
        if self._has_read_a_quota(position):
            return position
        if self._loading_since:  # That quota has been given already.
            return self._loading_since
        ahead = int(self.quota * self.lead.quotas) if self.lead.quotas else 0
        return max(self.marks.counted_from, self.total - ahead)

    def _count_from_announcement(self) -> None:
        self.marks.counted_from = max(self.marks.counted_from, self._loading_since)
        self._loading_since = 0

    def _confirm_bad_version(self) -> None:
        assert self.bad_version is not None
        is_unplayed = self.bad_version.version > self.marks.version
        if self._falls_back and is_unplayed and not self._is_bad_for_sure:
            self._release_for_model()
        self._is_bad_for_sure = True

    def _change_version(self, version: int) -> None:
        marks = self.marks
        if self._awaited and version > self._awaited.version and self._loading_since:
            # The learner has moved on, with the quota that was played while it waited.
            self._count_from_announcement()
            self._awaited = None
        if marks.released_version is None:
            self._awaited = None if self.awaited_version == version else self._awaited
        elif self._clock() >= self._expects_model_until:
            # A lower version may be only a step of the rollback, which the learner then undoes.
            is_going_back = marks.may_go_back and version < marks.version
            self._release_for_model()
            marks.may_go_back = is_going_back
        else:
            self._awaited = None
        if version > marks.version:
            self.bad_version = None
        self._expects_model_until, self._lower_since = -math.inf, None
        marks.released_version = marks.version = version
        marks.highest_version = max(marks.highest_version, version)

    def _release_for_model(self) -> None:
        is_announced = self._awaited is not None
        began_at = {name: reader.quota_began_at for name, reader in self._readers.items()}
        self._release()
        self._unannounced = None if is_announced else began_at

    def _release(self) -> None:
        marks, reader = self.marks, self._readers.get(self._learner)
        # What the learner has read since it announced this version belongs to its next quota.
        position = self._awaited.position if self._awaited else reader.position if reader else 0
        counted_from = self._count_after_release(position)
        marks.counted_from, marks.released_at = min(counted_from, self.total), self.total
        self._loading_since = 0
        marks.nb_releases, marks.may_go_back = marks.nb_releases + 1, False
        if reader:
            reader.quota_began_at = position
        self._awaited = self._unannounced = None
