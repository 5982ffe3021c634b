"""The child that commands start for themselves."""

import asyncio

import psutil
import pytest

from diplo_gen import InputError, read_games
from diplo_gen.models.embedded_server.child import EmbeddedServerChild
from diplo_gen.models.embedded_server.onnx_model import choose_providers
from diplo_gen.models.inference.client import Endpoint, ServingClient
from diplo_gen.models.model_folders import BUNDLED, read_files, weights_digest
from tests.commands import diplo_gen, wait_for
from tests.models.embedded_server.servers import ONE, Stubs, refusal
from tests.onnx_models import write_player, write_scaler


def test_a_leagues_versions_come_and_go_and_a_client_may_pin_one(tmp_path):
    league = tmp_path / "league"
    league.mkdir()
    folders = {number: write_scaler(tmp_path / "all", number) for number in (3, 5)}

    async def ask(version):
        client = ServingClient(Endpoint(server.address, "league", version))
        _, described = await client.get_signatures()
        answer = await client.predict("", {"x": ONE})
        await client.close()
        assert answer.digest == weights_digest(folders[version])
        return described, answer.version, answer.outputs["y"].item()

    models = {"league": league, "player": folders[5]}
    with (
        EmbeddedServerChild(models, ["league"]) as server,
        Stubs(server.address, token=server.address.secret) as stubs,
        Stubs(server.address) as stranger,
    ):
        for call in (stranger.scale, stranger.metadata, stranger.statuses):
            assert refusal(call) == "UNAUTHENTICATED"
        child = psutil.Process(server._child.process.pid)
        shown = f"{server.address} {Endpoint(server.address, 'player')!r} {child.cmdline()}"
        assert server.address.secret not in shown
        assert (stubs.scale(), refusal(stubs.scale, model="league")) == (5, "NOT_FOUND")
        for number, folder in folders.items():
            (league / str(number)).symlink_to(folder)
        assert [asyncio.run(ask(number)) for number in (3, 5)] == [(3, 3, 3), (5, 5, 5)]
        (league / "5").unlink()
        wait_for(lambda: stubs.states("league") == {3: "AVAILABLE"})
        assert refusal(stubs.reload, "model_config_list {}") == "UNIMPLEMENTED"
        mapped = [it.path for it in child.memory_maps()]
        assert not [path for path in mapped if "tensorflow" in path]


@pytest.fixture
def without_tensorflow(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")


def test_init_model_needs_no_tensorflow_and_writes_its_version_once(tmp_path, without_tensorflow):
    first, second = (diplo_gen("init-model", tmp_path / "new/player") for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 2)
    assert "never written twice" in second.stderr
    assert [path.name for path in (tmp_path / "new/player").iterdir()] == ["1"]
    assert read_files(tmp_path / "new/player/1") == read_files(BUNDLED["model-2"])


@pytest.mark.slow
def test_an_onnx_model_plays_where_tensorflow_cannot_be_imported(tmp_path, without_tensorflow):
    words = ["run", "--num-games=2", "--workers=1", "--max_nb_years=2"]
    player = f"model:{write_player(tmp_path / 'mine')}"
    result = diplo_gen(*words, "--players", player, "--out", tmp_path / "run")
    assert result.returncode == 0, result.stderr
    assert len(list(read_games(tmp_path / "run"))) == 2


def test_the_file_in_place_of_its_folder_is_explained(tmp_path):
    with pytest.raises(InputError, match="give the folder that holds it"):
        EmbeddedServerChild({"player": write_player(tmp_path / "1") / "model.onnx"})


def test_onnx_takes_a_gpu_if_there_is_one_and_never_a_remote_provider():
    offered = ["TensorrtExecutionProvider", "CUDAExecutionProvider", "AzureExecutionProvider"]
    assert choose_providers(offered) == ["CUDAExecutionProvider", "CPUExecutionProvider"]
