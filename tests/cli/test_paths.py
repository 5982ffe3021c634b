"""A path is taken as it is, with whatever characters a sweep tool or a person has put in it."""

from pathlib import Path

import pytest

from diplo_gen import as_hparams, read_games
from tests.in_process import in_process

NAME = "lr=[0.1], at=12:30,b (x) #?%20*é"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It is relative, and a link."""
    monkeypatch.chdir(tmp_path)
    Path("elsewhere").mkdir()
    Path(NAME).symlink_to("elsewhere")
    return Path(NAME)


def test_a_models_folder_may_have_commas_and_colons(folder):
    (folder / NAME).mkdir()
    player = f"model:{folder / NAME}"
    assert as_hparams({"players": f"{player},mine:Bot"}).players == (player, "mine:Bot")
    assert as_hparams({"league": f"{player}=2,past"}).league_weights == {player: 2, "past": 1}


@pytest.mark.slow
def test_games_go_through_the_commands_under_such_names(folder):
    settings, run, files, again = (folder / f"{kind} {NAME}" for kind in "abcd")
    settings.write_text("players: easy\nmax_nb_years: 2\nworkers: 1")
    assert in_process("run", "--hparams", settings, "--num-games", 1, "--out", run)[0] == 0
    assert f"exported 1 game to {files}" in in_process("export", run, "--out", files)[1]
    assert f"imported 1 game into {again}" in in_process("import", files, "--out", again)[1]
    assert next(read_games(again)).id == next(read_games(run)).id
    assert in_process("starts", "--expert-dataset", again, files)[0] == 0
    assert in_process("report", run, "--csv", folder / f"{NAME}.csv")[0] == 0
    assert (folder / f"{NAME}.csv").stat().st_size
