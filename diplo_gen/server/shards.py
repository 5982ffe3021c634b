"""The shards of one name, as the one reader that the throttle knows."""

from dataclasses import dataclass, field

from diplo_gen.data.store.index import Selection
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.server.consumers import Reader

_ENDS_KEPT = 64


@dataclass
class _Split:
    offsets: list[int]  # by shard: how far it has read
    position: int  # the transitions that they have read between them, and all that came before
    promised: int = 0  # the position that they will have at the end of their quota
    starved: set[int] = field(default_factory=set)
    releasing: set[int] = field(default_factory=set)  # They have called `new_version()` this round.
    released_at: int = 0


class Shards:
    """It runs on the server's event loop. Only the ends of quotas are kept in the folder."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._splits: dict[Reader, _Split] = {}
        self._ends: dict[str, list[int]] = folder.index.note("quota_ends", {})

    def note_opening(self, reader: Reader, offsets: list[int]) -> int:
        """`offsets` are of all the shards. Returns the position of the one that is furthest
        back."""
        first, index = min(offsets), self._folder.index
        position = index.transitions_through(first)
        self._splits[reader._replace(shard=0)] = _Split([first] * len(offsets), position)
        for sibling, offset in zip(reader.siblings(), offsets, strict=True):
            self.note_offset(sibling, offset)
        return position

    def note_offset(self, reader: Reader, offset: int) -> int:
        """Returns the position of all the shards together."""
        index, split = self._folder.index, self._splits.get(reader._replace(shard=0))
        if reader.nb_shards == 1 or split is None:
            return index.transitions_through(offset)
        offset = min(offset, self._folder.committed.offset)
        if offset > split.offsets[reader.shard]:
            own = Selection("all", reader.shard, reader.nb_shards)
            split.position += index.transitions_between(split.offsets[reader.shard], offset, own)
            split.offsets[reader.shard] = offset
        return max(split.position, split.promised)

    def are_all_starved(self, reader: Reader, is_starved: bool) -> bool:
        if reader.nb_shards == 1 or not (split := self._splits.get(reader._replace(shard=0))):
            return is_starved
        (split.starved.add if is_starved else split.starved.discard)(reader.shard)
        return len(split.starved) == reader.nb_shards

    def is_repeated_release(self, reader: Reader, position: int, quota: float) -> bool:
        """For a `new_version()` without a number, which each shard may call for the same
        version."""
        if reader.nb_shards == 1 or not (split := self._splits.get(reader._replace(shard=0))):
            return False
        is_same_round = split.releasing and position - split.released_at < quota
        if is_same_round and reader.shard not in split.releasing:
            split.releasing.add(reader.shard)
            return True
        split.releasing, split.released_at = {reader.shard}, position
        return False

    def quota_end_after(self, reader: Reader, offset: int) -> int | None:
        ends = self._ends.get(reader._replace(shard=0).key, ())
        return next((end for end in ends if offset < end <= self._folder.committed.offset), None)

    def end_quota(self, reader: Reader, offset: int) -> None:
        first = reader._replace(shard=0)
        earlier = [end for end in self._ends.pop(first.key, ()) if end < offset]
        self._ends[first.key] = [*earlier[-_ENDS_KEPT:], offset]
        self._ends = dict(list(self._ends.items())[-_ENDS_KEPT:])
        self._folder.set_note("quota_ends", self._ends)
        if split := self._splits.get(first):
            split.promised = self._folder.index.transitions_through(offset)
