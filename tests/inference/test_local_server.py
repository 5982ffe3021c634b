"""The child that commands start for themselves."""

import asyncio
import shutil

import psutil
import pytest

from diplo_gen import InputError, read_games
from diplo_gen.inference.client import Endpoint, ServingClient
from diplo_gen.inference.local_server import LocalModelServer
from diplo_gen.serving import bundled
from diplo_gen.serving.onnx_model import choose_providers
from tests.commands import diplo_gen, wait_for
from tests.onnx_models import write_player, write_scaler
from tests.serving.servers import ONE, Stubs, refusal


def test_a_leagues_versions_come_and_go_and_a_client_may_pin_one(tmp_path):
    league = tmp_path / "league"
    league.mkdir()
    folders = {number: write_scaler(tmp_path / "all", number) for number in (3, 5)}

    async def ask(version):
        client = ServingClient(Endpoint(server.address, "league", version))
        _, described = await client.get_signatures()
        answer = await client.predict("", {"x": ONE})
        await client.close()
        return described, answer.version, answer.outputs["y"].item()

    models = {"league": league, "player": folders[5]}
    with LocalModelServer(models, ["league"]) as server, Stubs(server.address) as stubs:
        assert (stubs.scale(), refusal(stubs.scale, model="league")) == (5, "NOT_FOUND")
        for number, folder in folders.items():
            (league / str(number)).symlink_to(folder)
        assert [asyncio.run(ask(number)) for number in (3, 5)] == [(3, 3, 3), (5, 5, 5)]
        (league / "5").unlink()
        wait_for(lambda: stubs.states("league") == {5: "END", 3: "AVAILABLE"})
        assert refusal(stubs.reload, "model_config_list {}") == "UNIMPLEMENTED"
        mapped = [it.path for it in psutil.Process(server._child.pid).memory_maps()]
        assert not [path for path in mapped if "tensorflow" in path]


def test_an_onnx_model_plays_where_tensorflow_cannot_be_imported(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    words = ["run", "--num-games=2", "--workers=1", "--max_nb_years=2"]
    player = f"model:{write_player(tmp_path / 'mine')}"
    result = diplo_gen(*words, "--players", player, "--out", tmp_path / "run")
    assert result.returncode == 0, result.stderr
    assert len(list(read_games(tmp_path / "run"))) == 2


def test_the_file_in_place_of_its_folder_is_explained(tmp_path):
    with pytest.raises(InputError, match="give the folder that holds it"):
        LocalModelServer({"player": write_player(tmp_path / "1") / "model.onnx"})


def test_onnx_takes_a_gpu_if_there_is_one_and_never_a_remote_provider():
    offered = ["TensorrtExecutionProvider", "CUDAExecutionProvider", "AzureExecutionProvider"]
    assert choose_providers(offered) == ["CUDAExecutionProvider", "CPUExecutionProvider"]


def test_the_bundled_network_is_exported_once_for_each_state_of_its_sources(tmp_path, monkeypatch):
    exports = []
    monkeypatch.setattr(bundled, "_export", lambda base: exports.append(write_scaler(base, 1)))
    monkeypatch.setattr(bundled, "_PACKAGE", tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "model").mkdir()

    def nb_exports_after(weights):
        (tmp_path / "model/weights.npz").write_text(weights)
        bundled.write_bundled(tmp_path / "base")
        assert (tmp_path / "base/1/model.onnx").is_file()
        shutil.rmtree(tmp_path / "base")
        return len(exports)

    assert [nb_exports_after(weights) for weights in "aaba"] == [1, 1, 2, 2]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "model/weights.npz"))  # not a folder
    assert nb_exports_after("a") == 3
