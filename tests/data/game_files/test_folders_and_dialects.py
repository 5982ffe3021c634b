import gzip
import json

import diplomacy
import pytest
from diplomacy.utils.export import to_saved_game_format

from diplo_gen import GameDataset, InputError, proto_to_zlib, read_games
from diplo_gen.data.game_files.exporting import game_to_json
from tests.games import lists, play
from tests.in_process import in_process


@pytest.fixture
def tree(tmp_path):
    """Three games under odd names, a loop of links, and two files that are no games."""
    top, games = tmp_path / "kept", [play(game_number=number) for number in range(3)]
    (top / "a/b").mkdir(parents=True)
    (top / "one.txt").write_text(json.dumps(game_to_json(games[0])))
    (top / "a/two").write_bytes(proto_to_zlib(games[1]))
    (top / "a/b/three.bak").write_bytes(gzip.compress(json.dumps(game_to_json(games[2])).encode()))
    (top / "a/b/loop").symlink_to(top)
    (top / "a/stats.json").write_text('{"wins": 3}')
    (top / "README.md").write_text("# Games " + "x" * 10_000)
    return top, sorted(game.id for game in games)


def test_every_reader_finds_the_games_of_a_whole_tree(tree, tmp_path):
    top, ids = tree
    status, summary, problems = in_process("import", top, "--out", tmp_path / "run")
    assert status == 0
    assert "imported 3 games" in summary
    assert "3 skipped" in summary
    assert [name in problems for name in ("stats.json", "README.md", "loop")] == [True] * 3
    assert max(map(len, problems.splitlines())) < 400
    for games in (read_games(top), GameDataset(top), read_games(tmp_path / "run")):
        assert sorted(game.id for game in games) == ids
    assert in_process("starts", "--start-strategy=uniform", "--expert-dataset", top)[0] == 0


def read_one(tmp_path, value):
    (tmp_path / "game").write_text(value if isinstance(value, str) else json.dumps(value))
    (game,) = read_games(tmp_path / "game")
    return game


def test_milas_to_dict_is_a_game(tmp_path):
    theirs = diplomacy.Game()
    theirs.set_orders("FRANCE", ["A PAR - BUR"])
    theirs.process()
    game = read_one(tmp_path, theirs.to_dict())
    assert [phase.name for phase in game.phases] == ["S1901M", "F1901M"]
    assert "A BUR" in game.phases[1].state.units["FRANCE"].value


def test_a_present_phase_that_is_also_in_the_history_was_not_played(tmp_path):
    theirs = diplomacy.Game()
    theirs.process()
    as_dict, saved = theirs.to_dict(), to_saved_game_format(theirs)
    as_dict["state_history"]["F1901M"] = theirs.get_state()
    saved["phases"] += saved["phases"][-1:]
    for value in (as_dict, saved):
        assert [phase.name for phase in read_one(tmp_path, value).phases] == ["S1901M", "F1901M"]


def test_phases_go_forward_once_those_that_are_listed_twice_are_left_out(tmp_path):
    theirs = diplomacy.Game()
    theirs.process()
    unplayed = to_saved_game_format(theirs)["phases"][-1]
    theirs.set_orders("FRANCE", ["A PAR - BUR"])
    theirs.process()
    saved = to_saved_game_format(theirs)
    spring, fall, end = saved["phases"]
    for phases in ([spring, unplayed, fall, end], [spring, fall, fall, end]):
        assert read_one(tmp_path, saved | {"phases": phases}) == read_one(tmp_path, saved)
    other_fall = fall | {"orders": {"FRANCE": ["A PAR - PIC"]}}
    for phases in ([end, fall, spring], [spring, other_fall, fall, end], [spring, fall] * 2):
        with pytest.raises(InputError, match=r"phase .1901M: it is listed after .190.M"):
            read_one(tmp_path, saved | {"phases": phases})


def test_a_game_under_a_rule_that_changes_play_is_named(tmp_path):
    with pytest.raises(InputError, match="BUILD_ANY"):
        read_one(tmp_path, diplomacy.Game(rules=["BUILD_ANY"]).to_dict())


def test_another_rule_is_named_wherever_the_file_states_it(tmp_path):
    saved = to_saved_game_format(diplomacy.Game(rules=["BUILD_ANY"]))
    with pytest.raises(InputError, match="BUILD_ANY"):
        read_one(tmp_path, saved | {"rules": None})
    with pytest.raises(InputError, match="a win with 12 centres"):
        read_one(tmp_path, diplomacy.Game().to_dict() | {"win": 12})


def test_the_unchecked_orders_of_a_present_phase_are_read(tmp_path):
    theirs = diplomacy.Game(rules=["NO_CHECK"])
    theirs.set_orders("FRANCE", ["A PAR - BUR"])
    assert lists(read_one(tmp_path, theirs.to_dict()).phases[0].orders)["FRANCE"] == ["A PAR - BUR"]


def test_a_phase_may_have_its_long_name(tmp_path):
    value = game_to_json(play("hold"))
    value["phases"][0]["name"] = "Spring 1901 Movement"
    assert read_one(tmp_path, value).phases[0].name == "S1901M"


def test_ciceros_name_for_the_duel_is_understood(tmp_path):
    duel = play(hparams={"map": "standard_france_austria"})
    assert read_one(tmp_path, game_to_json(duel) | {"map": "fva"}).map == duel.map


def test_an_order_that_names_no_real_place_costs_only_itself(tmp_path):
    value = game_to_json(play("hold"))
    value["phases"][0]["orders"]["ITALY"] = ["A VEN - ATLANTIS", "A ROM H"]
    assert lists(read_one(tmp_path, value).phases[0].orders)["ITALY"] == ["A ROM H"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('{"gameID": 1, "variantID": 1, "phases": [{"units": []}]}', "webDiplomacy"),
        ('// ours\n{"phases": []}', "not valid JSON .* at '// ours'"),
        ("4,NME ( b o t )\n4,,HLO ( ITA )\n", "not a saved game"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "LFS"),
    ],
)
def test_a_file_that_is_known_and_not_taken_is_named(tmp_path, text, name):
    with pytest.raises(InputError, match=name):
        read_one(tmp_path, text)
