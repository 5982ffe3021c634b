"""What a game does with a recurrent model's state."""

import asyncio
import dataclasses

import numpy as np
import pytest

from diplo_gen import (
    Batch,
    Game,
    InputError,
    SavedGame,
    as_hparams,
    choose_orders,
    make_batch,
    zlib_to_proto,
)
from diplo_gen.base.errors import GameError
from diplo_gen.data.game_files.checks import check_game
from diplo_gen.engine._core import Question
from diplo_gen.engine.game import core_of
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.learning.checking import check
from diplo_gen.learning.checking.check import AMONG_OTHERS, PROPERTIES, SIGNATURE
from diplo_gen.learning.checking.probe import FINITE, SHAPES
from diplo_gen.models.inference.backend import Endpoint
from diplo_gen.models.inference.batchers import Batchers
from diplo_gen.models.inference.codecs import LOGITS
from diplo_gen.models.inference.interfaces import Query
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from diplo_gen.models.inference.pins import ModelRef, Pin
from diplo_gen.play.episode.episode import play_game
from diplo_gen.play.episode.model_seats import ModelSeats
from diplo_gen.play.starts.requests import GameRequest
from tests.fake_kserve import FakeKServe
from tests.fake_serving import FakeServing, fake_serving, simple_model
from tests.games import POWERS, play, run, state_bytes
from tests.play.episode.outlets import KeepingOutlet, play_and_resume
from tests.recurrent_model import (
    check_replay,
    expected_states,
    recurrent,
    sampling_model,
    scoring_model,
)

SIZE = 3


@pytest.fixture
def server(fake):
    fake.signature, fake.model = recurrent(NATIVE_SIGNATURE, SIZE), scoring_model
    return fake


def play_on(server, players="model", options=None, **hparams):
    hparams = {"serving": server.address, "max_nb_years": 2} | hparams
    return play(players, hparams=hparams, **options or {})


def spoil(server, change):
    def spoilt(inputs):
        outputs = scoring_model(inputs)
        return outputs | {"next_memory": change(outputs["next_memory"], inputs)}

    server.model = spoilt


@pytest.mark.parametrize("protocol", [FakeServing, FakeKServe])
@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_either_signature_replays_on_either_protocol(protocol, fixed_shapes):
    with fake_serving(protocol()) as server:
        server.signature, server.model = recurrent(NATIVE_SIGNATURE, SIZE), scoring_model
        game = play_on(server, fixed_shapes=fixed_shapes, record="compact")
        check_replay(make_batch([game]), 3, stride=1)
        server.signature, server.model = recurrent(SAMPLE_ORDERS, SIZE), sampling_model
        game = play_on(server, ["model", "random"], fixed_shapes=fixed_shapes)
    batch = make_batch([game])
    np.testing.assert_allclose(batch.memory, expected_states(game, SIZE)[:-1], atol=1e-5)
    steps = batch.steps()
    log_probs = sampling_model(steps)["log_probs"] * steps["weights"]
    np.testing.assert_allclose(log_probs, steps["log_probs"], atol=1e-5)


def test_a_power_that_is_out_remembers_too_and_a_later_start_has_zeros(server):
    units = {"ITALY": ["A ROM"], "RUSSIA": ["A MOS"], "TURKEY": ["A CON"]}
    centers = {power: [own[0][2:]] for power, own in units.items()}
    options = {"power_assignments": "FRANCE"}
    options["initial_state_bytes"] = state_bytes("F1905M", units, centers)
    game = play_on(server, ["model", "hold"], options, max_nb_years=7)
    batch = make_batch([game])
    assert len(batch) == 5
    assert not batch.mask.any()
    np.testing.assert_allclose(batch.memory, expected_states(game, SIZE)[:-1], atol=1e-5)


@pytest.mark.parametrize("players", ["model", ["search", "model", "random"] + ["model"] * 4])
def test_a_game_that_is_taken_over_is_the_same_game(server, players):
    hparams = {"players": players, "serving": server.address}
    searches = {} if players == "model" else {"search_simulations": 2, "search_candidates": 2}
    whole, resumed = play_and_resume(hparams | searches)
    assert whole.memories
    assert resumed == whole


@pytest.mark.parametrize("asks_again", [False, True], ids=["usual", "repeatable"])
def test_a_new_version_goes_on_from_the_memory_unless_its_size_differs(server, asks_again):
    sizes = [3, 3, 2, 0, 2]  # by version, which changes at every cut
    hparams = {"players": "model", "serving": server.address, "max_nb_years": 5, "update_phases": 2}
    setup = RunSpec("run", as_hparams(hparams | {"seed": 1})).make_setup()
    setup = dataclasses.replace(setup, cuts=setup.cuts._replace(waits=asks_again))

    class Publishing(KeepingOutlet):
        async def deliver(self, make_item):
            await super().deliver(make_item)
            publish(min(len(self.items), len(sizes) - 1))

    def publish(version):
        server.versions["player"] = version
        server.model = scoring_model if sizes[version] else simple_model
        endpoint = Endpoint(server.address, "player", version)
        pin = Pin(endpoint, NATIVE_SIGNATURE.name, memory_size=sizes[version])
        batchers.set_pins({setup.seating.models[0]: {version: pin}})

    async def play_it():
        nonlocal batchers
        batchers = Batchers(setup.make_codecs(), 4)
        publish(0)
        await play_game(setup, GameRequest(0, tuple(POWERS)), batchers, outlet)
        await batchers.close()

    outlet, batchers = Publishing(), None
    run(play_it())
    game = zlib_to_proto(outlet.items[-1], SavedGame)
    batch = make_batch([game])
    versions = batch.versions[:, 0].tolist()
    narrow, without, again = map(versions.index, (2, 3, 4))
    expected = np.zeros((len(batch), 7, 3))
    expected[:narrow] = expected_states(game, 3)[:narrow]
    expected[narrow:without, :, :2] = expected_states(game, 2, narrow)[: without - narrow]
    expected[again:, :, :2] = expected_states(game, 2, again)[:-1]
    assert 1 in versions
    np.testing.assert_allclose(batch.memory, expected, atol=1e-5)
    joined = Batch.join(make_batch([partial]) for partial in outlet.items[:-1])
    np.testing.assert_array_equal(joined.memory, batch.memory)


@pytest.mark.parametrize(
    ("signature", "model"), [(NATIVE_SIGNATURE, scoring_model), (SAMPLE_ORDERS, sampling_model)]
)
def test_a_search_gives_each_position_the_memory_of_the_line_that_leads_to_it(
    fake, signature, model
):
    asked = set()

    def counting(inputs):
        asked.update(zip(inputs["phase"][:, 0], inputs["memory"][:, 0, 0], strict=True))
        return model(inputs) | {"next_memory": inputs["memory"] + 1}

    fake.signature, fake.model = recurrent(signature, SIZE), counting
    # The two armies cannot meet, so nothing is dislodged, and each season is one phase on.
    start = state_bytes(
        "S1901M", {"FRANCE": ["A GAS"], "RUSSIA": ["A MOS"]}, {"FRANCE": ["PAR"], "RUSSIA": ["MOS"]}
    )
    options = {"power_assignments": "FRANCE", "initial_state_bytes": start}
    settings = {"search_depth": 2, "search_simulations": 8, "search_candidates": 2}
    game = play_on(fake, ["search", "hold"], options, max_nb_years=1, **settings)
    assert {(0, 0), (1, 1)} <= asked <= {(0, 0), (1, 1), (2, 2)}
    assert make_batch([game]).memory[:2, 0, 0].tolist() == [0, 1]


def test_seats_with_settings_of_their_own_share_their_models_memory(fake):
    roots = []

    def noting(inputs):
        roots.extend(inputs["memory"][(inputs["phase"] == (1, 0, 0)).all(axis=1)])
        return sampling_model(inputs)

    fake.signature, fake.model = recurrent(SAMPLE_ORDERS, SIZE), noting
    searches = [f"search(search_simulations={count})" for count in (2, 3)]
    players = ["model", "model(temperature=0.5)", *searches] + ["hold"] * 3
    game = play_on(fake, players, max_nb_years=1, search_candidates=2, search_depth=1)
    expected = expected_states(game, SIZE)
    np.testing.assert_allclose(make_batch([game]).memory, expected[:-1], atol=1e-5)
    # Every line reaches the autumn from the same spring, and each search asks about it again.
    np.testing.assert_allclose(roots, [expected[1]] * len(roots), atol=1e-5)


def test_choose_orders_carries_the_memory_or_says_that_it_needs_it(server):
    saved, hparams = play_on(server), {"serving": server.address}
    expected, memory = expected_states(saved, SIZE), None
    for phase_ix, phase in enumerate(saved.phases[:3]):
        game = Game(phase.state)
        decision = choose_orders("model", game, "ITALY", 1, hparams=hparams, memory=memory)
        memory = decision.next_memory
        assert decision.value == pytest.approx(expected[phase_ix, 4, 0], abs=1e-5)
        np.testing.assert_allclose(memory, expected[phase_ix + 1], atol=1e-5)
    for wrong, message in [
        (None, r"has a memory, .* numpy.zeros\(\(7, 3\)\)"),
        (np.zeros((7, 2)), r"shape \[7, 3\], and is given one of \[7, 2\]"),
        (np.zeros((1, 7, 3)), r"this one has the shape \[1, 7, 3\]"),
        (np.full((7, 3), np.nan), "finite"),
    ]:
        with pytest.raises(InputError, match=message):
            choose_orders("model", game, "ITALY", 1, hparams=hparams, memory=wrong)
    assert choose_orders("random", game, "ITALY", 1).next_memory is None
    with pytest.raises(InputError, match="has no memory"):
        choose_orders("random", game, "ITALY", 1, memory=memory)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda memory, _: memory * np.float32("nan"), "is not finite"),
        (lambda memory, _: memory[:, :, :2], r"has the shape \[1, 7, 2\], not \[1, 7, 3\]"),
        (lambda memory, _: memory[:, 0], r"has the shape \[1, 3\]"),
        (lambda memory, _: np.float64(memory), "is not of type float32"),
    ],
)
def test_a_next_memory_that_cannot_be_given_back_is_a_bad_answer(server, change, message):
    spoil(server, change)
    with pytest.raises(GameError, match=f"version 1 .* output 'next_memory' {message}"):
        play_on(server)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("left", "kept"), [(1, 1), (3e38, 0)])
def test_a_bad_versions_state_is_kept_unless_a_sound_version_fails_on_it_too(server, left, kept):
    model, game = ModelRef("player", False), Game()

    def publish(batchers, version, gain):
        server.versions["player"] = version
        server.model = lambda inputs: (
            simple_model(inputs) | {"next_memory": np.float32(inputs["memory"] * gain)}
        )
        pin = Pin(Endpoint(server.address, "player", version), NATIVE_SIGNATURE.name, 0, SIZE)
        batchers.set_pins({model: {version: pin}})

    async def ask():
        troubles = asyncio.Queue()
        batchers = Batchers([LOGITS], 4, troubles.put_nowait)
        publish(batchers, 1, np.inf)
        memory = np.full((7, SIZE), left, np.float32)
        asked = batchers.ask(model, Query(game, (), 1, {}), Question(core_of(game), [1], 0), memory)
        assert (await troubles.get()).version == 1
        publish(batchers, 2, 2)
        answer = await asyncio.wait_for(asked, 60)
        await batchers.close()
        assert troubles.empty()
        return answer

    answer = run(ask())
    assert answer.origin.version == 2
    assert (answer.memory == kept).all()


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        (recurrent(NATIVE_SIGNATURE, None), "with a fixed H"),
        (recurrent(NATIVE_SIGNATURE, 2000), "a game of 100 years .* has room for 1500"),
        (
            dataclasses.replace(recurrent(NATIVE_SIGNATURE, 3), outputs=NATIVE_SIGNATURE.outputs),
            "no output 'next_memory'",
        ),
    ],
)
def test_a_memory_that_cannot_be_kept_is_refused_before_play(fake, signature, message):
    fake.signature = signature
    with pytest.raises(InputError, match=message):
        play_on(fake, max_nb_years=100)
    (findings,) = check.check_player("model", {"serving": fake.address, "max_nb_years": 100})
    assert (findings.failed, fake.batches) == ([SIGNATURE], [])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("change", "failed"),
    [
        (lambda memory, _: memory, None),
        (lambda memory, _: memory[:, :, :2], SHAPES),
        (lambda memory, inputs: memory + inputs["memory"][:1], AMONG_OTHERS),
        (lambda _, inputs: inputs["memory"] * 8 + 1, FINITE),  # after 24 phases
    ],
)
def test_check_tries_a_model_with_its_own_memory(server, monkeypatch, change, failed):
    monkeypatch.setattr(check, "_SECONDS_TO_TIME", 0.001)
    spoil(server, change)
    (findings,) = check.check_player("model", {"serving": server.address, "max_nb_years": 6})
    assert findings.memory_size == SIZE
    if failed:
        assert failed in findings.failed
        assert failed == FINITE or "next_memory" in findings.faults[failed]
    else:
        assert findings.faults == dict.fromkeys(PROPERTIES)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("size", 0, "size should be 1 to 4096"),
        ("values", b"12345", "7 times 3 numbers a phase"),
        ("values", np.full(21, np.inf, "<f4").tobytes(), "not finite"),
        ("first_phase_ix", 1, "phases that the game does not have"),
    ],
)
def test_a_record_with_a_damaged_memory_is_not_stored(server, field, value, message):
    game = play_on(server, max_nb_years=1)
    check_game(game, follows_rules=True)
    setattr(game.memories[0], field, value)
    with pytest.raises(InputError, match=message):
        check_game(game, follows_rules=False)


def test_a_model_without_memory_has_no_bytes_of_it_and_stays_in_the_core(fake, monkeypatch):
    given, give = [], ModelSeats.give
    monkeypatch.setattr(ModelSeats, "give", lambda *both: given.append(give(*both)))
    game = play_on(fake)
    batch = make_batch([game])
    assert (len(given), len(game.memories), batch.memory.nbytes) == (1, 0, 0)
    assert "memory" not in batch.inputs | batch.steps()
