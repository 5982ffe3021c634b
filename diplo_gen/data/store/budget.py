"""Keeps a server's stream within its disk budget by dropping its oldest files."""

from collections.abc import Callable

from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.data.store.segments import SEGMENT_BYTES

_FILES_A_BUDGET = 16


class DiskBudget:
    """Deletes files for the folder's writer, on its thread.

    Files that other commands have written are neither counted nor dropped.
    The index forgets a file before it is deleted, so a crash leaves at worst a spare file.
    """

    def __init__(self, folder: RunFolder, most_bytes: int) -> None:
        self._folder = folder
        self.most_bytes = most_bytes
        self._unchecked_bytes = 0
        self.before_drop: Callable[[bool, int], object] = lambda is_full_game, segment: None
        self.dropped_through: int = folder.index.note("dropped_through", 0)
        # By the kind of reader: the last offset that such a reader can no longer get.
        self._dropped: dict[str, int] = folder.index.note("dropped_by_kind", {})
        folder.begin_stream()
        self._other_bytes = sum(
            size
            for kind, writer in folder.writers.items()
            for number, size in writer.sizes.items()
            if not folder.is_of_stream(kind, number)
        )
        for writer in folder.writers.values():
            writer.most_bytes = min(SEGMENT_BYTES, max(1, most_bytes // _FILES_A_BUDGET))

    @property
    def used_bytes(self) -> int:
        records = sum(sum(writer.sizes.values()) for writer in self._folder.writers.values())
        return records - self._other_bytes + self._folder.index.size_in_bytes()

    def oldest_offset(self, kind: str) -> int:
        """A reader of this kind that resumes after it misses nothing."""
        return self._dropped.get(kind, 0)

    def is_due_after(self, nb_bytes: int) -> bool:
        """Counts an append. Returns whether a file's worth has come since `enforce` last ran."""
        self._unchecked_bytes += nb_bytes
        return self._unchecked_bytes * _FILES_A_BUDGET > self.most_bytes

    def enforce(self, needed_after: int) -> bool:
        """Drops nothing after that offset. Returns whether that is what keeps the folder too big.

        The partial games of games still in play are kept whatever the budget.
        """
        self._unchecked_bytes = 0
        is_held = has_dropped = False
        while self.used_bytes > self.most_bytes:
            oldest = [found for kind in (False, True) if (found := self._oldest_file(kind))]
            if not oldest:
                break
            last_offset, is_full_game, segment = min(oldest)
            if is_held := last_offset > needed_after:
                break
            self._drop(last_offset, is_full_game, segment)
            has_dropped = True
        if has_dropped:
            with self._folder.writing():
                self._folder.index.compact()
        return is_held

    def _oldest_file(self, is_full_game: bool) -> tuple[int, bool, int] | None:
        """Its last offset, its kind and its number, if no writer and no game needs it."""
        writer, index = self._folder.writers[is_full_game], self._folder.index
        own = (number for number in writer.sizes if self._folder.is_of_stream(is_full_game, number))
        segment = min(own, default=writer.newest)
        if segment == writer.newest:
            return None
        last = index.last_in_segment(is_full_game, segment)
        if not is_full_game and index.holds_unfinished_game(segment):
            return None
        return last.offset if last else 0, is_full_game, segment

    def _drop(self, last_offset: int, is_full_game: bool, segment: int) -> None:
        self.before_drop(is_full_game, segment)
        lasts = self._folder.index.last_offsets_in_segment(is_full_game, segment)
        self._dropped = {kind: max(self.oldest_offset(kind), it) for kind, it in lasts.items()}
        self.dropped_through = max(self.dropped_through, last_offset)
        with self._folder.writing():
            self._folder.index.forget_segment(is_full_game, segment)
        self._folder.set_note("dropped_through", self.dropped_through)
        self._folder.set_note("dropped_by_kind", self._dropped)
        self._folder.commit()
        with self._folder.writing():
            self._folder.writers[is_full_game].delete(segment)
