from collections import Counter

import numpy as np
import pytest

from diplo_gen import as_hparams, proto_to_zlib, read_games
from diplo_gen.data.store.item import item_of
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.play.starts.mixture import Starts
from diplo_gen.play.starts.own_games import OwnFolder
from tests.commands import diplo_gen
from tests.games import POWERS, play
from tests.server.servers import Server


def store_game(folder, name, errors=()):
    """Its values are right, but for these (phase, power, error)."""
    game = play()
    game.id = name
    for power in POWERS:
        for phase, value in zip(game.phases, game.returns[power].value, strict=False):
            phase.state_value[power] = value
    for phase_ix, power, error in errors:
        game.phases[phase_ix].state_value[power] += error
    folder.append(item_of(game, proto_to_zlib(game), None))


def starts_of(folder, **entry):
    hparams = as_hparams({"start_strategy": [{"kind": "own_games", **entry}]})
    return Starts(hparams, OwnFolder(folder.path, folder.index))


@pytest.mark.parametrize("priority", ["uniform", "value_error"])
def test_starts_come_from_the_last_games_and_from_the_opening_until_there_are_any(
    tmp_path, priority
):
    with RunFolder(tmp_path) as folder:
        starts = starts_of(folder, last_games=2, priority=priority, phase_types="M")
        assert starts.request(1, 0, 0).state is None
        for names in ("a", "ab", "bc", "cd"):
            store_game(folder, names[-1])
            sources = [starts.request(1, number, 0).start_source for number in range(50)]
            assert {(it[0], it[-1]) for it in sources} == {(name, "M") for name in names}


@pytest.mark.slow
def test_positions_and_seats_are_drawn_in_proportion_to_the_error(tmp_path):
    with RunFolder(tmp_path) as folder:
        store_game(folder, "a", [(0, "ITALY", 1), (1, "FRANCE", -3)])
        store_game(folder, "b")
        store_game(folder, "c", [(0, "TURKEY", 4)])
        starts = starts_of(folder, priority="value_error")
        requests = (starts.request(1, number, 0) for number in range(2000))
        counts = Counter((it.start_source, it.powers[0]) for it in requests)
    wanted = [("a@S1901M", "ITALY"), ("a@F1901M", "FRANCE"), ("c@S1901M", "TURKEY")]
    assert [counts[key] for key in wanted] == pytest.approx([250, 750, 1000], abs=70)


@pytest.mark.slow
def test_run_starts_from_its_own_games_also_when_it_goes_on(tmp_path):
    flags = "--out", tmp_path, "--players=random", "--workers=1", "--max-nb-years=4"
    for count in (8, 16):
        result = diplo_gen("run", *flags, "--start-strategy=own_games", f"--num-games={count}")
        assert result.returncode == 0, result.stderr
    games = sorted(read_games(tmp_path), key=lambda game: game.game_number)
    assert not games[0].start_source
    assert {it.start_source.partition("@")[0] for it in games[8:]} <= {it.id for it in games}


@pytest.mark.slow
def test_a_server_goes_on_with_them_as_the_disk_budget_drops_them(tmp_path):
    strategy = "[beginning, {kind: own_games, priority: value_error}]"
    with (
        Server(tmp_path, start_strategy=strategy, max_disk_gb=0.002) as server,
        server.stream() as stream,
    ):
        while server.status()["oldest_offset"] < 200:
            items = stream.read_quota()
            stream.commit()
            stream.new_version()
    own = [item.game for item in items if item.game.start_strategy == "own_games"]
    assert np.mean([bool(game.start_source) for game in own]) == 1
