"""Writing to a run folder's index. Changes stay in one transaction until `commit`."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from isal import isal_zlib

from diplo_gen.config.hparams import POWERS
from diplo_gen.data.store.index import (
    IndexReader,
    ItemEntry,
    QuotaEnd,
    Totals,
    create_tables,
    format_of,
)
from diplo_gen.data.store.item import Item, score_of
from diplo_gen.data.store.layout import INDEX_FILE

_INSERT_ITEM = f"INSERT INTO items VALUES ({','.join('?' * len(ItemEntry._fields))})"


class Index(IndexReader):
    """The one connection that writes. `RunFolder` owns it, and turns its errors into RunError."""

    def __init__(self, folder: Path, is_durable: bool) -> None:
        super().__init__(sqlite3.connect(folder / INDEX_FILE, check_same_thread=False))
        self._notes: dict[str, str] = {}  # as last set
        try:
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
            self._db.execute("PRAGMA wal_autocheckpoint = 256")
            self._db.execute(f"PRAGMA journal_size_limit = {2 << 20}")
            if not format_of(self._db):
                create_tables(self._db)
                self._db.commit()
            self.totals = Totals(*self.note("totals", ()))
        except sqlite3.Error:
            self._db.close()
            raise

    def add(self, item: Item, segment: int, start_byte: int, end_byte: int) -> ItemEntry:
        before = self.totals
        number = -1 if item.game_number is None else item.game_number
        totals = Totals(
            before.offset + 1,
            before.games + item.is_full_game,
            before.phases + item.end - item.begin,
            before.transitions + item.nb_learner_transitions,
            max(before.next_game_number, number + 1),
        )
        entry = ItemEntry(
            totals.offset,
            item.is_full_game,
            segment,
            start_byte,
            end_byte,
            isal_zlib.crc32(item.zlib),
            item.game_id,
            item.game_number,
            item.begin,
            item.end,
            item.nb_learner_transitions,
            totals.transitions,
            item.oldest_version,
            item.newest_version,
            totals.games if item.is_full_game else None,
            item.map_name,
            item.done_reason,
            item.centers,
        )
        self._db.execute(_INSERT_ITEM, entry)
        for started in range(before.next_game_number, totals.next_game_number):
            self._db.execute("INSERT INTO unfinished VALUES (?)", (started,))
        if item.is_full_game:
            self._db.execute("DELETE FROM unfinished WHERE game_number = ?", (number,))
        if item.is_full_game and item.players:
            lineup = entry.offset, json.dumps(item.players)
            self._db.execute("INSERT INTO lineups VALUES (?, ?)", lineup)
        if item.is_full_game and item.first_power in POWERS:
            start = entry.offset, item.start, score_of(item.first_power, item.centers)
            self._db.execute("INSERT INTO starts VALUES (?, ?, ?)", start)
        self.totals = totals
        return entry

    def transitions_through(self, offset: int) -> int:
        """The learner's transitions in the items up to this offset, dropped ones included."""
        after = self.first("WHERE offset > ? ORDER BY offset", offset)
        if after is None:
            return self.totals.transitions
        return after.running_transitions - after.nb_learner_transitions

    def forget_lost(self, entry: ItemEntry) -> None:
        """For one of the last records of its kind, whose bytes are gone: play it again."""
        self._db.execute("DELETE FROM items WHERE offset = ?", (entry.offset,))
        if entry.is_full_game and entry.game_number is not None:
            self._db.execute("INSERT OR IGNORE INTO unfinished VALUES (?)", (entry.game_number,))
        later = "UPDATE items SET running_transitions = running_transitions - ? WHERE offset > ?"
        self._db.execute(later, (entry.nb_learner_transitions, entry.offset))
        ends = "UPDATE quotas SET total = total - ? WHERE offset >= ?"
        self._db.execute(ends, (entry.nb_learner_transitions, entry.offset))
        self.totals = self.totals._replace(
            transitions=self.totals.transitions - entry.nb_learner_transitions,
            games=self.totals.games - entry.is_full_game,
            phases=self.totals.phases - (entry.end_phase - entry.begin_phase),
        )

    def forget_games_without_a_start(self) -> None:
        """After a rebuild: a game that the disk budget has dropped is not to be played again."""
        begun = "SELECT game_number FROM items WHERE begin_phase = 0 AND game_number IS NOT NULL"
        self._db.execute(f"DELETE FROM unfinished WHERE game_number NOT IN ({begun})")

    def abandon(self, game_number: int | None) -> None:
        self._db.execute("DELETE FROM unfinished WHERE game_number = ?", (game_number,))

    def games_with_gaps(self) -> list[str]:
        """Those in which some phase before the last one stored is in no item for the stream."""
        query = """SELECT game_id FROM items GROUP BY game_id
            HAVING sum(end_phase - begin_phase) < max(end_phase)"""
        return [game_id for (game_id,) in self.rows(query)]

    def add_quota_end(self, end: QuotaEnd) -> None:
        self._db.execute("INSERT INTO quotas VALUES (?, ?, ?, ?)", end)

    def forget_quota_ends(self, last_offset: int, last_number: int) -> None:
        query = "DELETE FROM quotas WHERE offset <= ? AND number <= ?"
        self._db.execute(query, (last_offset, last_number))

    def set_priorities(self, priorities: Iterable[tuple[int, float]]) -> None:
        self._db.executemany("INSERT OR REPLACE INTO priorities VALUES (?, ?)", priorities)

    def forget_segment(self, is_full_game: bool, segment: int) -> None:
        where = "WHERE is_full_game = ? AND segment = ?"
        ranks = f"SELECT min(game_rank), max(game_rank) + 1 FROM items {where}"
        ((first, end),) = self.rows(ranks, is_full_game, segment)
        if first is not None:
            gaps = self.note("dropped_ranks", [])  # Files are dropped in order.
            if gaps and gaps[-1][1] == first:
                first = gaps.pop()[0]
            self.set_note("dropped_ranks", [*gaps, (first, end)])
        self._db.execute(f"DELETE FROM items {where}", (is_full_game, segment))

    def set_note(self, key: str, value: object) -> None:
        text = json.dumps(value, allow_nan=False)
        if self._notes.get(key) != text:  # A commit that changes nothing waits for no disk.
            self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, text))
            self._notes[key] = text

    def commit(self) -> None:
        if self._db.in_transaction:
            self.set_note("totals", self.totals)
            self._db.commit()

    def compact(self) -> None:
        """Shrinks the file if over a quarter of it is empty. Call it between transactions."""
        query = (
            "SELECT freelist_count * 4 > page_count FROM pragma_freelist_count, pragma_page_count"
        )
        if self._db.execute(query).fetchall() == [(1,)]:
            self._db.execute("VACUUM")

    def close(self) -> None:
        """What is not committed is dropped."""
        with contextlib.suppress(sqlite3.Error):
            self._db.rollback()
            self._db.execute("PRAGMA busy_timeout = 0")
            # A database that is left in WAL mode cannot be read from a read-only folder.
            self._db.execute("PRAGMA journal_mode = DELETE")
        self._db.close()
