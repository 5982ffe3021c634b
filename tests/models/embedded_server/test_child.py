"""The child that commands start for themselves."""

import asyncio
import contextlib

import psutil
import pytest

from diplo_gen import InputError, read_games
from diplo_gen.models.embedded_server.child import EmbeddedServerChild, LoadError
from diplo_gen.models.embedded_server.onnx_model import choose_providers
from diplo_gen.models.inference.backend import NoModelError
from diplo_gen.models.inference.connecting import connected
from diplo_gen.models.model_folders import BUNDLED, read_files, weights_digest
from tests.commands import diplo_gen
from tests.games import play
from tests.models.embedded_server.servers import ONE, Stubs, refusal
from tests.onnx_models import write_player, write_scaler


def test_it_starts_for_its_first_load_and_an_endpoint_never_means_two_networks(tmp_path):
    folders = [write_scaler(tmp_path, scale) for scale in (3, 5)]

    async def ask(endpoint):
        async with connected(endpoint, waits=False) as backend:
            outputs, version, digest = await backend.predict("", {"x": ONE})
        return version, outputs["y"].item(), digest

    before = psutil.Process().children()
    with contextlib.closing(EmbeddedServerChild()) as server:
        assert psutil.Process().children() == before
        first, second = (server.load("player", 7, folder).result() for folder in folders)
        assert asyncio.run(ask(first)) == (7, 3, weights_digest(folders[0]))
        assert asyncio.run(ask(second)) == (7, 5, weights_digest(folders[1]))
        server.unload(first)
        with pytest.raises(LoadError, match="it holds no"):
            server.load("player", 8, tmp_path).result()
        with pytest.raises(NoModelError):
            asyncio.run(ask(first))

        address = first.address
        with Stubs(address, token=address.secret) as stubs, Stubs(address) as stranger:
            for call in (stranger.scale, stranger.metadata, stranger.statuses):
                assert refusal(call) == "UNAUTHENTICATED"
            assert refusal(stubs.reload, "model_config_list {}") == "UNIMPLEMENTED"
        (child,) = set(psutil.Process().children()).difference(before)
        assert address.secret not in f"{first} {first!r} {child.cmdline()}"
        assert not [mapped for mapped in child.memory_maps() if "tensorflow" in mapped.path]
    assert not child.is_running()


@pytest.fixture
def without_tensorflow(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['tensorflow'] = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")


def test_init_model_needs_no_tensorflow_and_writes_its_version_once(tmp_path, without_tensorflow):
    first, second = (diplo_gen("init-model", tmp_path / "new/player") for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 2)
    assert "never written twice" in second.stderr
    assert [path.name for path in (tmp_path / "new/player").iterdir()] == ["1"]
    assert read_files(tmp_path / "new/player/1") == read_files(BUNDLED["model-3"])


@pytest.mark.slow
def test_an_onnx_model_plays_where_tensorflow_cannot_be_imported(tmp_path, without_tensorflow):
    words = ["run", "--num-games=2", "--workers=1", "--max_nb_years=2"]
    player = f"model:{write_player(tmp_path / 'mine')}"
    result = diplo_gen(*words, "--players", player, "--out", tmp_path / "run")
    assert result.returncode == 0, result.stderr
    assert len(list(read_games(tmp_path / "run"))) == 2


def test_the_file_in_place_of_its_folder_is_explained(tmp_path):
    with pytest.raises(InputError, match="give the folder that holds it"):
        play(f"model:{write_player(tmp_path / '1') / 'model.onnx'}")


def test_onnx_takes_a_gpu_if_there_is_one_and_never_a_remote_provider():
    offered = ["TensorrtExecutionProvider", "CUDAExecutionProvider", "AzureExecutionProvider"]
    assert choose_providers(offered) == ["CUDAExecutionProvider", "CPUExecutionProvider"]
