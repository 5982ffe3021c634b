"""The SQLite index of a run folder: its tables, and the questions that it answers."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from isal import isal_zlib

from diplo_gen.base.errors import InputError
from diplo_gen.data.store import format_1
from diplo_gen.data.store.layout import INDEX_FILE

INDEX_FORMAT = 3

_SCHEMA = """
CREATE TABLE IF NOT EXISTS items (
    offset INTEGER PRIMARY KEY,     -- in the stream, from 1; never used twice
    is_full_game INTEGER NOT NULL,  -- 1: in games/, 0: in partials/
    segment INTEGER NOT NULL,
    position INTEGER NOT NULL,
    end_position INTEGER NOT NULL,
    crc32 INTEGER NOT NULL,
    game_id TEXT NOT NULL,
    game_number INTEGER,
    begin_phase INTEGER NOT NULL,
    end_phase INTEGER NOT NULL,
    nb_learner_transitions INTEGER NOT NULL,
    running_transitions INTEGER NOT NULL,  -- the learner's, up to and including this item
    oldest_version INTEGER,
    newest_version INTEGER,
    game_rank INTEGER,              -- complete games count from 1, without gaps
    map TEXT NOT NULL,
    done_reason TEXT NOT NULL,
    centers BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS by_place ON items (is_full_game, segment, position);
CREATE INDEX IF NOT EXISTS by_game ON items (game_id);
CREATE INDEX IF NOT EXISTS by_rank ON items (game_rank) WHERE game_rank IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_version ON items (newest_version) WHERE game_rank IS NOT NULL;
-- The numbers below next_game_number that have no complete game yet.
CREATE TABLE IF NOT EXISTS unfinished (game_number INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, json TEXT NOT NULL);
-- Of complete games: a JSON list of the player of each power.
CREATE TABLE IF NOT EXISTS lineups (offset INTEGER PRIMARY KEY, players TEXT NOT NULL);
CREATE TRIGGER IF NOT EXISTS drop_lineup AFTER DELETE ON items
BEGIN DELETE FROM lineups WHERE offset = old.offset; END;
-- Of complete games that had seats: the name of the start, and the first seat's score.
CREATE TABLE IF NOT EXISTS starts (
    offset INTEGER PRIMARY KEY, name TEXT NOT NULL, score REAL NOT NULL
);
CREATE TRIGGER IF NOT EXISTS drop_start AFTER DELETE ON items
BEGIN DELETE FROM starts WHERE offset = old.offset; END;
-- Of items that hold new phases, if a learner has set it.
CREATE TABLE IF NOT EXISTS priorities (offset INTEGER PRIMARY KEY, priority REAL NOT NULL);
CREATE TRIGGER IF NOT EXISTS drop_priority AFTER DELETE ON items
BEGIN DELETE FROM priorities WHERE offset = old.offset; END;
CREATE TABLE IF NOT EXISTS quotas (
    number INTEGER NOT NULL,     -- from 1
    offset INTEGER PRIMARY KEY,  -- of its last item
    total INTEGER NOT NULL,      -- that item's running_transitions
    size INTEGER NOT NULL        -- nb_transitions_per_update when it was cut
);
"""


def format_of(db: sqlite3.Connection) -> int:
    """Format 1 did not mark its index, so it has the 0 of an empty one."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def create_tables(db: sqlite3.Connection) -> None:
    """Those that it lacks, in a transaction that the caller commits."""
    db.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {INDEX_FORMAT};")


StreamKind = Literal["transitions", "games", "all"]
_HAS_NEW_PHASES = "end_phase > begin_phase"
STREAM_KINDS = {
    # An outside game without a transition of the learner's, such as an imported one, is not its.
    "transitions": f"{_HAS_NEW_PHASES} AND (game_number IS NOT NULL OR nb_learner_transitions)",
    "games": "is_full_game",
    "all": "1",
}


# What a game's shard follows from. Numbers share a run's own games out evenly.
_SHARD_KEY = "coalesce(game_number, checksum(game_id))"


# Each is the first version that a learner has abandoned, and the last offset before it did.
Rollbacks = Sequence[tuple[int, int]]
# Whether such a version has played any of an item's game. It takes the rollbacks as JSON.
_IS_OF_ABANDONED_GAME = """EXISTS (SELECT 1 FROM json_each(?) AS rollback, items AS part
    WHERE part.game_id = items.game_id
    AND part.newest_version >= json_extract(rollback.value, '$[0]')
    AND part.offset <= json_extract(rollback.value, '$[1]') {})"""


class Selection(NamedTuple):
    """The items that one reader of the stream gets."""

    kind: StreamKind = "all"
    shard: int = 0
    nb_shards: int = 1
    # For each earlier split of the stream, the offset up to which each of its shards had read.
    seen: Sequence[Sequence[int]] = ()

    def as_sql(self) -> str:
        conditions = [STREAM_KINDS[self.kind]]
        if self.nb_shards > 1:
            conditions.append(f"{_SHARD_KEY} % {self.nb_shards:d} = {self.shard:d}")
        for offsets in self.seen:
            cases = " ".join(f"WHEN {number} THEN {it:d}" for number, it in enumerate(offsets))
            conditions.append(f"offset > CASE {_SHARD_KEY} % {len(offsets)} {cases} END")
        return " AND ".join(conditions)


class ItemEntry(NamedTuple):
    """A row of `items`."""

    offset: int
    is_full_game: bool
    segment: int
    start_byte: int  # in its file; the columns are named position and end_position
    end_byte: int
    crc32: int
    game_id: str
    game_number: int | None
    begin_phase: int
    end_phase: int
    nb_learner_transitions: int
    running_transitions: int
    oldest_version: int | None
    newest_version: int | None
    game_rank: int | None
    map: str
    done_reason: str
    centers: bytes


class QuotaEnd(NamedTuple):
    """A row of `quotas`."""

    number: int
    offset: int
    total: int
    size: int


class Totals(NamedTuple):
    """Since the folder was made, whatever has been dropped since."""

    offset: int = 0
    games: int = 0
    phases: int = 0
    transitions: int = 0  # the learner's
    next_game_number: int = 0


class IndexReader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        connection.create_function("checksum", 1, lambda text: isal_zlib.crc32(text.encode()))

    def select(self, clauses: str, *values: object) -> Iterator[ItemEntry]:
        return map(ItemEntry._make, self._db.execute(f"SELECT * FROM items {clauses}", values))

    def rows(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def first(self, clauses: str, *values: object) -> ItemEntry | None:
        found = list(self.select(f"{clauses} LIMIT 1", *values))
        return found[0] if found else None

    def entry_at(self, offset: int) -> ItemEntry | None:
        return self.first("WHERE offset = ?", offset)

    def entry_of_rank(self, rank: int) -> ItemEntry | None:
        return self.first("WHERE game_rank = ?", rank)

    def last_in_segment(self, is_full_game: bool, segment: int) -> ItemEntry | None:
        where = "WHERE is_full_game = ? AND segment = ? ORDER BY position DESC"
        return self.first(where, is_full_game, segment)

    def segments(self, is_full_game: bool) -> range:
        oldest = self.first("WHERE is_full_game = ? ORDER BY segment", is_full_game)
        newest = self.first("WHERE is_full_game = ? ORDER BY segment DESC", is_full_game)
        return range(oldest.segment, newest.segment + 1) if oldest and newest else range(0)

    def entries_of(self, game_id: str) -> list[ItemEntry]:
        return list(self.select("WHERE game_id = ? ORDER BY offset", game_id))

    def complete_entries(self) -> Iterator[ItemEntry]:
        return self.select("WHERE is_full_game ORDER BY offset")

    def entries_of_incomplete_games(self) -> Iterator[ItemEntry]:
        """Game by game, each in the order played."""
        where = "WHERE game_id NOT IN (SELECT game_id FROM items WHERE is_full_game)"
        return self.select(f"{where} ORDER BY game_id, begin_phase")

    def entries_between(self, after: int, last: int, wanted: Selection) -> list[ItemEntry]:
        where = f"WHERE offset > ? AND offset <= ? AND {wanted.as_sql()} ORDER BY offset"
        return list(self.select(where, after, last))

    def next_offset(self, after: int, wanted: Selection) -> int | None:
        found = self.first(f"WHERE offset > ? AND {wanted.as_sql()} ORDER BY offset", after)
        return found.offset if found else None

    def transitions_since(self, total: int, wanted: Selection) -> int:
        """The learner's transitions in the wanted items that follow the stream's first `total`."""
        last = self.first("WHERE running_transitions <= ? ORDER BY offset DESC", total)
        query = "SELECT total(nb_learner_transitions) FROM items WHERE offset > ? AND "
        ((count,),) = self.rows(query + wanted.as_sql(), last.offset if last else 0)
        return int(count)

    def phases_after(self, offset: int, wanted: Selection) -> int:
        query = "SELECT total(end_phase - begin_phase) FROM items WHERE offset > ? AND "
        ((count,),) = self.rows(query + wanted.as_sql(), offset)
        return int(count)

    def next_quota_end(self, after: int) -> QuotaEnd | None:
        rows = self.rows("SELECT * FROM quotas WHERE offset > ? ORDER BY offset LIMIT 1", after)
        return QuotaEnd(*rows[0]) if rows else None

    def quota_ends_after(self, number: int) -> list[QuotaEnd]:
        rows = self.rows("SELECT * FROM quotas WHERE number > ? ORDER BY offset", number)
        return list(map(QuotaEnd._make, rows))

    def last_offsets_in_segment(self, is_full_game: bool, segment: int) -> dict[str, int]:
        """By the kind of reader that wants the item. 0 where there is none."""
        columns = ", ".join(f"max(offset * ({wanted}))" for wanted in STREAM_KINDS.values())
        where = "WHERE is_full_game = ? AND segment = ?"
        (row,) = self.rows(f"SELECT {columns} FROM items {where}", is_full_game, segment)
        return {kind: offset or 0 for kind, offset in zip(STREAM_KINDS, row, strict=True)}

    def oldest_version_between(self, after: int, last: int, rollbacks: Rollbacks) -> int | None:
        """An abandoned version counts as 0, since it is older than any that plays now."""
        is_abandoned = _IS_OF_ABANDONED_GAME.format("AND part.offset = items.offset")
        oldest = f"min(CASE WHEN {is_abandoned} THEN 0 ELSE oldest_version END)"
        where = f"WHERE offset > ? AND offset <= ? AND {STREAM_KINDS['transitions']}"
        query = f"SELECT {oldest} FROM items {where}"
        ((version,),) = self.rows(query, json.dumps(rollbacks), after, last)
        return cast("int | None", version)

    def newest_version_of_games(
        self, last_rank: int, most: int, rollbacks: Rollbacks
    ) -> int | None:
        """Up to `most`, among the complete games that no abandoned version has played."""
        where = "WHERE game_rank IS NOT NULL AND game_rank <= ? AND newest_version <= ?"
        where += f" AND NOT {_IS_OF_ABANDONED_GAME.format('')}"
        clauses = f"INDEXED BY by_version {where} ORDER BY newest_version DESC"
        latest = self.first(clauses, last_rank, most, json.dumps(rollbacks))
        return latest.newest_version if latest else None

    def has_other_version_than(self, version: int) -> bool:
        return (
            self.first("WHERE game_number IS NOT NULL AND newest_version != ?", version) is not None
        )

    def rank_runs(self) -> list[range]:
        """Of the complete games that are still there. Those that were dropped lie between them."""
        kept = "FROM items WHERE game_rank IS NOT NULL"
        ((first, last),) = self.rows(
            f"SELECT (SELECT min(game_rank) {kept}), (SELECT max(game_rank) {kept})"
        )
        if first is None:
            return []
        gaps = [gap for gap in self.note("dropped_ranks", []) if first < gap[0] < last]
        edges = [first, *(edge for gap in gaps for edge in gap), last + 1]
        return list(map(range, edges[::2], edges[1::2]))

    def ranks(self) -> range:
        """Of the newest complete games, back to the last one that was dropped."""
        return (self.rank_runs() or [range(0)])[-1]

    def stretches_between(self, after: int, last: int) -> list[tuple[int, int, float | None]]:
        """The offset, the number of phases and the priority of each item that holds new phases."""
        source = "items LEFT JOIN priorities USING (offset)"
        where = f"WHERE offset > ? AND offset <= ? AND {_HAS_NEW_PHASES}"
        columns = "offset, end_phase - begin_phase, priority"
        return self.rows(f"SELECT {columns} FROM {source} {where} ORDER BY offset", after, last)

    def stretches_in_segment(self, is_full_game: bool, segment: int) -> list[int]:
        where = f"WHERE is_full_game = ? AND segment = ? AND {_HAS_NEW_PHASES}"
        return [
            it for (it,) in self.rows(f"SELECT offset FROM items {where}", is_full_game, segment)
        ]

    def unfinished_numbers(self) -> list[int]:
        return [row[0] for row in self._db.execute("SELECT * FROM unfinished ORDER BY 1")]

    def holds_unfinished_game(self, segment: int) -> bool:
        """Of a segment of partial games."""
        joined = "JOIN unfinished USING (game_number) WHERE is_full_game = 0 AND segment = ?"
        return self.first(joined, segment) is not None

    def ranks_of_versions(
        self, first: int, last: int, after_rank: int | None, rollbacks: Rollbacks
    ) -> list[int]:
        """It takes time for each game after that rank, or else for each game of those versions."""
        source = f"items INDEXED BY {'by_version' if after_rank is None else 'by_rank'}"
        where = "game_rank IS NOT NULL AND game_rank > ? AND newest_version BETWEEN ? AND ?"
        where += f" AND NOT {_IS_OF_ABANDONED_GAME.format('')}"
        values = after_rank or 0, first, last, json.dumps(rollbacks)
        rows = self.rows(f"SELECT game_rank FROM {source} WHERE {where}", *values)
        return sorted(rank for (rank,) in rows)

    def size_in_bytes(self) -> int:
        """Without its empty pages, which later items fill or `compact` gives back."""
        query = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        return int(self._db.execute(query).fetchone()[0])

    def note(self, key: str, default: Any = None) -> Any:
        row = self._db.execute("SELECT json FROM notes WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else default


@contextlib.contextmanager
def read_index(folder: Path) -> Iterator[IndexReader | None]:
    """A steady view, even of a run that is going on. None if there is no index to be read."""
    uri = f"{(folder / INDEX_FILE).absolute().as_uri()}?mode=ro"
    with contextlib.ExitStack() as stack:
        try:
            connection = stack.enter_context(contextlib.closing(sqlite3.connect(uri, uri=True)))
            if not format_of(connection):
                _read_later_tables_as_empty(connection)
            connection.execute("BEGIN")
            connection.execute("SELECT 1 FROM items LIMIT 1").fetchall()
            reader = IndexReader(connection)
        except sqlite3.Error:
            reader = None
        try:
            yield reader
        except sqlite3.Error as error:
            raise damaged_index(folder, error) from None


def _read_later_tables_as_empty(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA temp_store = MEMORY")
    for table, columns in format_1.LATER_TABLES.items():
        if not db.execute(f"PRAGMA table_info({table})").fetchall():
            db.execute(f"CREATE TEMP TABLE {table} ({columns})")


def damaged_index(folder: Path, error: sqlite3.Error) -> InputError:
    is_damage = not isinstance(error, sqlite3.OperationalError)
    advice = "; delete it, and the next run, serve or train on the folder rebuilds it"
    return InputError(f"cannot use {folder / INDEX_FILE}: {error}{advice if is_damage else ''}")
