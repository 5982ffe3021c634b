"""The one owner of a command's model versions: which ones play, and why others cannot."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.files import user_path
from diplo_gen.config.hparams import HParams
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.models.inference.backend import Endpoint, NoModelError
from diplo_gen.models.inference.pins import ModelRef, Pin, Pins, Trouble
from diplo_gen.models.model_folders import find_versions
from diplo_gen.models.versions.lineage import Identity, Rollback
from diplo_gen.models.versions.sources import ServerSource
from diplo_gen.models.versions.tracker import PATIENCE_SECONDS, Tracker, TryVersion
from diplo_gen.play.players.model_servers import LINEAGE_NOTE, ServedModels
from diplo_gen.play.players.seating import OPPONENT, Seating
from diplo_gen.play.players.snapshots import Shelf

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2
_SECONDS_TO_APPEAR = 3.0  # that a model may be missing at start-up
_SECONDS_TO_LOAD_A_COPY = 60.0


class NoVersionError(InputError):
    """At the start, a model has no version that can play."""


class BadVersion(NamedTuple):
    version: int
    cause: str

    def __str__(self) -> str:
        return f"version {self.version} of the model cannot play: {self.cause}"


class _Announcement(NamedTuple):
    version: int
    time: float
    outdone_above: int  # Any higher version will do in its place. If that is not it, it goes back.


class ModelVersions:
    """Polls every model, tries each new version, and says which ones workers are to ask.

    One event loop at a time calls it. All that it shows changes in one step at the end of a poll,
    and then the `listeners` are called. If it `is_patient`, a learner is expected to follow a bad
    version with a good one. Otherwise such a version is a mistake, as it is in any run that has
    nothing to go back to and has not played yet: polling then raises InputError or RunError.
    """

    def __init__(
        self,
        seating: Seating,
        hparams: HParams,
        served: ServedModels,
        servers: Sequence[str],
        try_version: TryVersion,
        *,
        folder: RunFolder | None = None,
        is_patient: bool = False,
        has_played: bool = False,
    ) -> None:
        self.lineage, self._folder, self._servers = served.lineage, folder, servers
        self.is_patient, self.has_played = is_patient, has_played
        # By model and server. A local model has no server. The learner's come first.
        self._trackers: dict[tuple[ModelRef, str], Tracker] = {}
        for model in seating.all_models:
            nb_wanted = hparams.league_size if model == seating.league_model else 1
            files = hparams.serving_folder and user_path(hparams.serving_folder) / model.name
            for server in [""] if model.is_local else servers:
                source = (
                    served.folders[model.name]
                    if model.is_local
                    else ServerSource(Endpoint(server, model.name), files or None)
                )
                self._trackers[model, server] = Tracker(source, try_version, nb_wanted)
        learner = seating.models[0]
        self._learners = self._trackers_of(lambda model: model == learner)
        self.is_fixed = learner and learner.is_local and served.folders[learner.name].is_single
        self._learner, self._paths = learner, seating.local_paths
        self._is_repeatable = hparams.repeatable
        self._is_complete = False  # as of the last poll: every model had all that it is to play
        opponents = self._trackers_of(lambda model: model.name == OPPONENT).values()
        self._shelf = served.snapshots and Shelf(served.snapshots, opponents)
        for server, tracker in self._learners.items():
            tracker.abandoned = self.lineage.left_behind.setdefault(server, {})
        self._announcement: _Announcement | None = None
        self._newly_announced: set[int] = set()  # since the last poll began
        self._has_news = asyncio.Event()
        self._logged: set[Trouble] = set()
        self._shown: object = None

        self.listeners: list[Callable[[], object]] = []
        self.has_learner_model = bool(self._learners)
        self.playing = self.lineage.highest or 0 if self._learners else 0
        self.pins: dict[str, Pins] = {}  # by a worker's outside server
        self.servers_behind: set[str] = set()
        self.awaited: int | None = None  # It has been announced, and neither plays nor is refused.
        self.refusal: BadVersion | None = None  # of the version that was announced last
        self.bad_version: BadVersion | None = None  # the learner's highest, until a later one plays
        self.trouble: Trouble | None = None  # of a model that has no version to play

    @property
    def awaited_seconds(self) -> float:
        if self._announcement is None or self.awaited is None:
            return 0.0
        return time.monotonic() - self._announcement.time

    @property
    def is_in_place(self) -> bool:
        """Of a repeatable run: the pins are those of the version kept to, its past ones too."""
        is_due = not self._learner or self.playing == self.lineage.kept_to[self._learner.name]
        return self._is_complete and is_due

    def keep_to(self, version: int) -> None:
        """Of the learner's versions only this one is to play, whatever else is on offer."""
        if self._learner and self.lineage.kept_to.get(self._learner.name) != version:
            self.lineage.kept_to[self._learner.name] = version
            self._store_lineage()
            self._has_news.set()

    def find_newest(self) -> int:
        """Of the versions that are in the learner's folder at this moment."""
        assert self._learner
        if not self.is_fixed:
            with contextlib.suppress(OSError):
                return max(find_versions(self._paths[self._learner.name]), default=self.playing)
        return self.playing

    def announce(self, version: int) -> None:
        """The learner wants this version to play. One below that which does is a rollback.

        It is not if the learner is counting up, and has only published faster than it announces.
        """
        last = self.lineage.announced
        goes_back = version < self.playing and (last is None or version < last)
        outdone_above = self.playing if goes_back else version
        self._announcement = _Announcement(version, time.monotonic(), outdone_above)
        self.awaited, self.refusal = version, None
        self._newly_announced.add(version)
        self._has_news.set()

    def note_trouble(self, trouble: Trouble) -> None:
        """A game has had it. It may be told any number of times."""
        if trouble.culprit:
            for tracker in self._trackers.values():
                tracker.condemn(trouble.culprit, trouble.cause)

    async def start(self) -> None:
        """Returns once there are pins. A patient run that has played may also begin without."""
        began = time.monotonic()
        try:
            for nb_polls in itertools.count(1):
                await self.poll()
                lacking = [tracker for tracker in self._trackers.values() if tracker.trouble]
                # The second poll finds the copies that the first has made, and older versions.
                if nb_polls == 1 and (lacking or self._shelf):
                    continue
                if not lacking or time.monotonic() >= began + self._patience_with(lacking[0]):
                    break
                await asyncio.sleep(POLL_SECONDS)
        finally:
            await self.disconnect()
        for tracker in lacking:
            is_away = tracker.problem and not isinstance(tracker.problem, NoModelError)
            if is_away or not self.has_played:
                raise NoVersionError(str(tracker.trouble))
        if self._is_repeatable:
            for (model, _), tracker in self._trackers.items():
                if model.name != OPPONENT:  # Its copies follow the learner's version.
                    first = max(tracker.chosen, default=self.playing)
                    self.lineage.kept_to.setdefault(model.name, first)
            self._store_lineage()
        self._log_troubles()

    async def keep_polling(self) -> None:
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS if self._trackers else None):
                        await self._has_news.wait()
                self._has_news.clear()
                await self.poll()
                if self._is_repeatable or not (self.is_patient and self.has_played):
                    self._check_that_something_plays()
                self._log_troubles()
        finally:
            await self.disconnect()

    def _trackers_of(self, is_wanted: Callable[[ModelRef], bool]) -> dict[str, Tracker]:
        trackers = self._trackers.items()
        return {server: tracker for (model, server), tracker in trackers if is_wanted(model)}

    def _patience_with(self, tracker: Tracker) -> float:
        if self._shelf and tracker in self._shelf.trackers:
            return _SECONDS_TO_LOAD_A_COPY
        return 0 if tracker.faults else _SECONDS_TO_APPEAR

    async def disconnect(self) -> None:
        """Lets go of the event loop."""
        for tracker in self._trackers.values():
            await tracker.source.disconnect()

    async def poll(self) -> None:
        announcement = self._announcement
        for (model, _), tracker in self._trackers.items():
            tracker.only = self.lineage.kept_to.get(model.name)
        for version, tracker in itertools.product(self._newly_announced, self._learners.values()):
            tracker.reconsider(version)
        self._newly_announced.clear()
        # After a restart, the highest version that had played shows whether it is still the same.
        wanted = self.lineage.highest, announcement.version if announcement else None
        asked = {version for version in wanted if version is not None}
        await asyncio.gather(
            *(
                tracker.poll(asked if tracker in self._learners.values() else ())
                for tracker in self._trackers.values()
            )
        )
        if announcement:
            await self._go_back_to(announcement)
        await self._follow_learner()
        if announcement and announcement is self._announcement:  # Else it has not been tried yet.
            self._answer(announcement)
        if not self.is_patient:
            self._refuse_bad_versions()
        self._show()

    async def _go_back_to(self, announcement: _Announcement) -> None:
        """The learner need not delete the versions that it abandons."""
        version, _, outdone_above = announcement
        trackers = self._learners.values()
        if version < outdone_above and any(version in tracker.sound for tracker in trackers):
            for tracker in trackers:
                for higher in [listed for listed in tracker.listed if listed > version]:
                    await tracker.abandon(higher)

    async def _follow_learner(self) -> None:
        """A version is copied before it plays, so the learner cannot have pruned it by then."""
        trackers = self._learners.values()
        leader = max(
            (tracker for tracker in trackers if tracker.chosen),
            key=lambda tracker: (tracker.problem is None, tracker.chosen[0]),
            default=None,
        )
        if leader is None:
            return
        version, highest = leader.chosen[0], self.lineage.highest
        identities = {
            number: Identity(passed.verdict.digest, passed.stamp)
            for number, passed in leader.passed.items()
        }
        is_withdrawn = all(
            highest not in tracker.listed or highest in tracker.abandoned for tracker in trackers
        )
        breaks = self.lineage.find_breaks(version, identities, is_withdrawn)
        if self._shelf:
            unfit = {
                number for tracker in trackers for number in (*tracker.faults, *tracker.abandoned)
            }
            breaks = await self._shelf.follow(version, breaks, unfit)
        if breaks:
            offset = self._folder.index.totals.offset if self._folder else 0
            self.lineage.roll_back(Rollback(min(breaks), offset))
            log.info("the learner has gone back: a new line of versions begins at %d", min(breaks))
        self.lineage.note_playing(version, identities[version])
        self.playing = version

    def _answer(self, announcement: _Announcement) -> None:
        version, announced_at, outdone_above = announcement
        trackers = [tracker for tracker in self._learners.values() if not tracker.problem]
        faults = [tracker.faults[version] for tracker in trackers if version in tracker.faults]
        is_missing = trackers and not any(version in tracker.listed for tracker in trackers)
        if self.playing > outdone_above or (
            self.playing == version
            and any(version in tracker.passed.keys() - tracker.faults for tracker in trackers)
        ):
            self._announcement = announcement._replace(outdone_above=version)
            self.lineage.announced, self.awaited, self.refusal = version, None, None
        elif faults and faults[0].is_firm(announced_at):
            self.awaited, self.refusal = None, BadVersion(version, faults[0].cause)
        elif is_missing and self.is_fixed:
            way_out = "give players a folder of versions, or call new_version() without a number"
            cause = f"the player is a single version, which stays; {way_out}"
            self.awaited, self.refusal = None, BadVersion(version, cause)
        elif version < outdone_above and is_missing and self.awaited_seconds > PATIENCE_SECONDS:
            way_out = f"delete the versions above it, or number on from {self.playing + 1}"
            cause = f"it is not on offer, and version {self.playing} plays; {way_out}"
            self.awaited, self.refusal = None, BadVersion(version, cause)

    def _refuse_bad_versions(self) -> None:
        """A version that does not load is only passed over, as any server does."""
        for tracker in self._trackers.values():
            for version, fault in tracker.faults.items():
                if not fault.may_pass:
                    raise InputError(str(tracker.describe(version)))

    def _check_that_something_plays(self) -> None:
        for tracker in self._trackers.values():
            has_hope = tracker.sound or tracker.problem or not tracker.faults
            if not has_hope and all(fault.is_firm() for fault in tracker.faults.values()):
                raise RunError(str(tracker.trouble))

    def _show(self) -> None:
        self.pins = {server: self._pins_for(server) for server in self._servers}
        self.servers_behind = {
            server
            for server, tracker in self._learners.items()
            if server and max(tracker.chosen, default=self.playing) < self.playing
        }
        bad = [
            BadVersion(version, fault.cause)
            for tracker in self._learners.values()
            for version, fault in tracker.faults.items()
            if version >= self.playing
        ]
        self.bad_version = max(bad, default=None)
        lacking = (tracker.trouble for tracker in self._trackers.values() if not tracker.chosen)
        self.trouble = next(lacking, None)
        self._is_complete = (
            self._is_repeatable
            and all(tracker.sound for tracker in self._trackers.values())
            and (not self._shelf or self._shelf.is_in_step(self.playing))
        )
        of_learner = self.awaited, self.refusal, self.bad_version, self.lineage.model_dump()
        shown = self.pins, self.trouble, self._is_complete, of_learner
        if shown != self._shown:
            self._shown = shown
            self._store_lineage()
            for listener in self.listeners:
                listener()

    def _store_lineage(self) -> None:
        if self._folder and self._trackers:
            self._folder.set_note(LINEAGE_NOTE, self.lineage.model_dump(mode="json"))

    def _pins_for(self, server: str) -> Pins:
        pins: dict[ModelRef, dict[int, Pin]] = {}
        for (model, place), tracker in self._trackers.items():
            if place in ("", server):
                is_copy = self._shelf and tracker in self._shelf.trackers
                has_lines = is_copy or tracker in self._learners.values()
                pins[model] = {}
                for version in tracker.chosen:
                    endpoint, verdict, _ = tracker.passed[version]
                    line = self.lineage.line_of(version) if has_lines else 0
                    pins[model][version] = Pin(
                        endpoint, verdict.signature_name, line, verdict.memory_size
                    )
        return pins

    def _log_troubles(self) -> None:
        """Each once, for as long as it lasts."""
        logged, self._logged = self._logged, set()
        for tracker in self._trackers.values():
            troubles = list(map(tracker.describe, tracker.faults))
            if tracker.problem and not tracker.chosen:
                troubles.append(Trouble(str(tracker.problem)))
            self._logged.update(troubles)
            for trouble in troubles:
                if trouble not in logged:
                    then = f"version {tracker.sound[0]} plays" if tracker.sound else "play waits"
                    log.warning("%s; %s", trouble, then)
