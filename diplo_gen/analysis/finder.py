"""Finds the games of a run folder that match a filter, a page at a time."""

import contextlib
import json
import time
from typing import NamedTuple

from diplo_gen.analysis.library import (
    CENTERS,
    COMPLETE,
    ENDING,
    ENOUGH_TO_WIN,
    Library,
    Summary,
    select_summaries,
)
from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import POWERS, power_named
from diplo_gen.store.index import IndexReader

PAGE_SIZE = 50
NOBODY = "nobody"
_MOST_CHOICES = 500
_SECONDS_TO_READ_PLAYERS = 1.0


class Filter(NamedTuple):
    """What is empty lets every game through."""

    ending: str = ""
    winner: str = ""  # a power that soloed, or NOBODY
    leader: str = ""  # a power that ended with more centres than any other
    player: str = ""
    version: str = ""  # N or N-M: the learner played some phase of the game with such a version
    id: str = ""  # any part of it


class Page(NamedTuple):
    games: list[tuple[Summary, list[str]]]  # the newest first, each with its players
    nb_matching: int
    endings: list[str]  # that can be chosen
    players: list[str]
    nb_unread: int  # games whose players are not known yet


class Finder:
    """For one thread at a time."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._choices: tuple[object, list[str], list[str], int] = None, [], [], 0
        # An index from before there were lineups names no players, so the games are asked. All
        # the run's own games of that time have the same ones.
        self._own_players: list[str] | None = None
        self._outside_players: dict[int, list[str]] = {}  # by offset

    def page(self, wanted: Filter, number: int = 1) -> Page:
        with self._library.index() as index:
            has_table = index.rows("SELECT 1 FROM sqlite_master WHERE name = 'lineups'")
            lineups = "lineups" if has_table else "(SELECT 0 AS offset, '[]' AS players)"
            endings, players, nb_unread = self._find_choices(index, lineups)
            where, values = self._conditions(wanted, lineups)
            ((nb_matching,),) = index.rows(f"SELECT count(*) FROM items {where}", *values)
            clauses = f"{where} ORDER BY game_rank DESC LIMIT {PAGE_SIZE} OFFSET ?"
            found = select_summaries(index, clauses, *values, PAGE_SIZE * (number - 1))
            games = [(game, self._players_of(game, index, lineups)) for game in found]
        return Page(games, nb_matching, endings, players, nb_unread)

    def _conditions(self, wanted: Filter, lineups: str) -> tuple[str, list[object]]:
        conditions: list[tuple[str, tuple[object, ...]]] = [(COMPLETE, ())]
        if wanted.ending:
            conditions.append((f"{ENDING} = ?", (wanted.ending,)))
        if wanted.winner == NOBODY:
            conditions.append((f"{ENDING} != 'solo'", ()))
        elif wanted.winner:
            own = CENTERS[POWERS.index(power_named(wanted.winner))]
            conditions.append((f"{own} >= {ENOUGH_TO_WIN}", ()))
        if wanted.leader:
            own = CENTERS[POWERS.index(power_named(wanted.leader))]
            conditions += [(f"{own} > {other}", ()) for other in CENTERS if other != own]
        if wanted.version:
            conditions.append(
                ("newest_version >= ? AND oldest_version <= ?", _range(wanted.version))
            )
        if wanted.id:
            conditions.append(("instr(game_id, ?)", (wanted.id,)))
        if name := wanted.player:
            outside = [offset for offset, own in self._outside_players.items() if name in own]
            # instr passes over most rows before any JSON is parsed.
            seated = f"""coalesce(
                (SELECT instr(players, ?) AND ? IN (SELECT value FROM json_each(players))
                    FROM {lineups} AS seats WHERE seats.offset = items.offset),
                (? AND game_number IS NOT NULL) OR offset IN (SELECT value FROM json_each(?)))"""
            is_own = name in (self._own_players or ())
            conditions.append((seated, (json.dumps(name), name, is_own, json.dumps(outside))))
        where = " AND ".join(condition for condition, _ in conditions)
        return f"WHERE {where}", [value for _, values in conditions for value in values]

    def _find_choices(self, index: IndexReader, lineups: str) -> tuple[list[str], list[str], int]:
        newest = index.first(f"WHERE {COMPLETE} ORDER BY game_rank DESC")
        known_at, endings, players, nb_unread = self._choices
        if newest != known_at or nb_unread:
            nb_unread = self._read_players(index, lineups)
            rows = index.rows(f"SELECT DISTINCT {ENDING} FROM items WHERE {COMPLETE}")
            endings = sorted(ending for (ending,) in rows)[:_MOST_CHOICES]
            seatings = index.rows(f"SELECT DISTINCT players FROM {lineups}")
            names = set(self._own_players or ()).union(
                *(json.loads(text) for (text,) in seatings), *self._outside_players.values()
            )
            players = sorted(names - {""})[:_MOST_CHOICES]
            self._choices = newest, endings, players, nb_unread
        return endings, players, nb_unread

    def _read_players(self, index: IndexReader, lineups: str) -> int:
        """Of the games that have no lineup, for a second at most. Returns how many are left."""
        where = f"WHERE {COMPLETE} AND offset NOT IN (SELECT offset FROM {lineups}) AND game_number"
        if self._own_players is None:
            own = select_summaries(index, f"{where} IS NOT NULL LIMIT 1")
            self._own_players = self._read(own[0]) if own else []
        outside = select_summaries(index, f"{where} IS NULL")
        unread = [game for game in outside if game.offset not in self._outside_players]
        deadline = time.monotonic() + _SECONDS_TO_READ_PLAYERS
        while unread and time.monotonic() < deadline:
            game = unread.pop()
            self._outside_players[game.offset] = self._read(game)
        return len(unread)

    def _read(self, game: Summary) -> list[str]:
        with contextlib.suppress(InputError):  # Opening the game says what is wrong with it.
            return sorted(set(self._library.load(game).players))
        return []

    def _players_of(self, game: Summary, index: IndexReader, lineups: str) -> list[str]:
        if rows := index.rows(f"SELECT players FROM {lineups} WHERE offset = ?", game.offset):
            return sorted(set(json.loads(rows[0][0])) - {""})
        if game.number is None:
            return self._outside_players.get(game.offset, [])
        return self._own_players or []


def _range(text: str) -> tuple[int, int]:
    ends = [end.strip() for end in text.split("-")]
    if len(ends) > 2 or not all(end.isdecimal() and len(end) < 19 for end in ends):
        raise InputError(f"a version is a number, or a range such as 10-20, not {text!r:.40}")
    return int(ends[0]), int(ends[-1])
