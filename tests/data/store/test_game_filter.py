import contextlib
import json
import random
import sqlite3

import pytest

from diplo_gen import InputError
from diplo_gen.data.store.run_reader import GameFilter, GameFinder, RunReader
from tests.games import POWERS
from tests.watch.web.folders import HOSTILE, battle, copy_of, store

NB_GAMES = 100_000
NAMES = ["model", 'my"model', "dumbbot", HOSTILE]


def change_index(folder, script, rows):
    with contextlib.closing(sqlite3.connect(folder / "index.sqlite")) as db, db:
        db.executemany(script, rows)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """An index with no files behind it, so the list cannot have come from parsing games."""
    folder, draw = store(tmp_path_factory.mktemp("many"), []), random.Random(1)
    tables = [bytes(draw.choices(range(9), k=7)) for _ in range(200)]
    tables += [bytes(18 if slot == winner else 2 for slot in range(7)) for winner in range(7)]
    games = [
        (n, f"game-{n}", n // 1000, draw.choice(tables), draw.choices(NAMES, k=2))
        for n in range(1, NB_GAMES + 1)
    ]
    change_index(
        folder,
        "INSERT INTO items VALUES (?1, 1, 0, 0, 0, 0, ?2, ?1, 0, 9, 0, 0, ?3, ?3 + 2, ?1, "
        "'standard', CASE WHEN ?1 % 2 THEN 'auto_draw' ELSE 'phase_limit' END, ?4)",
        [game[:4] for game in games],
    )
    lineups = [(game[0], json.dumps(game[4])) for game in games]
    change_index(folder, "INSERT INTO lineups VALUES (?, ?)", lineups)
    return GameFinder(RunReader(folder)), games


@pytest.mark.parametrize(
    ("wanted", "fits"),
    [
        (GameFilter(), lambda *_: True),
        (GameFilter(ending="draw"), lambda n, _, v, centers, p: n % 2 and max(centers) < 18),
        (GameFilter(winner="italy"), lambda n, _, v, centers, p: centers[4] == 18),
        (GameFilter(winner="nobody"), lambda n, _, v, centers, p: max(centers) < 18),
        (GameFilter(leader="AUSTRIA"), lambda n, _, v, centers, p: centers[0] > max(centers[1:])),
        (GameFilter(player="model"), lambda n, _, v, c, players: "model" in players),
        (GameFilter(version="7"), lambda n, _, oldest, c, p: 5 <= oldest <= 7),
        (GameFilter(id="-777"), lambda n, name, v, c, p: "-777" in name),
        (
            GameFilter(ending="solo", player=HOSTILE, version="10 - 20"),
            lambda n, _, v, centers, players: 18 in centers and HOSTILE in players and 8 <= v <= 20,
        ),
    ],
)
def test_a_filter_finds_just_its_games_among_100_000(many, wanted, fits):
    finder, games = many
    expected = [game for game in reversed(games) if fits(*game)]
    page = finder.page(wanted, 2)
    assert page.nb_matching == len(expected) > 100
    found = [(game.id, sorted(set(game.players))) for game in page.games]
    assert found == [(game[1], sorted(set(game[4]))) for game in expected[50:100]]
    assert (page.endings, page.players) == (["draw", "solo", "year limit"], sorted(NAMES))


@pytest.mark.parametrize("wanted", [GameFilter(winner="PRUSSIA"), GameFilter(version="9" * 30)])
def test_a_filter_that_makes_no_sense_is_refused(many, wanted):
    with pytest.raises(InputError):
        many[0].page(wanted)


def test_a_games_players_are_indexed_as_it_is_stored(tmp_path):
    game = copy_of(battle(), assigned_powers=POWERS, players=["ann"] + ["bob"] * 6)
    store(tmp_path, [copy_of(game, id="sent"), battle()])
    page = GameFinder(RunReader(tmp_path)).page(GameFilter(player="ann"))
    assert [(game.id, sorted(set(game.players))) for game in page.games] == [
        ("sent", ["ann", "bob"])
    ]


def test_an_index_without_the_table_of_players_still_lists_its_games(tmp_path):
    store(tmp_path, [battle()])
    with contextlib.closing(sqlite3.connect(tmp_path / "index.sqlite")) as db:
        db.executescript("DROP TRIGGER drop_lineup; PRAGMA user_version = 0; DROP TABLE lineups")
    page = GameFinder(RunReader(tmp_path)).page(GameFilter())
    assert (page.nb_matching, page.players) == (1, [])
