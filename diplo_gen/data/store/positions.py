"""Positions: offsets that also say which history of which run they belong to.

Each opening of a folder for writing starts an epoch with a random name, and an item belongs to the
epoch that indexed it. A restored backup gives its offsets out again, but in an epoch of its own.
"""

import secrets
from bisect import bisect_right
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.index_writer import Index


class OffsetError(InputError):
    """The folder does not hold what comes after this offset or position."""


class Epochs:
    """Making it starts an epoch, in the index's open transaction."""

    def __init__(self, run_id: str, index: Index) -> None:
        self._run_id, self._index = run_id, index
        # Each has its first offset and its name. "0" is that of the empty stream.
        self._epochs: list[list[Any]] = index.note("epochs", [[0, "0"]])
        del self._epochs[: self._find(index.note("dropped_through", 0))]
        self.start_epoch(index.totals.offset + 1)

    def start_epoch(self, first_offset: int) -> None:
        """The positions that have been given out from this offset on no longer hold."""
        earlier = [epoch for epoch in self._epochs if epoch[0] < first_offset]
        self._epochs = [*earlier, [first_offset, secrets.token_hex(4)]]
        self._index.set_note("epochs", self._epochs)

    def position_of(self, offset: int) -> str:
        return f"{self._run_id}:{self._epochs[self._find(offset)][1]}:{offset}"

    def offset_of(self, position: str) -> int:
        """Raises OffsetError unless the items up to there are the very ones that it was after."""
        run_id, _, rest = position.strip().partition(":")
        number = rest.rpartition(":")[2]
        if not (number.isascii() and number.isdecimal() and len(number) < 19):
            raise OffsetError(f"{position!r:.80} is not a position; take one from stream.position")
        offset = int(number)
        if run_id != self._run_id:
            problem = "is of another run folder"
        elif offset < self._index.note("dropped_through", 0) and offset < self._epochs[0][0]:
            problem = "is from before items that have been dropped or renumbered"
        elif offset > self._index.totals.offset or self.position_of(offset) != position.strip():
            problem = "is of a history that this folder no longer has, after a restore or a repair"
        else:
            return offset
        raise OffsetError(
            f"the position {position!r:.80} {problem}; to go on all the same, open the stream "
            'at ReplayClient.stats()["position"], which is its end'
        )

    def _find(self, offset: int) -> int:
        return max(0, bisect_right(self._epochs, offset, key=lambda epoch: epoch[0]) - 1)
