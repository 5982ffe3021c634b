"""Which version plays each quota of a repeatable run."""

from diplo_gen.base.errors import InputError
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.consumers import Reader
from diplo_gen.server.learner import Learner
from diplo_gen.server.readings import Reading


class RepeatableLearner(Learner):
    """The version that is learnt from quota n plays quota n + 2, and the first plays 1 and 2.

    Only `new_version` releases, only whole quotas, and the first call for a quota stands. So a
    learner that goes back to a checkpoint reads the same quotas again, and changes nothing.
    """

    @property
    def newest_version(self) -> int:
        return self._named[-1]

    @property
    def _named(self) -> list[int]:
        counters = self._throttle.counters
        return counters.named or [counters.version] * 2

    def note_opening(self, reading: Reading) -> None:
        """Where a learner resumes says nothing of its version."""

    def ask(self, reader: Reader, request: pb.ProgressRequest) -> None:
        """Play cannot go on without the version that is to play."""

    def announce(self, reader: Reader, version: int | None, offset: int) -> None:
        """Raises InputError if the call leaves open which version a quota is to have."""
        for consumer in self._consumers.named(reader.name):
            consumer.has_released = True
        self.note_read(reader, offset)
        if offset <= 0 and reader.name:  # One that has just resumed is where its stream began.
            offset = max((reading.reported for reading in self._readings.of(reader)), default=0)
        if ends := self._throttle.ends_through(offset):
            versions = self._versions_after(len(ends), version)
            self._throttle.counters.named = [*self._named, *versions][-2:]
            self._throttle.release_for_version(ends[-1].total)
            self.follow_versions()

    def _versions_after(self, nb_quotas: int, version: int | None) -> list[int]:
        """One for each quota. A learner that was killed may have left out the call for one."""
        last, has_model = self.newest_version, self._versions.has_learner_model
        if version is None:
            version = self._versions.find_newest() if has_model else last + nb_quotas
        elif self._versions.is_fixed and version != last:
            raise InputError(
                "the player is a single version, which stays; give players a folder of versions, "
                "or call new_version() without a number"
            )
        if nb_quotas == 1 or version == last:
            return [version] * nb_quotas
        if version == last + nb_quotas:
            return list(range(last + 1, version + 1))
        raise InputError(
            f"with repeatable each quota has a version of its own, but version {version} follows "
            f"{nb_quotas} quotas; call new_version after each, and once more on resuming"
        )

    def follow_versions(self) -> None:
        throttle, counters = self._throttle, self._throttle.counters
        counters.named = self._named
        if not throttle.is_full:
            counters.version = counters.named[counters.cut - counters.released]
            self._versions.keep_to(counters.version)
