"""What a run folder says of how its games were made."""

import json
import os
import shutil

import pytest

from diplo_gen import __version__, read_games
from tests.commands import diplo_gen
from tests.onnx_models import write_player
from tests.server.servers import Server, flags_for

SMALL = {"max_nb_years": 1, "nb_transitions_per_update": 50}


def commands(folder):
    return json.loads((folder / "run.json").read_text())["commands"]


def write_model(folder, scale):
    shutil.rmtree(folder, ignore_errors=True)
    write_player(folder, scale)


@pytest.mark.slow
def test_each_command_that_writes_is_recorded_and_no_secret_is(tmp_path):
    folder, secret = tmp_path / "run", "a-secret-of-some-length"
    first = ["run", "--out", str(folder), "--players", "hold", "--num-games", "2", "--workers", "1"]
    diplo_gen(*first, "--max-nb-years=1")
    assert diplo_gen(*first, "--num-games=3", "--gamma=0.5").returncode == 2
    popen = {"env": os.environ | {"DIPLO_GEN_TOKEN": secret}}
    with Server(folder, popen, players=None, seed=None, max_nb_years=None):
        pass
    played, served = commands(folder)
    assert played["command"] == ["diplo-gen", *first, "--max-nb-years=1"]
    assert (played["offset"], served["offset"], served["command"][1]) == (1, 3, "serve")
    assert played["version"] == served["version"] == __version__
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert not any(secret.encode() in path.read_bytes() for path in files)


@pytest.mark.slow
def test_a_version_that_has_played_cannot_come_back_with_other_weights(tmp_path):
    def run(num_games):
        flags = ["--players", f"model:{base}", "--max-nb-years=1", "--workers=1", "--seed=1"]
        return diplo_gen("run", "--out", folder, "--num-games", num_games, *flags)

    base, folder = tmp_path / "models", tmp_path / "run"
    write_model(base / "1", 1.0)
    assert run(1).returncode == 0
    write_model(base / "1", -1.0)
    served = diplo_gen(*flags_for(folder, players=None, **SMALL))
    for refused in (run(2), served):
        assert (refused.returncode, f"version 1 of model:{base}" in refused.stderr) == (2, True)
    assert len(list(read_games(folder))) == 1

    (base / "1").rename(base / "2")
    assert run(2).returncode == 0
    first, second = (command["models"][f"model:{base}"] for command in commands(folder))
    assert (first["version"], second["version"]) == (1, 2)
    assert first["digest"] != second["digest"]

    write_model(base / "2", 2.0)  # A learner that has had several versions may roll back.
    assert run(3).returncode == 2
    with Server(folder, players=None, **SMALL):
        assert commands(folder)[-1]["models"][f"model:{base}"]["digest"] != second["digest"]


@pytest.mark.slow
@pytest.mark.parametrize("players", ["dumbbot", "model-1", "model:elsewhere,random"])
def test_a_server_that_no_seat_would_ask_is_refused(players, tmp_path):
    result = diplo_gen(
        "run", "--out", tmp_path / "run", "--players", players, "--serving=localhost:1"
    )
    assert (result.returncode, "no seat would ask" in result.stderr) == (2, True)
    assert not (tmp_path / "run").exists()
