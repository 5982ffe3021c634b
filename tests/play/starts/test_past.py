"""A game that starts from a recorded position shows the model the same past as its source."""

import numpy as np
import pytest

from diplo_gen import make_batch, model_inputs, read_games
from diplo_gen.env import parallel_env
from tests.commands import diplo_gen, wait_for
from tests.games import play
from tests.light_serving import light_serving
from tests.server.servers import Server

OWN = "tests.play.starts.own_classes"


def past_in_source(source, start_source):
    game_id, name = start_source.split("@")
    game = next(game for game in read_games(source) if game.id == game_id)
    return make_batch([game]).prev_orders_state[[it.name for it in game.phases].index(name)]


def late_starts(experts, phase_types="MRA"):
    entry = {"kind": "uniform", "games": [str(experts)], "years": [1902, 1904]}
    return [entry | {"phase_types": phase_types}]


class Looks:
    def __init__(self):
        self.seen = []

    def get_orders(self, turn):
        self.seen.append(model_inputs([turn.game])["prev_orders_state"][0])
        return []


@pytest.mark.parametrize("environment", [None, f"{OWN}:EndsIn1903"])
@pytest.mark.parametrize("number", range(4))
def test_play_and_batches_see_the_sources_previous_orders(experts, number, environment):
    player = Looks()
    hparams = {"start_strategy": late_starts(experts), "env_constructor": environment}
    game = play([player], hparams=hparams, game_number=number)
    expected = past_in_source(experts, game.start_source)
    assert expected.any()
    assert game.start_source.endswith(game.phases[0].name)
    assert np.array_equal(player.seen[0], expected)
    assert np.array_equal(make_batch([game]).prev_orders_state[0], expected)


def test_a_human_games_past_comes_as_written_illegal_orders_and_all(reference_data):
    humans = reference_data / "human/games.jsonl.gz"
    rows = {
        f"{game.id}@{phase.name}": row
        for game in read_games(humans)
        for phase, row in zip(game.phases, make_batch([game]).prev_orders_state, strict=False)
    }
    hparams = {"start_strategy": "uniform", "expert_dataset": humans, "max_nb_years": 8}
    for game in (play(hparams=hparams, game_number=number) for number in range(100)):
        if game.start_source in rows:
            assert np.array_equal(make_batch([game]).prev_orders_state[0], rows[game.start_source])


def test_the_environment_observes_it(experts):
    observations, _ = parallel_env(start_strategy=late_starts(experts)).reset(seed=1)
    assert observations["FRANCE"]["observation"]["prev_orders_state"].any()


@pytest.mark.slow
def test_partial_games_carry_it_and_so_does_a_worker_that_takes_over(experts, tmp_path):
    flags = {"start_strategy": late_starts(experts, "RA"), "update_phases": 1}
    with (
        Server(tmp_path, nb_transitions_per_update=30, **flags) as server,
        server.stream("all") as stream,
    ):
        items = stream.read_quota()
        server.workers()[0].kill()
        wait_for(lambda: server.status()["worker_restarts"])
        while sum(item.is_full_game for item in items) < 8:
            stream.new_version()
            items += stream.read_quota()
    for whole in (item for item in items if item.is_full_game):
        partials = [it for it in items if it.game_id == whole.game_id and not it.is_full_game]
        rows = make_batch([whole]).prev_orders_state
        assert np.array_equal(rows[0], past_in_source(experts, whole.game.start_source))
        assert np.array_equal(make_batch(partials).prev_orders_state, rows)
        assert whole.game.start_strategy == "uniform"


@pytest.mark.slow
def test_an_agent_gets_the_past_and_the_environment_of_the_server(experts, tmp_path):
    flags = {"start_strategy": late_starts(experts), "env_constructor": f"{OWN}:EndsIn1903"}
    flags["start_strategy"][0]["years"] = 1902
    with light_serving() as model, Server(tmp_path, **flags) as server:
        addresses = f"--replay_buffer={server.address}", f"--environment={server.address}"
        result = diplo_gen("agent", f"--network={model.address}", *addresses, "--num-games=2")
        assert result.returncode == 0, result.stderr
    games = list(read_games(tmp_path))
    assert sum(bool(game.actor) for game in games) == 2
    for game in games:
        assert (game.done_reason, game.start_strategy) == ("enough", "uniform")
        expected = past_in_source(experts, game.start_source)
        assert np.array_equal(make_batch([game]).prev_orders_state[0], expected)
