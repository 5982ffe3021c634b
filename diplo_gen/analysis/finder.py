"""Finds the games of a run folder that match a filter, a page at a time."""

import json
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


class Finder:
    """For one thread at a time."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._choices: tuple[object, list[str], list[str]] = None, [], []

    def page(self, wanted: Filter, number: int = 1) -> Page:
        where, values = _conditions(wanted)
        with self._library.index() as index:
            ((nb_matching,),) = index.rows(f"SELECT count(*) FROM items {where}", *values)
            clauses = f"{where} ORDER BY game_rank DESC LIMIT {PAGE_SIZE} OFFSET ?"
            found = select_summaries(index, clauses, *values, PAGE_SIZE * (number - 1))
            games = [(game, _players_of(game, index)) for game in found]
            return Page(games, nb_matching, *self._find_choices(index))

    def _find_choices(self, index: IndexReader) -> tuple[list[str], list[str]]:
        newest = index.first(f"WHERE {COMPLETE} ORDER BY game_rank DESC")
        if newest != self._choices[0]:
            endings = index.rows(f"SELECT DISTINCT {ENDING} FROM items WHERE {COMPLETE}")
            seatings = index.rows("SELECT DISTINCT players FROM lineups")
            players = {name for (text,) in seatings for name in json.loads(text) if name}
            self._choices = (
                newest,
                sorted(ending for (ending,) in endings)[:_MOST_CHOICES],
                sorted(players)[:_MOST_CHOICES],
            )
        return self._choices[1:]


def _conditions(wanted: Filter) -> tuple[str, list[object]]:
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
        conditions.append(("newest_version >= ? AND oldest_version <= ?", _range(wanted.version)))
    if wanted.id:
        conditions.append(("instr(game_id, ?)", (wanted.id,)))
    if wanted.player:
        # instr passes over most rows before any JSON is parsed.
        seated = """(SELECT instr(players, ?) AND ? IN (SELECT value FROM json_each(players))
            FROM lineups WHERE lineups.offset = items.offset)"""
        conditions.append((seated, (json.dumps(wanted.player), wanted.player)))
    where = " AND ".join(condition for condition, _ in conditions)
    return f"WHERE {where}", [value for _, values in conditions for value in values]


def _players_of(game: Summary, index: IndexReader) -> list[str]:
    rows = index.rows("SELECT players FROM lineups WHERE offset = ?", game.offset)
    return sorted(set(json.loads(rows[0][0])) - {""}) if rows else []


def _range(text: str) -> tuple[int, int]:
    ends = [end.strip() for end in text.split("-")]
    if len(ends) > 2 or not all(end.isdecimal() and len(end) < 19 for end in ends):
        raise InputError(f"a version is a number, or a range such as 10-20, not {text!r:.40}")
    return int(ends[0]), int(ends[-1])
