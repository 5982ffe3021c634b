"""Our own networks play inside the worker, and other versions of the same folder on a server."""

import os
import shutil

import pytest

from diplo_gen import InputError, read_games
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE
from tests.commands import diplo_gen
from tests.games import play, without_ids
from tests.onnx_models import write_player


def ours(folder, name="model-2"):
    return shutil.copytree(BUNDLED[name], folder)


def versions_in(game):
    return {version for phase in game.phases for version in phase.model_versions.values()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model-1", "model-2"])
def test_a_game_and_its_record_are_those_of_the_saved_model(tmp_path, name):
    player, hparams = f"model:{tmp_path}", {"max_nb_years": 2}
    (ours(tmp_path / "1", name) / "NOTES.txt").write_text("The record's digest is of all files.")
    in_kernel = play(player, hparams=hparams)
    (tmp_path / "1" / KERNEL_FILE).unlink()
    on_server = play(player, hparams=hparams)
    assert in_kernel.models == on_server.models
    for mine, theirs in zip(without_ids(in_kernel).phases, on_server.phases, strict=True):
        assert mine.orders == theirs.orders
        assert dict(mine.state_value) == pytest.approx(dict(theirs.state_value), abs=1e-3)


@pytest.mark.slow
def test_no_server_is_started_for_them(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n'diplo_gen.models.embedded_server' in sys.orig_argv and os._exit(9)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    words = ["--players=model,model-1", "--num-games=2", "--workers=1", "--max-nb-years=1"]
    result = diplo_gen("run", "--out", tmp_path / "run", *words)
    assert result.returncode == 0, result.stderr
    assert len(list(read_games(tmp_path / "run"))) == 2


def test_a_folder_may_mix_our_versions_with_others(tmp_path):
    played = []
    for version, write in enumerate([ours, write_player, ours], 1):
        write(tmp_path / str(version))
        played.append(versions_in(play(f"model:{tmp_path}", hparams={"max_nb_years": 1})))
    assert played == [{1}, {2}, {3}]


@pytest.mark.slow
def test_one_whose_graph_has_been_changed_runs_in_tensorflow_and_the_log_says_so(tmp_path, caplog):
    folder = ours(tmp_path / "1")
    shutil.copy(BUNDLED["model-1"] / KERNEL_FILE, folder / KERNEL_FILE)
    (span,) = play(f"model:{folder}", hparams={"max_nb_years": 1}).models
    assert span.digest == play("model-2", hparams={"max_nb_years": 1}).models[0].digest
    assert caplog.text.count("not in the kernel") == 1


def test_damaged_weights_are_a_version_that_does_not_load(tmp_path, caplog):
    ours(tmp_path / "1")
    os.truncate(ours(tmp_path / "2") / KERNEL_FILE, 1000)
    assert versions_in(play(f"model:{tmp_path}", hparams={"max_nb_years": 1})) == {1}
    assert "kernel_weights is damaged" in caplog.text
    with pytest.raises(
        InputError, match=r"version 2 .* does not load: .*kernel_weights is damaged"
    ):
        play(f"model:{tmp_path / '2'}")
