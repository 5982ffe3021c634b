"""The named consumers of the stream, and how far each has come."""

import sys
from collections import Counter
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
        """Of its consumer."""
        is_split = self.name and self.nb_shards > 1
        return f"{self.name}[{self.shard}/{self.nb_shards}]" if is_split else self.name

    def siblings(self) -> list["Reader"]:
        """Itself among them."""
        return [self._replace(shard=number) for number in range(self.nb_shards)]


@dataclass
class Consumer:
    committed: int
    process_id: str = ""
    has_released: bool = False  # whether it has ever called new_version
    kind: StreamKind = "all"  # that it last read
    reader: Reader = field(default=Reader(""))
    seen: list[list[int]] = field(default_factory=list)  # as in Selection
    # By the offset of an item that has been committed in part: the phase to go on from.
    resume_phases: dict[str, int] = field(default_factory=dict)

    @property
    def selection(self) -> Selection:
        return Selection(self.kind, self.reader.shard, self.reader.nb_shards, self.seen)


class ReadLag(NamedTuple):
    lag: int  # in versions, of the oldest decision that it has read since that release
    nb_releases: int


class Consumers:
    """Owns each reader's committed offset. Only the server's state changes it, and nothing blocks.

    A change lasts once `save` has put it in the folder's open transaction, and that is committed.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.by_key: dict[str, Consumer] = {}
        for key, fields in folder.index.note("consumers", {}).items():
            self.by_key[key] = Consumer(**fields | {"reader": Reader(*fields["reader"])})
        self.connections: Counter[str] = Counter()
        self.read_offsets: dict[str, int] = {}  # as each last said, in this session
        self.read_lags: dict[str, ReadLag] = {}

    def other_splits(self, reader: Reader) -> list[Consumer]:
        """The consumers of that name with another number of shards."""
        named = (own for own in self.by_key.values() if own.reader.name == reader.name)
        return [own for own in named if own.reader.nb_shards != reader.nb_shards]

    def register(self, reader: Reader, offset: int | None) -> Consumer:
        """A new reader starts at `offset`, and so do the other shards of its name.

        Without one they go on exactly from the commits of the name's last split, or at the oldest
        item. That split is then forgotten, unless it is still being read.
        """
        if reader.key in self.by_key:
            if self.by_key[reader.key].reader != reader:
                raise InputError(
                    f"{reader.key!r} is taken by another consumer; choose another name"
                )
            return self.by_key[reader.key]
        if not (0 < len(reader.name) <= LONGEST_NAME and reader.name.isprintable()):
            raise InputError(f"a consumer's name has 1 to {LONGEST_NAME} printable characters")
        others, oldest = self.other_splits(reader), self._folder.index.note("dropped_through", 0)
        last_split = [own for own in others if own.reader.nb_shards == others[-1].reader.nb_shards]
        is_live = any(self.connections[own.reader.key] for own in last_split)
        if (
            len(self.by_key) + reader.nb_shards - (0 if is_live else len(last_split))
            > MOST_CONSUMERS
        ):
            raise InputError(f"there would be more than {MOST_CONSUMERS} consumers; drop some")
        inherited = last_split if offset is None else []
        commits = [own.committed for own in sorted(inherited, key=lambda own: own.reader)]
        start = max(oldest, min(commits, default=0)) if offset is None else offset
        seen = [*{tuple(it): it for own in inherited for it in own.seen}.values(), commits]
        for sibling in reader.siblings():
            self.by_key[sibling.key] = Consumer(
                start,
                has_released=any(own.has_released for own in last_split),
                kind=last_split[0].kind if last_split else "all",
                reader=sibling,
                seen=[it for it in seen if max(it, default=0) > start],
                resume_phases={k: v for own in inherited for k, v in own.resume_phases.items()},
            )
        for own in () if is_live else last_split:
            self._forget(own.reader.key)
        return self.by_key[reader.key]

    def commit(self, reader: Reader, offset: int, resume_phase: int) -> None:
        if reader.key not in self.by_key and self.other_splits(reader):
            raise InputError(
                f"{reader.name!r} is now read in another number of shards than {reader.nb_shards}, "
                "and those go on from the last commits that were made before the change"
            )
        own = self.register(reader, offset)
        if own.resume_phases and offset <= own.committed:  # It goes back on its last commit.
            begun = self._folder.index.next_offset(own.committed, own.selection)
            own.resume_phases.pop(str(begun), None)
        own.committed = offset
        own.seen = [offsets for offsets in own.seen if max(offsets) > offset]
        following = self._folder.index.next_offset(offset, own.selection) if resume_phase else None
        own.resume_phases = {key: it for key, it in own.resume_phases.items() if int(key) > offset}
        if following:
            own.resume_phases[str(following)] = resume_phase

    def drop(self, name: str) -> None:
        """With all its shards. The key of any one of them stands for the name."""
        name = self.by_key[name].reader.name if name in self.by_key else name
        if not (keys := [key for key, own in self.by_key.items() if own.reader.name == name]):
            raise InputError(
                f"there is no consumer {name!r:.110}; there are {sorted(self.by_key)!s:.500}"
            )
        for key in keys:
            self._forget(key)

    def is_learner(self, name: str) -> bool:
        """Until one is known by its name or by a release, any reader may be the learner."""
        name = self.by_key[name].reader.name if name in self.by_key else name
        known = {
            own.reader.name
            for own in self.by_key.values()
            if own.has_released or own.reader.name == LEARNER
        }
        return name in known or not known

    def slowest(self) -> str | None:
        return min(self.by_key, key=lambda key: self.by_key[key].committed, default=None)

    def first_to_need(self) -> tuple[int, str | None]:
        """The offset after which some consumer still needs an item, and that consumer's key."""
        needs = (
            (self._folder.index.next_offset(own.committed, own.selection), key)
            for key, own in self.by_key.items()
        )
        return min(((at - 1, key) for at, key in needs if at), default=(sys.maxsize, None))

    def save(self) -> None:
        self._folder.set_note("consumers", {key: vars(own) for key, own in self.by_key.items()})

    def _forget(self, key: str) -> None:
        del self.by_key[key]
        self.read_offsets.pop(key, None)
        self.read_lags.pop(key, None)
