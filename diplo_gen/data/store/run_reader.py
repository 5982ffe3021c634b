"""Finds and loads the complete games of a run folder, through its index. Nothing here writes."""

import contextlib
import functools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import POWERS, power_named
from diplo_gen.data.store.index import IndexReader, read_index
from diplo_gen.data.store.layout import INDEX_FILE, Manifest, read_manifest, records_folder
from diplo_gen.data.store.segments import read_record, segment_path
from diplo_gen.engine.maps import centers_to_win, load_map
from diplo_gen.protos.framing import damaged_record
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.protos.light_games import parse_lightly

# SQL expressions on a row of `items`. One-byte blobs compare as numbers do.
CENTERS = [f"substr(centers, {slot + 1}, 1)" for slot in range(7)]
COMPLETE = "game_rank IS NOT NULL"
_WITH_STARTS = "items LEFT JOIN starts USING (offset)"


def has_won_sql(centers: str) -> str:
    return f"{centers} >= x'{centers_to_win():02x}'"


def ending_sql() -> str:
    return f"""CASE WHEN {has_won_sql(f"max({', '.join(CENTERS)})")} THEN 'solo'
        WHEN done_reason IN ('game_engine', 'auto_draw') THEN 'draw'
        WHEN done_reason = 'phase_limit' THEN 'year limit'
        WHEN done_reason = '' THEN 'unfinished'
        ELSE substr(done_reason, 1, 60) END"""


class Summary(NamedTuple):
    """What the index knows of a complete game."""

    rank: int  # from 1, in the order stored
    offset: int
    id: str
    number: int | None  # None for a game that this run did not play
    map: str
    ending: str
    nb_phases: int
    centers: bytes
    oldest_version: int | None
    newest_version: int | None
    segment: int
    start_byte: int
    start: str | None  # the name of its start strategy's entry
    first_score: float | None  # of its first seat; None if it had no seats
    lineup: str | None

    @property
    def players(self) -> tuple[str, ...]:
        """Of each of the seven powers, or none. "" is unknown."""
        return _parse_lineup(self.lineup) if self.lineup else ()


@functools.lru_cache(4096)
def _parse_lineup(text: str) -> tuple[str, ...]:
    return tuple(json.loads(text))


def select_summaries(index: IndexReader, clauses: str, *values: object) -> list[Summary]:
    columns = f"""game_rank, offset, game_id, game_number, map, {ending_sql()}, end_phase, centers,
        oldest_version, newest_version, segment, position, name, score, players"""
    query = f"SELECT {columns} FROM {_WITH_STARTS} LEFT JOIN lineups USING (offset) {clauses}"
    return list(map(Summary._make, index.rows(query, *values)))


class RunReader:
    """It holds nothing open, so it can be used from any thread, and while the run goes on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest()
        with self.index():
            pass

    def manifest(self) -> Manifest:
        if not self.folder.exists():
            raise InputError(f"there is no folder {self.folder}")
        if not self.folder.is_dir() or not (manifest := read_manifest(self.folder)):
            raise InputError(
                f"{self.folder} is not a run folder; diplo-gen import makes one from game files"
            )
        return manifest

    @contextlib.contextmanager
    def index(self) -> Iterator[IndexReader]:
        path = self.folder / INDEX_FILE
        with read_index(self.folder) as index:
            if index is None:
                raise InputError(
                    f"cannot read {path}; diplo-gen import copies the games to a new folder"
                )
            yield index

    def latest(self, count: int = -1, after_rank: int = 0) -> list[Summary]:
        """The oldest of them first. By default, all."""
        with self.index() as index:
            clauses = "WHERE game_rank > ? ORDER BY game_rank DESC LIMIT ?"
            return select_summaries(index, clauses, after_rank, count)[::-1]

    def find(self, game_id: str) -> Summary | None:
        with self.index() as index:
            found = select_summaries(index, "WHERE game_id = ? AND +is_full_game", game_id)
        return found[0] if found else None

    def load(self, summary: Summary) -> SavedGame:
        """As `parse_lightly` gives it. InputError if it is damaged, or has just been dropped."""
        path = segment_path(records_folder(self.folder, True), summary.segment)
        payload = read_record(path, summary.start_byte)
        try:
            return parse_lightly(payload)
        except InputError as error:
            raise damaged_record(str(path), summary.start_byte, error) from None


NameKind = Literal["ending", "map", "player", "start"]
PAGE_SIZE = 50
NOBODY = "nobody"
_MOST_CHOICES = 500


class GameFilter(NamedTuple):
    """What is empty lets every game through."""

    ending: str = ""
    winner: str = ""  # a power that soloed, or NOBODY
    leader: str = ""  # a power that ended with more centres than any other
    player: str = ""
    version: str = ""  # N or N-M: the learner played some phase of the game with such a version
    id: str = ""  # any part of it
    start: str = ""  # the name of an entry of start_strategy


class GamePage(NamedTuple):
    games: list[Summary]  # the newest first
    nb_matching: int
    mean_phases: float | None  # of those that match
    mean_first_score: float | None
    endings: list[str]  # that can be chosen
    players: list[str]
    starts: list[str]
    powers: list[str]  # of the folder's maps


class GameFinder:
    """For one thread at a time."""

    def __init__(self, reader: RunReader) -> None:
        self._reader = reader
        self._choices: tuple[object, list[list[str]]] = None, [[], [], [], []]

    def page(self, wanted: GameFilter, number: int = 1) -> GamePage:
        where, values = filter_as_sql(wanted)
        with self._reader.index() as index:
            totals = f"SELECT count(*), avg(end_phase), avg(score) FROM {_WITH_STARTS} {where}"
            ((nb_matching, phases, score),) = index.rows(totals, *values)
            clauses = f"{where} ORDER BY game_rank DESC LIMIT {PAGE_SIZE} OFFSET ?"
            found = select_summaries(index, clauses, *values, PAGE_SIZE * (number - 1))
            return GamePage(found, nb_matching, phases, score, *self._find_choices(index))

    def _find_choices(self, index: IndexReader) -> list[list[str]]:
        newest = index.first(f"WHERE {COMPLETE} ORDER BY game_rank DESC")
        if newest != self._choices[0]:
            choices = (
                recorded_names(index, "ending"),
                recorded_names(index, "player"),
                recorded_names(index, "start"),
                {power for name in recorded_names(index, "map") for power in load_map(name).powers},
            )
            self._choices = newest, [sorted(own)[:_MOST_CHOICES] for own in choices]
        return self._choices[1]


def recorded_names(index: IndexReader, what: NameKind) -> set[str]:
    """Those that some complete game has."""
    query = {
        "ending": f"SELECT DISTINCT {ending_sql()} FROM items WHERE {COMPLETE}",
        "map": f"SELECT DISTINCT map FROM items WHERE {COMPLETE}",
        "player": "SELECT value FROM (SELECT DISTINCT players FROM lineups), json_each(players)",
        "start": "SELECT DISTINCT name FROM starts",
    }[what]
    return {name for (name,) in index.rows(query) if name}


def has_any_game(index: IndexReader, wanted: GameFilter) -> bool:
    where, values = filter_as_sql(wanted)
    return index.first(where, *values) is not None


def games_in_segment(
    index: IndexReader, segment: int, filters: Iterable[GameFilter]
) -> list[tuple[str, int, int, int, str, bytes]]:
    """The id, first byte, end, phases, map and centres of each that passes any of the filters."""
    clauses = [filter_as_sql(wanted) for wanted in filters]
    passes = " OR ".join(f"({where.removeprefix('WHERE ')})" for where, _ in clauses)
    columns = "game_id, position, end_position, end_phase, map, centers"
    query = f"SELECT {columns} FROM items WHERE ({passes}) AND is_full_game = 1 AND segment = ?"
    return index.rows(query, *(value for _, own in clauses for value in own), segment)


def filter_as_sql(wanted: GameFilter) -> tuple[str, list[object]]:
    conditions: list[tuple[str, tuple[object, ...]]] = [(COMPLETE, ())]
    if wanted.ending:
        conditions.append((f"{ending_sql()} = ?", (wanted.ending,)))
    if wanted.winner == NOBODY:
        conditions.append((f"{ending_sql()} != 'solo'", ()))
    elif wanted.winner:
        own = CENTERS[POWERS.index(power_named(wanted.winner))]
        conditions.append((has_won_sql(own), ()))
    if wanted.leader:
        own = CENTERS[POWERS.index(power_named(wanted.leader))]
        conditions += [(f"{own} > {other}", ()) for other in CENTERS if other != own]
    if wanted.version:
        conditions.append(("newest_version >= ? AND oldest_version <= ?", _range(wanted.version)))
    if wanted.id:
        conditions.append(("instr(game_id, ?)", (wanted.id,)))
    if wanted.start:
        started = "(SELECT name = ? FROM starts AS own WHERE own.offset = items.offset)"
        conditions.append((started, (wanted.start,)))
    if wanted.player:
        # instr passes over most rows before any JSON is parsed.
        seated = """(SELECT instr(players, ?) AND ? IN (SELECT value FROM json_each(players))
            FROM lineups AS own WHERE own.offset = items.offset)"""
        conditions.append((seated, (json.dumps(wanted.player), wanted.player)))
    where = " AND ".join(condition for condition, _ in conditions)
    return f"WHERE {where}", [value for _, values in conditions for value in values]


def _range(text: str) -> tuple[int, int]:
    ends = [end.strip() for end in text.split("-")]
    if len(ends) > 2 or not all(end.isdecimal() and len(end) < 19 for end in ends):
        raise InputError(f"a version is a number, or a range such as 10-20, not {text!r:.40}")
    return int(ends[0]), int(ends[-1])
