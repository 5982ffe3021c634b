"""A learner's rollbacks. Each begins a new line of versions, in which numbers are used again."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel

_NB_REMEMBERED = 32  # digests


class Rollback(NamedTuple):
    first_version: int  # This number and all above it have been abandoned, and begin anew.
    offset: int  # of the last item that was stored before


class Identity(NamedTuple):
    """Two ways to know a version's weights again. Each is empty where it is unknown."""

    digest: str  # as it answers
    stamp: str  # of its files


class Lineage(BaseModel):
    """A run folder keeps it, so a rollback is noticed across a restart too."""

    rollbacks: list[Rollback] = []
    digests: dict[int, str] = {}  # of the latest versions to have played; empty where unknown
    stamps: dict[int, str] = {}  # of the same versions
    announced: int | None = None  # the last version that the learner announced, and that played
    # By server: the versions that are still on offer though they were abandoned, with their stamps.
    left_behind: dict[str, dict[int, str]] = {}
    kept_to: dict[str, int] = {}  # of a repeatable run: by model, the only version that may play

    @property
    def highest(self) -> int | None:
        """Of the versions that have played, and have not been abandoned."""
        return max(self.digests, default=None)

    def line_of(self, version: int) -> int:
        """The line of the version that has this number now. The first is 0."""
        begun = (
            line for line, back in enumerate(self.rollbacks, 1) if back.first_version <= version
        )
        return max(begun, default=0)

    def is_abandoned(self, version: int, offset: int) -> bool:
        """Whether the version that played the item at this offset has since been abandoned."""
        return any(
            version >= back.first_version and offset <= back.offset for back in self.rollbacks
        )

    def find_breaks(
        self, playing: int, identities: Mapping[int, Identity], is_withdrawn: bool
    ) -> list[int]:
        """The numbers that show a rollback, if any do.

        `identities` are those of the versions that can play now. `is_withdrawn` says that the
        highest is no longer on offer, and not merely bad.
        """
        is_same = {version: self._is_same(version, identities[version]) for version in identities}
        breaks = [version for version in is_same if is_same[version] is False]
        if is_withdrawn and playing < (self.highest or 0):
            # Unless its weights are known to be the same, the one gone back to is new as well.
            breaks.append(playing + 1 if is_same[playing] else playing)
        return breaks

    def _is_same(self, version: int, identity: Identity) -> bool | None:
        """One match will do: a note beside a network changes its digest, and another export of
        the same weights their stamp. None if nothing can be compared."""
        before = self.digests.get(version), self.stamps.get(version)
        matches = [now == then for now, then in zip(identity, before, strict=True) if now and then]
        return any(matches) if matches else None

    def roll_back(self, rollback: Rollback) -> None:
        self.rollbacks.append(rollback)
        self._keep([version for version in self.digests if version < rollback.first_version])

    def note_playing(self, version: int, identity: Identity) -> None:
        self.digests[version] = identity.digest or self.digests.get(version, "")
        self.stamps[version] = identity.stamp or self.stamps.get(version, "")
        self._keep(sorted(self.digests)[-_NB_REMEMBERED:])

    def _keep(self, versions: list[int]) -> None:
        self.digests = {version: self.digests[version] for version in versions}
        self.stamps = {version: self.stamps.get(version, "") for version in versions}
