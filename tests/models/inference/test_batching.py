import asyncio
import dataclasses
import socket
import threading

import numpy as np
import pytest
from grpc import StatusCode
from tornado.ioloop import IOLoop

from diplo_gen import (
    Game,
    GameError,
    InputError,
    Query,
    TensorSpec,
    generate_trajectory,
    model_inputs,
)
from diplo_gen.engine._core import Question
from diplo_gen.engine.game import core_of
from diplo_gen.models.inference import batcher
from diplo_gen.models.inference.backend import Endpoint
from diplo_gen.models.inference.batchers import Batchers
from diplo_gen.models.inference.codecs import LOGITS
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE
from diplo_gen.models.inference.pins import ModelRef, Pin
from tests.fake_kserve import FakeKServe
from tests.fake_serving import FakeServing, fake_serving, simple_model
from tests.games import play, run, without_ids


@pytest.fixture(params=[FakeServing, FakeKServe])
def fake(request):
    with fake_serving(request.param()) as server:
        yield server


async def play_together(fake, count, **hparams):
    hparams = {"serving": fake.address, "seed": 1, "max_nb_years": 2} | hparams
    games = [
        generate_trajectory(["model"], None, None, hparams=hparams, game_number=number)
        for number in range(count)
    ]
    return [without_ids(game) for game in await asyncio.gather(*games)]


def pins_for(fake, *versions):
    endpoints = {version: Endpoint(fake.address, "player", version) for version in versions}
    pins = {version: Pin(endpoints[version], NATIVE_SIGNATURE.name) for version in versions}
    return {ModelRef("player", is_local=False): pins}


def ask_about(batchers, game, version=None):
    model = ModelRef("player", is_local=False, version=version)
    return batchers.ask(model, Query(game, (), 1, {}), Question(core_of(game), [1], 0))


def test_boards_wait_for_a_pin_and_move_to_the_nearest_when_theirs_goes(fake):
    async def ask():
        batchers = Batchers([LOGITS], batch_size=4)
        fake.versions["player"] = 25
        answer = ask_about(batchers, Game(), version=20)
        batchers.set_pins(pins_for(fake, 20, 25, 40))
        while not batchers.troubles:  # The server has no version 20.
            await asyncio.sleep(0.05)
        batchers.set_pins(pins_for(fake, 25, 40))
        version = (await answer).origin.version
        await batchers.close()
        return version

    assert run(ask()) == 25


def test_requests_that_the_server_finds_too_large_are_made_smaller(fake, caplog):
    expected = run(play_together(fake, 12, batch_size=12))
    fake.batches, fake.most_rows = [], 5
    assert run(play_together(fake, 12, batch_size=12)) == expected
    assert max(size for _, size in fake.batches) == 3
    assert caplog.text.count("lower the hparam batch_size") == 1


def test_one_refusal_may_be_another_clients_and_fails_no_game(fake, monkeypatch):
    monkeypatch.setattr(batcher, "_SECONDS_BETWEEN_TRIES", 0)
    fake.refusals = iter([StatusCode.INTERNAL])
    run(play_together(fake, 1))
    fake.refusals = iter([StatusCode.INTERNAL] * 2)
    with pytest.raises(GameError, match=r"version 1 .* cannot play: .*\(INTERNAL\): not now"):
        run(play_together(fake, 1))


def test_games_awaited_together_share_batches_of_one_row_a_board(fake):
    games = run(play_together(fake, 40, batch_size=16))
    sizes = [size for _, size in fake.batches]
    assert sum(sizes) == sum(len(game.phases) - 1 for game in games)
    assert max(sizes) == 16
    assert np.mean(sizes) > 8


def test_boards_with_few_candidates_are_not_padded_to_those_with_many(fake):
    spring, winter = Game(), Game()
    winter.set_state({"name": "W1901A", "units": {}, "centers": {"FRANCE": ["PAR"]}})
    games, counts = [spring, winter] * 4, []

    def model(inputs):
        counts.append(inputs["candidate_counts"].tolist())
        return simple_model(inputs)

    async def ask():
        batchers = Batchers([LOGITS], batch_size=4)
        batchers.set_pins(pins_for(fake, 1))
        answers = await asyncio.gather(*(ask_about(batchers, game) for game in games))
        await batchers.close()
        return answers

    fake.model = model
    widths = [len(answer.policy.logits) for answer in run(ask())]
    assert widths == model_inputs(games)["candidate_counts"].tolist()
    assert sorted(counts) == [[2] * 4, [widths[0]] * 4]


def test_the_batch_size_and_the_form_of_the_reply_change_no_game(fake):
    expected = run(play_together(fake, 6, batch_size=1))
    fake.typed_fields = True
    assert run(play_together(fake, 6, batch_size=4)) == expected


def test_it_works_on_one_event_loop_after_another(fake):
    expected = asyncio.run(play_together(fake, 2))
    for _ in range(2):
        loop = IOLoop(make_current=False)
        assert loop.run_sync(lambda: play_together(fake, 2)) == expected
        loop.close()


def test_cancelling_a_game_leaves_the_others_to_finish(fake):
    async def cancel_one():
        doomed, others = (
            asyncio.create_task(play_together(fake, n, max_nb_years=5)) for n in (1, 3)
        )
        while not fake.batches:
            await asyncio.sleep(0.001)
        doomed.cancel()
        return await others

    assert [game.done_reason for game in asyncio.run(cancel_one())] == ["phase_limit"] * 3


def test_games_wait_for_a_server_that_restarts(fake):
    expected = play("model", hparams={"serving": fake.address})

    def restart():
        fake.stop()
        threading.Timer(1, fake.start).start()

    class RestartsOnce:
        def reset(self, game):
            restart()

        def step(self, game, orders):
            return None

    game = play(
        "model", hparams={"serving": fake.address}, env_constructor=lambda _: RestartsOnce()
    )
    assert without_ids(game) == without_ids(expected)


def test_outside_self_play_the_other_seats_ask_the_opponent(fake):
    fake.versions = {"player": 7, "opponent": 3}
    game = play("model", hparams={"serving": fake.address, "mode": "supervised", "power": "ITALY"})
    assert game.learner_powers == ["ITALY"]
    for phase in game.phases[:-1]:
        assert dict(phase.model_versions) == dict.fromkeys(game.assigned_powers, 3) | {"ITALY": 7}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"outputs": {"logits": TensorSpec("float32", (None, None))}}, "no output 'values'"),
        ({"inputs": {"phase": TensorSpec("int64", (None, 3))}}, "'phase' is not of type int32"),
        ({"inputs": {"phase": TensorSpec("int32", (1, 3))}}, r"shape \[1, 3\]"),
        ({"inputs": {"seed": TensorSpec("int32", (None,))}}, "wants the input 'seed'"),
    ],
)
def test_a_wrong_signature_is_refused_before_any_request(fake, changes, named):
    if "inputs" in changes:
        changes = {"inputs": NATIVE_SIGNATURE.inputs | changes["inputs"]}
    fake.signature = dataclasses.replace(NATIVE_SIGNATURE, **changes)
    with pytest.raises(InputError, match=named):
        play("model", hparams={"serving": fake.address})
    assert not fake.batches


@pytest.mark.parametrize("fake", [FakeServing], indirect=True)
def test_a_signature_of_another_name_is_refused(fake):
    fake.signature = dataclasses.replace(NATIVE_SIGNATURE, name="other")
    with pytest.raises(InputError, match="no signature 'serving_default'; it has other"):
        play("model", hparams={"serving": fake.address})


@pytest.mark.slow
def test_a_server_without_the_model_and_one_that_is_not_there_are_named(fake):
    fake.versions = {}
    with pytest.raises(InputError, match="has no model 'player'"):
        play("model", hparams={"serving": fake.address})
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = fake.address.replace(f":{fake.port}", f":{unused.getsockname()[1]}")
        with pytest.raises(InputError, match=f"cannot reach the model server at {address}"):
            play("model", hparams={"serving": address})


@pytest.mark.parametrize(
    ("output", "spoil", "named"),
    [
        ("logits", lambda array: array * np.nan, "logits are not finite"),
        ("logits", lambda array: array[:, :5], "'logits' has the shape"),
        ("values", lambda array: array * np.inf, "not finite"),
        ("values", lambda array: array[:0], "'values' has the shape"),
    ],
)
def test_a_bad_answer_stops_the_game_with_the_cause(fake, output, spoil, named):
    fake.model = lambda inputs: (good := simple_model(inputs)) | {output: spoil(good[output])}
    with pytest.raises(GameError, match=f"S1901M.*{named}"):
        play("model", hparams={"serving": fake.address})


@pytest.mark.parametrize("key", ["noise", "dropout_rate", "use_beam"])
def test_an_hparam_that_the_signature_cannot_honour_is_an_error(fake, key):
    with pytest.raises(InputError, match=key):
        play("model", hparams={"serving": fake.address, key: True if key == "use_beam" else 0.1})
