"""`arena` and `tournament` score the version that they name, on the map of its run."""

import json

import pytest

from diplo_gen import RunError, read_games
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.learning.arena.arena import play_match
from diplo_gen.learning.arena.tournament import play_tournament
from tests.in_process import in_process
from tests.light_serving import light_serving
from tests.onnx_models import write_player

pytestmark = pytest.mark.slow

SHORT = {"max_nb_years": 1, "workers": 1, "games_per_worker": 1, "seed": 1}
FLAGS = "--max-nb-years=1", "--workers=1", "--num-games=4", "--json"


@pytest.mark.parametrize("command", ["arena", "tournament"])
def test_a_newest_version_that_does_not_load_is_refused(tmp_path, command):
    write_player(tmp_path / "1")
    (write_player(tmp_path / "2") / "model.onnx").write_bytes(b"torn")
    status, _, errors = in_process(command, f"model:{tmp_path}", "hold", *FLAGS)
    assert (status, str(tmp_path / "2") in errors) == (2, True)


def test_the_result_and_the_stored_games_name_the_version_and_not_its_folder(tmp_path):
    write_player(tmp_path / "m/1")
    newest = f"model:{write_player(tmp_path / 'm/2')}"
    match = play_match(f"model:{tmp_path / 'm'}", "hold", 2, SHORT, tmp_path / "out")
    assert match.players == [newest, "hold"]
    assert {game.players[0] for game in read_games(tmp_path / "out")} == {newest}


def test_an_outside_servers_version_is_named_and_must_not_change():
    with light_serving() as model:
        model.version, hparams = 3, SHORT | {"serving": model.address}
        assert play_match("hold", "model", 2, hparams).players == ["hold", "model@3"]

        def publish():
            model.version = 4

        with pytest.raises(RunError, match="from version 3 to version 4"):
            play_tournament(["hold", "model"], 20, hparams, on_game=publish)


def test_the_map_is_that_of_the_run_unless_one_is_given(tmp_path):
    for run, name in (("duel", "standard_france_austria"), ("seven", "standard")):
        with RunFolder(tmp_path / run) as folder:
            folder.update_manifest(hparams={"map": name})
        write_player(tmp_path / run / "models/1")
    duel, seven = tmp_path / "duel", tmp_path / "seven"
    rated = json.loads(in_process("tournament", duel, "hold", *FLAGS)[1])
    assert list(rated["power_offsets"]) == ["AUSTRIA", "FRANCE"]
    words = "arena", f"model:{duel}/models", f"model:{seven}/models/1", *FLAGS
    assert "give --map" in in_process(*words)[2]
    assert json.loads(in_process(*words, "--map=standard")[1])["map"] == "standard"
