"""What the learner's readers and its model versions mean for the throttle."""

from typing import NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.index_writer import Index
from diplo_gen.generator.throttle import Throttle
from diplo_gen.play.players.model_versions import ModelVersions
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.consumers import Consumers, Reader
from diplo_gen.server.freshness import Freshness
from diplo_gen.server.readings import Reading, Readings

_HIGHEST_VERSION = 2**63 - 1
_MOST_SHARES = 2  # that a loader's worker may take for one version


class ReadLag(NamedTuple):
    lag: int  # in versions, of the oldest decision that a reader has read since that release
    nb_releases: int


class Learner:
    """The server's view of its learner. Nothing here blocks, reads a clock or stores anything."""

    def __init__(
        self,
        index: Index,
        throttle: Throttle,
        freshness: Freshness,
        versions: ModelVersions,
        consumers: Consumers,
        readings: Readings,
    ) -> None:
        self._index = index
        self._throttle = throttle
        self._freshness = freshness
        self._versions = versions
        self._consumers = consumers
        self._readings = readings
        self._line = len(versions.lineage.rollbacks)
        self._bad_version = versions.bad_version
        self.read_lags: dict[str, ReadLag] = {}  # by consumer
        self._processes: dict[str, str] = {}  # that last opened each consumer's stream
        if versions.has_learner_model and not throttle.counters.version:
            throttle.counters.version = versions.playing  # The first version is no news.
        if versions.has_learner_model and throttle.counters.awaited:
            versions.announce(throttle.counters.awaited[-1][0])

    @property
    def newest_version(self) -> int:
        """Even if it has yet to load."""
        counters = self._throttle.counters
        return counters.awaited[-1][0] if counters.awaited else counters.version

    def note_opening(self, reading: Reading) -> None:
        for known in (self.read_lags, self._processes):
            for key in known.keys() - self._consumers.by_key.keys():
                del known[key]  # It has been dropped, or its shards have changed.
        if self._consumers.is_learner(reading.reader.name):
            process = reading.reader_id.partition("/")[0]
            if not process or process != self._processes.get(reading.reader.key):
                # The versions that it announced in its last life may never come.
                self._throttle.counters.awaited.clear()
            self._processes[reading.reader.key] = process
            done = self._index.transitions_through(reading.sent)
            self._throttle.resume(done)
            if not reading.reader_id:  # A plain gRPC consumer need not know how to ask.
                self._throttle.release(done)

    def note_read(self, reader: Reader, offset: int) -> None:
        counters = self._throttle.counters
        for reading in self._readings.of(reader):
            reading.has_reported |= offset > 0
            if offset > reading.reported:
                lag = self._lag_between(reading.reported, offset)
                reading.reported = min(offset, reading.sent)
                earlier = self.read_lags.get(reader.key)
                if earlier and earlier.nb_releases == counters.nb_releases:
                    lag = max(lag, earlier.lag)
                self.read_lags[reader.key] = ReadLag(lag, counters.nb_releases)

    def _lag_between(self, after: int, last: int) -> int:
        oldest = self._index.oldest_version_between(after, last, self._versions.lineage.rollbacks)
        return 0 if oldest is None else max(0, self.newest_version - oldest)

    def announce(self, reader: Reader, version: int | None, offset: int) -> None:
        """Takes a call of `NewVersion`, whose message in stream.proto explains the `offset`."""
        throttle, counters = self._throttle, self._throttle.counters
        for consumer in self._consumers.named(reader.name):
            consumer.has_released = True
        self.note_read(reader, offset)
        if offset > 0:
            done: int | None = self._index.transitions_through(offset)
        else:
            done = self._reported(but_by=None if offset else reader)
        has_model = self._versions.has_learner_model
        if version is None:
            done_before = counters.done
            throttle.release_for_version(done)
            # Several ranks may call for the same version, and only the first gets further.
            is_next = not has_model and counters.done > done_before
            throttle.begin_version(min(counters.version + is_next, _HIGHEST_VERSION))
            return
        throttle.announce(version, done)
        if has_model:
            self._versions.announce(version)
        elif version != counters.version:
            throttle.begin_version(version)
        self.follow_versions()

    def follow_versions(self) -> None:
        """A version that nobody has announced releases what the learner has read, good or bad."""
        throttle, versions = self._throttle, self._versions
        line = len(versions.lineage.rollbacks)
        has_changed = versions.playing != throttle.counters.version or line != self._line
        has_failed = versions.bad_version not in (None, self._bad_version)
        is_news = versions.has_learner_model and (has_changed or has_failed)
        self._line = line
        self._bad_version = versions.bad_version
        if is_news:
            throttle.begin_version(versions.playing)
            if not throttle.counters.awaited:
                throttle.release_for_version(self._reported())
        throttle.follow(is_loading=versions.awaited is not None)
        if is_news:
            self._freshness.note_version()

    def _reported(self, but_by: Reader | None = None) -> int | None:
        """The transitions that the learner's open streams have said they have read past."""
        offsets = [
            reading.reported
            for reading in self._readings
            if reading.has_reported
            and reading.reader != but_by
            and self._consumers.is_learner(reading.reader.name)
        ]
        return self._index.transitions_through(max(offsets)) if offsets else None

    @property
    def is_connected(self) -> bool:
        return any(self._consumers.is_learner(reading.reader.name) for reading in self._readings)

    @property
    def has_read_its_quota(self) -> bool:
        return (self._reported() or 0) >= self._throttle.counters.last_end

    @property
    def most_uncommitted(self) -> int:
        """The transitions that it may need before it commits, which may be only once a version."""
        throttle = self._throttle
        if not any(reading.is_of_loader for reading in self._readings):
            return throttle.quota
        return self._most_for_a_version + 2 * self._largest_round  # fetched, and gathered

    @property
    def _largest_round(self) -> int:
        """The most transitions in one batch from each of a loader's workers."""
        return _MOST_SHARES * self._throttle.quota * (1 + self._freshness.most_allowed)

    @property
    def _most_for_a_version(self) -> int:
        return _MOST_SHARES * self._throttle.quota * (1 + self._throttle.lead.quotas)

    def ask(self, reader: Reader, request: pb.ProgressRequest) -> None:
        """Lets held play go on for a learner's reader that has read everything, if it may.

        Raises:
            InputError: The loader's batches are too large for the bound on lag.
        """
        throttle, counters = self._throttle, self._throttle.counters
        readings = self._readings.of(reader)
        if not (readings and self._consumers.is_learner(reader.name)):
            return
        readings[-1].is_of_loader = request.holds_up_others
        selection = readings[-1].selection
        has_more = self._index.next_offset(request.offset, selection)
        if has_more or counters.awaited or not throttle.is_full:
            return
        if not request.holds_up_others:
            throttle.release(counters.version_began_at)
            return
        if (in_a_round := request.nb_gathered * reader.nb_shards) > self._largest_round:
            raise InputError(
                f"one batch for each of {reader.nb_shards} loader workers takes over "
                f"{in_a_round} transitions, too many for a quota of {throttle.quota}; lower "
                "batch_size or num_workers, or raise nb_transitions_per_update"
            )
        taken = self._index.transitions_since(counters.version_began_at, selection)
        learnt = taken - request.nb_gathered - request.nb_fetched
        if learnt * reader.nb_shards < self._most_for_a_version:
            throttle.top_up()
