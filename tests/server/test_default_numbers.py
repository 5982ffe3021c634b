"""What a learner gets from a server whose cuts and folder it has given no thought."""

import numpy as np
import pytest

from diplo_gen import ReplayClient, make_batch
from tests.commands import diplo_gen
from tests.light_serving import light_serving
from tests.oracle import calculation
from tests.oracle.cast import DeclaringModel
from tests.server.servers import Server, drain

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("gamma", "is_cut"), [(0.99, True), (0.975, False)])
def test_a_game_is_cut_only_where_its_returns_can_bootstrap(tmp_path, gamma, is_cut):
    flags = {"players": "model", "update_phases": None, "max_nb_years": 15, "record": "compact"}
    with light_serving(DeclaringModel()) as model:
        model.begin([{"gamma": gamma}])
        model.REQUESTS_A_VERSION = 10**9
        with Server(tmp_path, serving=model.address, **flags) as server, server.stream() as stream:
            items = stream.read_quota()
    assert not make_batch(items).is_cut_short.any()
    assert any(not item.game.done_reason for item in items) == is_cut
    for game in (item.game for item in items):
        for power, returns in game.returns.items():
            np.testing.assert_allclose(returns.value, calculation.returns(game, power), atol=1e-3)


@pytest.mark.parametrize("is_index_lost", [False, True])
def test_imported_games_are_in_replay_and_in_no_quota(tmp_path, is_index_lost):
    source, folder = tmp_path / "source", tmp_path / "run"
    flags = "--players=dumbbot", "--num-games=3", "--max-nb-years=3", "--workers=1"
    diplo_gen("run", *flags, "--out", source, check=True)
    diplo_gen("import", source, "--out", folder, check=True)
    if is_index_lost:
        (folder / "index.sqlite").unlink()
    with Server(folder, nb_transitions_per_update=100) as server, server.stream() as stream:
        items = stream.read_quota()
        assert {player for item in items for player in item.game.players} == {"random"}
        items += drain(stream)
        assert server.wait_until_paused()["transitions"] == sum(it.nb_transitions for it in items)
        with server.stream("games", name=None) as games, ReplayClient(server.address) as replay:
            assert games.read(60).game.players[0] == "dumbbot"
            assert "dumbbot" in {it.game.players[0] for it in replay.sample_stretches(300, seed=1)}
