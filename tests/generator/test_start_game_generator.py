import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from diplo_gen import (
    NEW_VERSION,
    Decision,
    GameError,
    InputError,
    RunError,
    Signature,
    TensorSpec,
)
from tests.commands import wait_for, wait_until_idle
from tests.games import by_number, check_delivery, count_transitions, play
from tests.generator.running import generating, workers


@pytest.mark.parametrize(("mode", "all_seats_quota"), [("self-play", 3000), ("supervised", 21_000)])
@pytest.mark.slow
def test_play_pauses_at_the_quota_using_no_cpu_until_a_new_version(mode, all_seats_quota):
    with generating(mode=mode, nb_transitions_per_update=3000, workers=2) as running:
        for _ in range(2):
            total = running.learn_until_paused(all_seats_quota, all_seats_quota + 4000)
            assert all_seats_quota <= total < all_seats_quota + 4000
            running.counts.put(NEW_VERSION)


@pytest.mark.slow
def test_a_paused_worker_asks_the_model_nothing(fake):
    with generating(players="model", serving=fake.address, max_nb_years=100, maxsize=0) as running:
        wait_for(lambda: fake.batches)
        running.counts.put(10**6)

        def count_if_at_rest():
            before = len(fake.batches)
            wait_until_idle(workers())
            return len(fake.batches) == before and before

        asked = wait_for(count_if_at_rest)
        assert running.games.empty()
        running.counts.put(NEW_VERSION)
        wait_for(lambda: len(fake.batches) > asked)


@pytest.mark.parametrize("update_phases", [0, 3])
def test_each_transition_is_counted_once(update_phases):
    with generating(update_phases=update_phases, games_per_worker=4) as running:
        items = [running.take() for _ in range(60)]
    complete = [game for _, game in items if not game.is_partial_game]
    assert len(complete) > 5
    for game in complete:
        counts = [count for count, other in items if other.id == game.id]
        assert sum(counts) == count_transitions(game)
        assert (counts[-1] == 0) == bool(update_phases)


@pytest.mark.parametrize("players", ["tests.play.own_players:OwnRandom", "model"])
@pytest.mark.slow
def test_a_killed_workers_games_go_on_from_their_last_partial(fake, players):
    hparams = {"players": players, "serving": fake.address, "max_nb_years": 8, "auto_draw": True}
    with generating(update_phases=4, games_per_worker=6, **hparams) as running:
        messages = [running.take()[1] for _ in range(10)]
        workers()[0].kill()
        started = {game.id for game in messages}
        while not started <= {game.id for game in messages if not game.is_partial_game}:
            messages.append(running.take()[1])
    for number, game in by_number(check_delivery(messages)).items():
        undisturbed = play(players.split(","), hparams=hparams, game_number=number)
        assert game == by_number([undisturbed])[number]


@pytest.mark.slow
def test_a_callers_own_pool_and_local_classes_are_used():
    class Constant:
        def get_reward(self, *arguments):
            return 3

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as pool:
        with generating(pool, reward_fn=Constant(), workers=4) as running:
            assert set(running.take()[1].rewards["ITALY"].value) == {3}
            assert not workers()
        assert pool.submit(abs, -1).result(30) == 1


def test_an_adapter_speaks_another_signature(fake):
    class Builder:
        signature = Signature(
            "holds",
            {"nb_powers": TensorSpec("int32", (None,))},
            {"v": TensorSpec("float32", (None,))},
        )

        def __init__(self, hparams):
            pass

        def build(self, queries):
            return {"nb_powers": np.array([len(query.powers) for query in queries], np.int32)}

    class Decoder(Builder):
        def decode(self, queries, outputs):
            return [
                {p: Decision([f"{q.game.get_units(p)[0]} H"], [-0.5], value) for p in q.powers}
                for q, value in zip(queries, outputs["v"].tolist(), strict=True)
            ]

    fake.signature = Builder.signature
    fake.model = lambda inputs: {"v": inputs["nb_powers"].astype(np.float32) * 10}
    with generating(
        constructors=(Decoder, Builder), players="model", serving=fake.address
    ) as running:
        phase = running.take()[1].phases[0]
    assert (phase.state_value["ITALY"], phase.model_versions["ITALY"]) == (70, 1)
    assert list(phase.policy["ITALY"].log_probs) == [-0.5]


def test_new_versions_reach_the_start_strategy():
    with generating(games_per_worker=1) as running:
        assert running.take()[1].start_version == 0
        for _ in range(3):
            running.counts.put(NEW_VERSION)
        wait_for(lambda: running.take()[1].start_version == 3)


@pytest.mark.parametrize(
    ("hparams", "error", "named"),
    [
        ({"players": "tests.play.own_players:Crashes"}, RunError, "5 workers in a row died"),
        ({"players": "tests.play.own_players:Exits"}, GameError, "S1901M: SystemExit: bad check"),
        ({"gama": 1}, InputError, "gamma"),
    ],
)
@pytest.mark.slow
def test_what_cannot_work_stops_the_generator(hparams, error, named):
    with pytest.raises(error, match=named), generating(games_per_worker=1, **hparams) as running:
        running.future.result(120)
    assert not workers()


@pytest.mark.slow
def test_one_game_that_kills_every_worker_stops_the_generator():
    hparams = {"players": "tests.play.own_players:CrashesInOneGame", "games_per_worker": 2}
    with pytest.raises(RunError, match="seed 1, game 2: 10 workers"):  # noqa: SIM117
        with generating(maxsize=0, max_nb_years=1, **hparams) as running:
            running.future.result(120)
