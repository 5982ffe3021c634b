"""Follows one source of versions, and finds the best that can play."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple

from diplo_gen.base.errors import RunError
from diplo_gen.models.embedded_server.child import LoadError
from diplo_gen.models.inference.answer_checks import AnswerError
from diplo_gen.models.inference.backend import Endpoint
from diplo_gen.models.inference.pins import Trouble
from diplo_gen.models.versions.sources import Source
from diplo_gen.models.versions.trials import Verdict

PATIENCE_SECONDS = 10.0  # with a fault that may pass, such as that of a half-copied version
_LONGEST_PAUSE = 60.0  # between tries of such a version
_NB_WATCHED = 3  # Of the bad versions above the best, only the highest are looked at again.

TryVersion = Callable[[Endpoint], Awaitable[Verdict]]


class Passed(NamedTuple):
    endpoint: Endpoint
    verdict: Verdict
    stamp: str


class Fault(NamedTuple):
    cause: str
    stamp: str
    may_pass: bool
    since: float
    retry_at: float

    def is_firm(self, since: float = -math.inf) -> bool:
        return not self.may_pass or time.monotonic() > max(since, self.since) + PATIENCE_SECONDS


class Tracker:
    """Holds what is known of each version, and forgets it when the version's stamp changes.

    It keeps the best `nb_wanted` loaded, and one more to go back to. A version whose files have
    been replaced by bad ones is in both `passed` and `faults`, and plays on with its old weights.
    """

    def __init__(self, source: Source, try_version: TryVersion, nb_wanted: int = 1) -> None:
        self.source, self._try_version, self._nb_wanted = source, try_version, nb_wanted
        self.listed: Collection[int] = ()
        self.passed: dict[int, Passed] = {}
        self.faults: dict[int, Fault] = {}
        self.abandoned: dict[int, str] = {}  # each with its stamp; they are passed over
        self.only: int | None = None  # If it is set, no other version is seen.
        self.problem: RunError | None = None  # why the last poll got no further

    @property
    def sound(self) -> list[int]:
        """The versions that can play, the best first."""
        return sorted(filter(self._is_sound, self.passed), reverse=True)

    @property
    def chosen(self) -> list[int]:
        """With nothing to go back to, workers keep asking a bad one: its fault may yet pass."""
        return self.sound[: self._nb_wanted] or sorted(self.passed)[-1:]

    @property
    def trouble(self) -> Trouble | None:
        if self.problem:
            return Trouble(str(self.problem))
        if self.sound:
            return None
        if self.faults:
            return self.describe(max(self.faults))
        if self.only is not None:
            return Trouble(f"{self.source.endpoint} lacks version {self.only}, which is due")
        return Trouble(f"{self.source.endpoint} has no version that can play yet")

    def describe(self, version: int) -> Trouble:
        return Trouble(self.faults[version].cause, self.source.endpoint._replace(version=version))

    def condemn(self, endpoint: Endpoint, cause: str) -> None:
        """It has given a game a bad answer. News of what is no longer loaded changes nothing."""
        for version, passed in self.passed.items():
            if passed.endpoint == endpoint and self._is_sound(version):
                self._note_fault(version, passed.stamp, cause, may_pass=False)

    async def abandon(self, version: int) -> None:
        """It is passed over until it is reconsidered, or has another network that plays."""
        self.passed.pop(version, None)
        self.faults.pop(version, None)
        if version in self.listed:
            self.abandoned[version] = await asyncio.to_thread(self.source.stamp, version)

    def reconsider(self, version: int) -> None:
        self.abandoned.pop(version, None)
        if version in self.faults:
            self.faults[version] = self.faults[version]._replace(retry_at=-math.inf)

    async def poll(self, asked: Collection[int] = ()) -> None:
        """Tries what is new. The versions `asked` for are tried even if there are better ones."""
        best = min(self.sound[: self._nb_wanted], default=-1)
        faults = {version for version in self.faults if version >= best}
        try:
            in_full = self._nb_wanted > 1 or (bool(faults) and not self.sound)
            watched = {*asked, *self.passed, *faults, *self.abandoned}
            listed = await self.source.list_versions(watched, in_full)
            self.listed = [version for version in listed if self.only in (None, version)]
            self._forget_what_has_gone({*faults, *asked})
            await self._try_the_best(asked)
            self._unload_beyond(self._nb_wanted + 1, asked)
        except RunError as error:
            self.problem = error
        else:
            self.problem = None

    def _is_sound(self, version: int) -> bool:
        passed, fault = self.passed.get(version), self.faults.get(version)
        return passed is not None and not (fault and fault.stamp == passed.stamp)

    def _forget_what_has_gone(self, faults_of_note: Collection[int]) -> None:
        for version, passed in list(self.passed.items()):
            if version not in self.listed or not self.source.has(passed.endpoint):
                del self.passed[version]
        for version in list(self.faults):
            is_of_note = version in faults_of_note or version in self.passed
            if version not in self.listed or not is_of_note:
                del self.faults[version]
        for version in self.abandoned.keys() - self.listed:
            del self.abandoned[version]

    async def _try_the_best(self, asked: Collection[int]) -> None:
        # A learner that writes over its old versions does so from the lowest up.
        unwatched = sorted(self.abandoned)[_NB_WATCHED:]
        candidates = sorted(set(self.listed).difference(unwatched), reverse=True)
        for version in sorted(set(asked).intersection(candidates)):
            await self._try_if_due(version, asked)
        nb_found = 0
        watched = [version for version in candidates if version in self.faults][:_NB_WATCHED]
        for version in candidates:
            if version not in asked and (version in watched or version not in self.faults):
                await self._try_if_due(version, asked)
            nb_found += self._is_sound(version)
            if nb_found == self._nb_wanted:
                return

    async def _try_if_due(self, version: int, asked: Collection[int]) -> None:
        stamp = await asyncio.to_thread(self.source.stamp, version)
        if self.abandoned.get(version) == stamp:
            self.faults.pop(version, None)
            return
        fault = self.faults.get(version)
        if fault and fault.stamp != stamp:
            del self.faults[version]
        elif fault and time.monotonic() < fault.retry_at:
            return
        # A server that has been away may have started again, with other weights under the number.
        if version in self.passed and self.passed[version].stamp == stamp and not self.problem:
            self.faults.pop(version, None)
            return
        if len(self.passed) > self._nb_wanted:
            self._unload_beyond(self._nb_wanted, asked)  # The loader can then reuse its session.
        endpoint = None
        try:
            if endpoint := await self.source.load(version, stamp):
                self.passed[version] = Passed(endpoint, await self._try_version(endpoint), stamp)
                self.faults.pop(version, None)
                self.abandoned.pop(version, None)
        except LoadError as error:
            self._note_fault(version, stamp, f"it does not load: {error}", may_pass=True)
        except AnswerError as error:
            self._note_fault(version, stamp, str(error), may_pass=False)
        except RunError as error:
            if not endpoint:
                raise
            self._note_fault(version, stamp, str(error), may_pass=True)

    def _note_fault(self, version: int, stamp: str, cause: str, may_pass: bool) -> None:
        now = time.monotonic()
        since = self.faults[version].since if version in self.faults else now
        pause = min(_LONGEST_PAUSE, 1 + now - since) if may_pass else math.inf
        cause = " ".join(cause.split())[:400]
        self.faults[version] = Fault(cause, stamp, may_pass, since, now + pause)

    def _unload_beyond(self, count: int, asked: Collection[int]) -> None:
        kept = {*self.sound[:count], *self.chosen, *asked}
        self.passed = {version: self.passed[version] for version in kept & self.passed.keys()}
        self.source.keep_only([passed.endpoint for passed in self.passed.values()])
