"""Recurrent models under a real server, worker and model server."""

import numpy as np
import pytest

from diplo_gen import GameDataset, ReplayClient, make_batch
from tests.commands import is_gone, wait_for
from tests.games import POWERS, check_delivery
from tests.recurrent_model import check_replay, expected_states, slots_of, write_scoring_model
from tests.server.servers import Server, drain


@pytest.mark.slow
def test_sequences_replay_across_cuts_a_workers_death_and_a_restart(tmp_path):
    learner = f"model:{write_scoring_model(tmp_path / 'learner/1', 3)}"
    opponent = f"model:{write_scoring_model(tmp_path / 'opponent/1', 5)}"
    players = [learner] * 3 + [opponent] * 2 + ["random"] * 2
    flags = {"players": ",".join(players), "max_nb_years": 20, "games_per_worker": 2}
    flags |= {"nb_transitions_per_update": 40, "update_phases": 4, "batch_size": 2}
    folder, items = tmp_path / "run", []

    def is_complete():
        return {0, 1} <= {item.game.game_number for item in items if item.is_full_game}

    with Server(folder, **flags) as server, server.stream(kind="all", name="learner") as stream:
        items += drain(stream)
        (worker,) = server.workers()
        worker.kill()
        wait_for(lambda: is_gone(worker) and server.status()["worker_restarts"])
        nb_before_death = len(items)
        while len(items) == nb_before_death:
            stream.new_version()
            items += drain(stream)
        position, children = stream.position, server.process.children()
    wait_for(lambda: all(map(is_gone, children)))
    assert not any(item.is_full_game for item in items)
    with (
        Server(folder, **flags) as server,
        server.stream(kind="all", name="learner", position=position) as stream,
        ReplayClient(server.address) as replay,
    ):
        while not is_complete():
            stream.new_version()
            items += drain(stream)
        check_replay(make_batch(replay.sample_stretches(6, seed=0)), 3)

    games = check_delivery(item.game for item in items)
    for game in games:
        partials = [item for item in items if item.game_id == game.id and not item.is_full_game]
        for batch in (make_batch([game]), make_batch(partials)):
            np.testing.assert_allclose(batch.memory, expected_states(game, 3)[:-1], atol=1e-4)
        slots = slots_of(game, opponent)
        theirs = make_batch([game], [POWERS[slot] for slot in slots]).memory
        expected = expected_states(game, 5)[:-1]
        np.testing.assert_allclose(theirs[:, slots], expected[:, slots], atol=1e-4)
        assert not np.delete(theirs, slots, axis=1).any()

    partials = [item for item in items if not item.is_full_game]
    for partial in partials[:8]:
        assert len(check_replay(make_batch([partial]), 4).mask) == 1  # It starts at the cut.
    check_replay(make_batch(partials), 6, stride=3)
    (shuffled,) = GameDataset(folder).batches(10_000, shuffle=True, seed=0)
    check_replay(shuffled, 5)
