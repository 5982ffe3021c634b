"""The named consumers of the stream, and how far each has come."""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.index import StreamKind
from diplo_gen.data.store.run_folder import RunFolder

LEARNER = "learner"
LONGEST_NAME = 100
MOST_CONSUMERS = 1000


@dataclass
class Consumer:
    committed: int
    process_id: str = ""
    has_released: bool = False  # whether it has ever called new_version
    kind: StreamKind = "all"  # that it last read
    # It cannot have been sent anything after this offset. The folder has None for a consumer that
    # has been connected, since a crash would leave the number behind; the next start bounds it.
    sent: int | None = None


class ReadLag(NamedTuple):
    lag: int  # in versions, of the oldest decision that it has read since that release
    nb_releases: int


class Consumers:
    """Owns each name's committed offset. Only `ServerState` changes it, and nothing here blocks.

    A change lasts once `save` has put it in the folder's open transaction, and that is committed.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        stored = folder.index.note("consumers", {})
        self.by_name = {name: Consumer(**fields) for name, fields in stored.items()}
        for consumer in self.by_name.values():
            most = folder.intact_through
            consumer.sent = most if consumer.sent is None else min(consumer.sent, most)
        self.connections: Counter[str] = Counter()
        self.read_offsets: dict[str, int] = {}  # as each last said, in this session
        self.read_lags: dict[str, ReadLag] = {}

    def register(self, name: str, offset: int) -> Consumer:
        """A new name starts at `offset`."""
        if name not in self.by_name:
            if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
                raise InputError(f"a consumer's name has 1 to {LONGEST_NAME} printable characters")
            if len(self.by_name) >= MOST_CONSUMERS:
                raise InputError(f"there are {MOST_CONSUMERS} consumers, the limit; drop some")
            self.by_name[name] = Consumer(
                offset, sent=self._folder.index.note("dropped_through", 0)
            )
        return self.by_name[name]

    def drop(self, name: str) -> None:
        if name not in self.by_name:
            raise InputError(
                f"there is no consumer {name!r:.110}; there are {sorted(self.by_name)!s:.500}"
            )
        del self.by_name[name]
        self.read_offsets.pop(name, None)
        self.read_lags.pop(name, None)

    def is_learner(self, name: str) -> bool:
        """Until one is known by its name or by a release, any reader may be the learner."""
        known = {n for n, own in self.by_name.items() if n == LEARNER or own.has_released}
        return name in known or not known

    def slowest(self) -> str | None:
        return min(self.by_name, key=lambda name: self.by_name[name].committed, default=None)

    def first_to_need(self) -> tuple[int, str | None]:
        """The offset after which some consumer still needs an item, and that consumer's name."""
        needs = (
            (self._folder.index.next_offset(own.committed, own.kind), name)
            for name, own in self.by_name.items()
        )
        return min(((at - 1, name) for at, name in needs if at), default=(sys.maxsize, None))

    def save(self) -> None:
        fields = {
            name: vars(own) | ({"sent": None} if name in self.read_offsets else {})
            for name, own in self.by_name.items()
        }
        self._folder.set_note("consumers", fields)
