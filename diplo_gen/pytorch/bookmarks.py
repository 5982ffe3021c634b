"""How far a learner has come with a DataLoader's batches.

A loader fetches ahead, so its workers cannot know. The batches say it, in the learner's process.
"""

import dataclasses
import functools
import json
import secrets
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.utils.data

from diplo_gen.base.errors import InputError
from diplo_gen.client.shards import MOST_SHARDS, offset_in

_BYTES_A_PLACE = 256
_by_key: "weakref.WeakValueDictionary[str, Bookmarks]" = weakref.WeakValueDictionary()


@dataclasses.dataclass(frozen=True)
class Bookmark:
    """Where one shard resumes: after a position, and at a phase of the next item unless that is
    0."""

    shard: tuple[int, int]
    position: str
    phase_ix: int = 0

    def is_after(self, other: "Bookmark") -> bool:
        theirs = offset_in(other.position), other.phase_ix
        return (offset_in(self.position), self.phase_ix) > theirs


class Bookmarks:
    """One dataset's place in each shard: after the batches that were read, or else marked."""

    def __init__(self, follows_reads: bool) -> None:
        self.key, self.follows_reads = secrets.token_hex(8), follows_reads
        self.places: dict[tuple[int, int], Bookmark] = {}
        # Those that are not committed. Workers that persist between iterations see them change.
        self._shared = torch.zeros(MOST_SHARDS, _BYTES_A_PLACE, dtype=torch.uint8).share_memory_()
        _by_key[self.key] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._shared.share_memory_()
        if self.key in _by_key:  # It is a copy beside its original, and no loader's worker.
            self.key = secrets.token_hex(8)
        _by_key[self.key] = self

    @property
    def next_shard(self) -> int:
        """The one after that of the last batch that is done."""
        return next((number + 1 for number, _ in reversed(self.places)), 0)

    def note_read(self, rows: "Rows") -> None:
        last = self.places.get(rows.place.shard)
        if self.follows_reads and (last is None or rows.place.is_after(last)):
            self._put(rows.place)

    def mark(self, place: Bookmark) -> None:
        if self.follows_reads:
            self.clear()
            self.follows_reads = False
        self._put(place)

    def clear(self) -> None:
        self.note_committed()
        self.places = {}

    def note_committed(self) -> None:
        self._shared.numpy()[:, 0] = 0

    def all_uncommitted(self) -> list[Bookmark]:
        return [place for place in self.places.values() if self._shared[place.shard[0], 0]]

    def uncommitted(self, shard: tuple[int, int]) -> Bookmark | None:
        """Where a new iteration goes on, if that is not where the server would."""
        slots = self._shared.numpy().copy()
        stored = (json.loads(bytes(slot).rstrip(b"\0")) for slot in slots[slots[:, 0] > 0])
        places = {(it[0], it[1]): Bookmark((it[0], it[1]), *rest) for it, *rest in stored}
        if any(count != shard[1] for _, count in places):
            raise InputError("call the dataset's commit() before changing the number of workers")
        return places.get(shard)

    def _put(self, place: Bookmark) -> None:
        # The server has handed an earlier number of shards on to this one.
        self.places = {it: own for it, own in self.places.items() if it[1] == place.shard[1]}
        self.places.pop(place.shard, None)  # The newest comes last.
        self.places[place.shard] = place
        text = json.dumps(dataclasses.astuple(place)).encode().ljust(_BYTES_A_PLACE, b"\0")
        self._shared.numpy()[place.shard[0]] = bytearray(text)


def _noting_the_read(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def read(rows: "Rows", *arguments: Any) -> Any:
        if not _is_loader() and (bookmarks := _by_key.get(rows.key)):
            bookmarks.note_read(rows)
        return method(rows, *arguments)

    return read


def _is_loader() -> bool:
    is_pinning = "_pin_memory_loop" in threading.current_thread().name
    return is_pinning or torch.utils.data.get_worker_info() is not None


class Rows(dict[str, Any]):
    """A batch, which knows where its shard goes on after it."""

    key: str  # of its dataset's bookmarks
    place: Bookmark

    __getitem__ = _noting_the_read(dict.__getitem__)
    __iter__ = _noting_the_read(dict.__iter__)  # Without it, `**batch` would pass unseen.
    get = _noting_the_read(dict.get)
    items = _noting_the_read(dict.items)
    pop = _noting_the_read(dict.pop)
    values = _noting_the_read(dict.values)
