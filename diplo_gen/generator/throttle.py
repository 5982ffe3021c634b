"""Numbered quotas, and whether play may go on.

The stream is cut into quotas, numbered from 1, and the learner releases them in order:

    play is held  while  cut - released > quotas_ahead

Places in the stream are counted in the learner's transitions. A release says how far the learner
is `done`, and frees every quota that ends less than a whole quota after that. So a learner that
stops where a quota ends frees just that one, and one that stops anywhere else still finds a whole
quota ahead of it. All these counters only grow, so a repeat or a second rank changes nothing.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from diplo_gen.data.store.index import QuotaEnd

_SHARE_OF_A_TOP_UP = 0.25


@dataclass
class Counters:
    """What a server keeps in its run folder, with the ends of the quotas."""

    cut: int = 0  # quotas
    released: int = 0
    total: int = 0  # transitions, and so are the next three
    last_end: int = 0
    done: int = 0
    version_began_at: int = 0  # or the learner resumed; a reader may ask for a quota after it
    offset: int = 0  # of the last item in `total`
    version: int = 0  # that plays; without a model, the learner's own count
    nb_releases: int = 0
    # Releases that wait for their version to play: its number, and how far the learner is done.
    awaited: list[tuple[int, int]] = field(default_factory=list)
    # Of a repeatable run: the versions that were learnt from the last two quotas released.
    named: list[int] = field(default_factory=list)


class Lead(NamedTuple):
    """How far play may be ahead of the learner."""

    quotas: int = 0
    versions: int = 0  # that may still be loading while the next quota is played

    @classmethod
    def within(cls, quotas_ahead: int, max_lag: int | None) -> "Lead":
        most = math.inf if max_lag is None else max_lag
        quotas = int(min(quotas_ahead, most))
        return cls(quotas, versions=int(0 < quotas < most))


class Throttle:
    """A pure state machine: it has no clock, and nothing here blocks or fails.

    Args:
        quota: The learner's transitions in one. By default play is never held.
        lead: How far play may be ahead. By default not at all.
        counters: As they were stored. It changes them in place.
        ends: Of the stored quotas that are not released, in order.
    """

    def __init__(
        self,
        quota: int = 2**62,
        lead: Lead | None = None,
        counters: Counters | None = None,
        ends: Iterable[QuotaEnd] = (),
    ) -> None:
        self.lead = lead or Lead()
        self.counters = counters or Counters()
        self.disk_holder: str | None = None  # a consumer that keeps the folder over its budget
        self._ends = deque(ends)
        self.set_quota(quota)

    @property
    def is_full(self) -> bool:
        return self.counters.cut - self.counters.released > self.lead.quotas

    @property
    def is_holding(self) -> bool:
        return self.is_full or self.disk_holder is not None

    @property
    def pending(self) -> int:
        """The transitions that the learner is not done with."""
        return self.counters.total - self.counters.done

    @property
    def updates_to_wait(self) -> int:
        """How many versions after the playing one the learner will have when it reads what joins
        the stream now."""
        return len(self._ends) + min(len(self.counters.awaited), self.lead.versions)

    @property
    def to_go(self) -> int:
        """The transitions that the open quota lacks."""
        return max(0, self.counters.last_end + self.quota - self.counters.total)

    def ends_through(self, offset: int) -> list[QuotaEnd]:
        """Of the quotas that are not released, those that a reader at this offset has read."""
        return [end for end in self._ends if end.offset <= offset]

    def count(self, offset: int, nb_transitions: int) -> QuotaEnd | None:
        """Counts the stream's next item. Returns the quota that ends with it, if one does."""
        counters = self.counters
        counters.offset = offset
        counters.total += nb_transitions
        # A learner that is done in mid-quota gets an end of its own, and is then in step again.
        start = counters.last_end if self._ends else min(counters.last_end, counters.done)
        if not nb_transitions or counters.total - start < self.quota:
            return None
        counters.cut += 1
        counters.last_end = counters.total
        end = QuotaEnd(counters.cut, offset, counters.total, self.quota)
        self._ends.append(end)
        self.release(counters.done)
        return end

    def release(self, done: int) -> None:
        """Lets play go on until a whole quota follows the first `done` transitions."""
        counters = self.counters
        counters.done = max(counters.done, done)
        while self._ends:
            end = self._ends[0]
            if end.total - counters.done >= max(end.size, self.quota):
                return
            counters.released = self._ends.popleft().number

    def set_quota(self, quota: int) -> None:
        self.quota = quota
        self.release(self.counters.done)

    def resume(self, done: int) -> None:
        """A learner has opened the stream there, and may ask for a quota from there on."""
        self.counters.version_began_at = max(self.counters.version_began_at, done)

    def begin_version(self, version: int) -> None:
        self.counters.version = version
        self.counters.version_began_at = self.counters.total

    def release_for_version(self, done: int | None) -> None:
        """`done` is None for a learner that reads no stream: it gets a quota from now on."""
        before = self.counters.released
        self.release(self._without_a_reader(self.counters.total) if done is None else done)
        self.counters.nb_releases += self.counters.released > before

    def announce(self, version: int, done: int | None) -> None:
        """As `release_for_version`, but it takes effect in `follow`."""
        counters = self.counters
        if done is None:
            is_playing = version == counters.version
            done = self._without_a_reader(
                counters.version_began_at if is_playing else counters.total
            )
        done = max([done, *(place for number, place in counters.awaited if number == version)])
        earlier = [(number, place) for number, place in counters.awaited if number < version]
        counters.awaited = [*earlier, (version, done)]

    def follow(self, is_loading: bool) -> None:
        """Makes the announced releases that are due. `is_loading` is of the last one's version."""
        awaited = self.counters.awaited
        while awaited and (
            not is_loading or (len(awaited) > 1 and awaited[0][0] <= self.counters.version)
        ):
            self.release_for_version(awaited.pop(0)[1])
        for _, done in awaited[: self.lead.versions]:
            self.release_for_version(done)

    def top_up(self) -> None:
        """Lets held play go on a little, for a reader that cannot go on without more."""
        if self.is_full:
            holding = self._ends[-1 - self.lead.quotas]
            self.release(holding.total - int((1 - _SHARE_OF_A_TOP_UP) * self.quota))

    def _without_a_reader(self, total: int) -> int:
        return total - self.lead.quotas * self.quota
