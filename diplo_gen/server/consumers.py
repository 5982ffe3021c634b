"""The named consumers of the stream, and where each resumes."""

import secrets
import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.index import Selection, StreamKind
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.protos import stream_pb2 as pb

LEARNER = "learner"
LONGEST_NAME = 100
MOST_CONSUMERS = 1000


class Reader(NamedTuple):
    """A name, and which of that name's shards."""

    name: str
    shard: int = 0
    nb_shards: int = 1

    @classmethod
    def of(cls, name: str, shard: pb.Shard) -> "Reader":
        count = shard.count or 1
        if not 0 <= shard.index < count <= MOST_CONSUMERS:
            raise InputError(
                f"shard ({shard.index}, {count}) should be (i, n), "
                f"with 0 <= i < n <= {MOST_CONSUMERS}"
            )
        return cls(name, shard.index, count)

    @property
    def key(self) -> str:
        """What its consumer is called in the status and the log."""
        is_split = self.name and self.nb_shards > 1
        return f"{self.name}[{self.shard}/{self.nb_shards}]" if is_split else self.name


class Handover(NamedTuple):
    """What a name's earlier shards had committed when their number changed. It never changes."""

    seen: list[list[int]]  # as in Selection
    resume_phases: dict[str, int]  # as in Consumer


class Place(NamedTuple):
    """What a position says: the reader is done through `offset`, and with all in the handover."""

    offset: int
    handover: str = ""  # its name, which a position ends with


@dataclass
class Consumer:
    reader: Reader
    committed: int
    handover: str = ""
    # By the offset of an item that has been committed in part: the phase to go on from.
    resume_phases: dict[str, int] = field(default_factory=dict)
    kind: StreamKind = "all"  # that it last read
    has_released: bool = False  # whether its name has ever called new_version

    @property
    def place(self) -> Place:
        return Place(self.committed, self.handover)


class Consumers:
    """Owns each reader's committed place. Nothing here blocks.

    A name has one number of shards at a time. A change lasts once `save` has put it in the folder's
    open transaction, and that is committed.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.by_key = {
            key: Consumer(**fields | {"reader": Reader(*fields["reader"])})
            for key, fields in folder.index.note("consumers", {}).items()
        }
        stored = folder.index.note("handovers", {})
        self._handovers = {name: Handover(*fields) for name, fields in stored.items()}

    def place_of(self, position: str) -> Place:
        """Raises OffsetError unless the position is of this folder's history."""
        plain, mark, name = position.strip().partition("+")
        return Place(self._folder.epochs.offset_of(plain), mark + name)

    def position_of(self, place: Place) -> str:
        return self._folder.epochs.position_of(place.offset) + place.handover

    def handover_of(self, reader: Reader, place: Place) -> Handover:
        """One from before positions named theirs is kept under the reader's name."""
        return self._handovers.get(place.handover or reader.name, Handover([], {}))

    def selection(self, reader: Reader, place: Place, kind: StreamKind) -> Selection:
        seen = [it for it in self.handover_of(reader, place).seen if max(it) > place.offset]
        return Selection(kind, reader.shard, reader.nb_shards, seen)

    def named(self, name: str) -> list[Consumer]:
        return [consumer for consumer in self.by_key.values() if consumer.reader.name == name]

    def register(self, reader: Reader, place: Place | None) -> Consumer:
        """Returns the reader's consumer, and forgets its name's other number of shards.

        A new one starts at `place`, and so do its sibling shards. Without a place they go on
        exactly from the forgotten shards' commits, or else at the oldest item.
        """
        named = self.named(reader.name)
        others = [it for it in named if it.reader.nb_shards != reader.nb_shards]
        if reader.key not in self.by_key:
            self._check_room(reader, nb_leaving=len(others))
            place = place or self._hand_over(others)
            for shard in range(reader.nb_shards):
                sibling = reader._replace(shard=shard)
                self.by_key[sibling.key] = Consumer(
                    sibling,
                    *place,
                    kind=others[-1].kind if others else "all",
                    has_released=any(it.has_released for it in others),
                )
        if self.by_key[reader.key].reader != reader:
            raise InputError(f"{reader.key!r} is taken by another consumer; choose another name")
        for other in others:
            del self.by_key[other.reader.key]
        return self.by_key[reader.key]

    def _check_room(self, reader: Reader, nb_leaving: int) -> None:
        if not (0 < len(reader.name) <= LONGEST_NAME and reader.name.isprintable()):
            raise InputError(f"a consumer's name has 1 to {LONGEST_NAME} printable characters")
        if len(self.by_key) + reader.nb_shards - nb_leaving > MOST_CONSUMERS:
            raise InputError(f"there would be more than {MOST_CONSUMERS} consumers; drop some")

    def _hand_over(self, leaving: list[Consumer]) -> Place:
        """Returns where the shards start that take over from these."""
        oldest = self._folder.index.note("dropped_through", 0)
        shards = [it for it in leaving if it.reader.nb_shards == leaving[-1].reader.nb_shards]
        commits = [it.committed for it in sorted(shards, key=lambda it: it.reader)]
        start = max(oldest, min(commits, default=0))
        layers = {tuple(commits)}
        resume_phases: dict[str, int] = {}
        for consumer in shards:
            earlier = self.handover_of(consumer.reader, consumer.place)
            layers.update(map(tuple, earlier.seen))
            for offset, phase in (earlier.resume_phases | consumer.resume_phases).items():
                if int(offset) > start:
                    resume_phases[offset] = max(phase, resume_phases.get(offset, 0))
        seen = [list(layer) for layer in layers if max(layer, default=0) > start]
        if not (seen or resume_phases):
            return Place(start)
        # A checkpoint may name any earlier handover, for as long as its items are on the disk.
        self._handovers = {
            name: kept
            for name, kept in self._handovers.items()
            if max([0, *map(max, kept.seen), *map(int, kept.resume_phases)]) > oldest
        }
        name = f"+{secrets.token_hex(4)}"
        self._handovers[name] = Handover(seen, resume_phases)
        self._folder.set_note("handovers", self._handovers)
        return Place(start, name)

    def commit(self, reader: Reader, place: Place, resume_phase: int) -> None:
        """It replaces the last commit, so it may also go back."""
        consumer = self.register(reader, place)
        consumer.committed, consumer.handover = place
        consumer.resume_phases = {}
        if resume_phase:
            wanted = self.selection(reader, place, "transitions")
            if following := self._folder.index.next_offset(place.offset, wanted):
                consumer.resume_phases[str(following)] = resume_phase

    def drop(self, name: str) -> None:
        """With all its shards. The key of any one of them stands for the name."""
        name = self.by_key[name].reader.name if name in self.by_key else name
        if not (named := self.named(name)):
            raise InputError(
                f"there is no consumer {name!r:.110}; there are {sorted(self.by_key)!s:.500}"
            )
        for consumer in named:
            del self.by_key[consumer.reader.key]
        self._handovers.pop(name, None)
        self._folder.set_note("handovers", self._handovers)

    def is_learner(self, name: str) -> bool:
        """Until one is known by its name or by a release, any reader may be the learner."""
        name = self.by_key[name].reader.name if name in self.by_key else name
        known = {
            consumer.reader.name
            for consumer in self.by_key.values()
            if consumer.has_released or consumer.reader.name == LEARNER
        }
        return name in known or not known

    def first_to_need(self) -> tuple[int, str | None]:
        """The offset after which some consumer still needs an item, and that consumer's key."""
        needs = []
        for key, consumer in self.by_key.items():
            wanted = self.selection(consumer.reader, consumer.place, consumer.kind)
            if offset := self._folder.index.next_offset(consumer.committed, wanted):
                needs.append((offset - 1, key))
        return min(needs, default=(sys.maxsize, None))

    def save(self) -> None:
        self._folder.set_note("consumers", {key: vars(it) for key, it in self.by_key.items()})
