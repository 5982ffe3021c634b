"""A version that cannot play stops neither the server nor its learner."""

import os
import shutil

import pytest

from diplo_gen import VersionError, read_games
from diplo_gen.models.kernel.weights import read_weights, write_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE, NEWEST_BUNDLED
from tests.commands import diplo_gen, wait_for
from tests.light_serving import DrawingServing, LightServing, light_serving
from tests.onnx_models import write_player
from tests.play.players.versions import held
from tests.server.servers import Server, flags_for, versions_in

pytestmark = pytest.mark.slow

SMALL = {"nb_transitions_per_update": 400, "record": "compact"}


def write_torn(folder):
    os.truncate(write_player(folder.with_name("whole")) / "model.onnx", 100)
    folder.with_name("whole").rename(folder)


def write_overflowing(folder):
    """The default model, with weights that are finite and answers that are not."""
    staging = shutil.copytree(BUNDLED[NEWEST_BUNDLED], folder.with_name("staging"))
    stored = read_weights(staging / KERNEL_FILE)
    arrays = {name: array * 1e15 for name, array in stored.weights.arrays.items()}
    weights = stored.weights._replace(arrays=arrays)
    write_weights(staging / KERNEL_FILE, stored._replace(weights=weights))
    staging.rename(folder)


SPOILED = {
    "not finite": write_overflowing,
    "3 values": lambda folder: write_player(folder, values_from="phase"),
}


@pytest.fixture
def models(tmp_path):
    return write_player(tmp_path / "models/1").parent


def serving(models, **flags):
    return Server(models.with_name("run"), players=f"model:{models}", **SMALL | flags)


def read_until_told(stream):
    with pytest.raises(VersionError) as told:  # noqa: PT012
        while stream.read(60):
            pass
    return told.value


def learn_until(stream, version):
    """Until the last item of a quota has been played by that version alone."""
    while versions_in(stream.read_quota()[-1:]) != {version}:
        stream.new_version()


@pytest.mark.parametrize("cause", SPOILED)
def test_play_goes_back_and_says_why_and_so_does_a_restart(models, cause):
    with serving(models) as server, server.stream() as stream:
        stream.read_quota()
        SPOILED[cause](models / "2")
        stream.new_version(2)
        error = read_until_told(stream)
        assert (error.version, cause in str(error)) == (2, True)
        status = server.status()
        assert status["bad_version"]["version"] == 2
        assert cause in status["bad_version"]["cause"]
        assert "version 2 of the model cannot play" in server.get("/")
        assert [
            line for line in server.errors.splitlines() if "version 2" in line and cause in line
        ]
        stream.new_version()
        learn_until(stream, 1)
    with serving(models) as server, server.stream() as stream:
        stream.new_version()
        learn_until(stream, 1)
        wait_for(lambda: server.status()["bad_version"])
        write_player(models / "3")
        learn_until(stream, 3)
        assert server.status()["bad_version"] is None
    played = {
        v
        for game in read_games(models.with_name("run"))
        for p in game.phases
        for v in p.model_versions.values()
    }
    assert 2 not in played


def test_the_last_good_version_plays_on_even_if_it_has_been_pruned(models):
    with serving(models) as server, server.stream() as stream:
        stream.read_quota()
        write_torn(models / "2")
        shutil.rmtree(models / "1")
        write_player(models / "3", scale=float("inf"))
        stream.new_version(3)
        read_until_told(stream)
        for _ in range(2):
            stream.new_version()
            assert versions_in(stream.read_quota()) == {1}


def test_a_version_that_kills_the_model_server_as_it_loads_is_passed_over(
    models, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda event, given: event == 'open' and"
        " str(given[0]).endswith('/2/assets.extra/tf_serving_warmup_requests') and os._exit(9))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with serving(models) as server, server.stream() as stream:
        stream.read_quota()
        deadly = write_player(tmp_path / "deadly")
        (deadly / "assets.extra").mkdir()
        (deadly / "assets.extra/tf_serving_warmup_requests").touch()
        deadly.rename(models / "2")
        assert "dies" in wait_for(lambda: server.status()["bad_version"])["cause"]
        stream.new_version()
        learn_until(stream, 1)


def test_a_bad_version_is_never_an_opponent(models):
    flags = {"mode": "staggered", "staggered_versions": 2, "nb_transitions_per_update": 100}
    with serving(models, **flags) as server, server.stream() as stream:
        stream.read_quota()
        write_player(models / "2", scale=float("nan"))
        wait_for(lambda: server.status()["bad_version"])
        assert held(models.with_name("run") / "opponents") == [1]
        write_player(models / "3")
        learn_until(stream, 3)
        assert held(models.with_name("run") / "opponents") == [3]


def test_a_new_run_whose_only_version_is_bad_is_a_mistake(tmp_path):
    model = write_player(tmp_path / "models/1", values_name="value").parent
    result = diplo_gen(*flags_for(tmp_path / "run", players=f"model:{model}"))
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "version 1" in result.stderr


@pytest.mark.parametrize("kind", [LightServing, DrawingServing])
def test_a_server_that_keeps_only_a_bad_version_holds_play_up_through_a_restart(tmp_path, kind):
    with light_serving(kind()) as model:
        flags = {"players": "model", "serving": model.address} | SMALL
        with Server(tmp_path, **flags) as server, server.stream() as stream:
            stream.read_quota()
            model.version, model.scale = 3, float("nan")
            stream.new_version(3)
            assert read_until_told(stream).version == 3
        with Server(tmp_path, **flags) as server, server.stream() as stream:
            wait_for(lambda: server.health()[0] == 503)
            assert "version 3" in server.status()["advice"]
            model.scale, model.version = 1, 4
            learn_until(stream, 4)
            assert server.health()[0] == 200


@pytest.mark.parametrize("restarts", [False, True])
def test_a_learner_that_rolls_back_goes_on(models, restarts):
    with serving(models) as server, server.stream() as stream:
        stream.read_quota()
        write_player(models / "50")
        stream.new_version(50)
        stream.read_quota()
        if restarts:
            server.process.kill()
        shutil.rmtree(models / "50")
        again = serving(models, port=server.port) if restarts else server
        with again:
            for version in (2, 3):
                write_player(models / str(version))
                stream.new_version(version)
                wait_for(lambda: again.status()["version"] == version)  # noqa: B023
                stream.read_quota()


def test_no_number_from_a_client_stops_the_server(tmp_path):
    experts = tmp_path / "experts"
    diplo_gen("run", "--out", experts, "--players=dumbbot,hold", "--num-games=2", "--seed=1")
    starts = {"start_strategy": "backplay", "expert_dataset": experts, "backplay_growth": 1}
    starts["backplay_centers"] = 5
    with (
        Server(tmp_path / "run", max_nb_years=35, **starts, **SMALL) as server,
        server.stream() as stream,
    ):
        for version in (2**63 - 1, None, None, 0):
            stream.read_quota()
            stream.new_version(version)
        stream.read_quota()
        assert server.status()["version"] == 0
