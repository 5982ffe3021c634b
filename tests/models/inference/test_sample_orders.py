import numpy as np
import pytest

from diplo_gen import (
    Game,
    InputError,
    RunError,
    choose_orders,
    make_batch,
    order_vocabulary,
    read_games,
    sampling_inputs,
)
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from tests.drawing_model import drawing_model
from tests.fake_serving import simple_model
from tests.games import POWERS, play, replay, state_bytes, without_ids


@pytest.fixture
def drawing(fake):
    fake.signature, fake.model = SAMPLE_ORDERS, drawing_model
    return fake


def chosen_orders(steps, row, power):
    places = steps["step_starts"][row, power] + steps["choices"][row, 0, power]
    ids = steps["options"][row, places[steps["weights"][row, 0, power] > 0]]
    return [order_vocabulary()[it] for it in ids]


def test_the_steps_offer_each_legal_order_of_each_unit():
    for phase, game in replay(play("dumbbot", hparams={"max_nb_years": 6})):
        inputs, legal = sampling_inputs([game]), game.get_all_possible_orders()
        names = [order_vocabulary()[it] for it in inputs["options"][0]]
        for slot, power in enumerate(POWERS):
            count = inputs["step_counts"][0, slot]
            spans = zip(inputs["step_starts"][0, slot], inputs["step_sizes"][0, slot], strict=True)
            offered = [sorted(names[start : start + size]) for start, size in spans][:count]
            by_place = [sorted(legal[loc]) for loc in game.get_orderable_locations(power)]
            if phase.name.endswith("A"):
                assert count == abs(inputs["builds_due"][0, slot])
                assert offered == [sorted(set().union(*by_place))] * count
            else:
                assert sorted(offered) == sorted(by_place)


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_teacher_forcing_gives_back_the_request_and_the_log_probs(drawing, temperature):
    seen = []
    drawing.model = lambda inputs: seen.append(inputs) or drawing_model(inputs)
    hparams = {"serving": drawing.address, "temperature": temperature, "max_nb_years": 10}
    saved = play("model", hparams=hparams)
    steps = make_batch([saved]).steps()
    assert "A" in {phase.name[-1] for phase, _ in replay(saved)} or not temperature
    for row, (inputs, phase) in enumerate(zip(seen, saved.phases[:-1], strict=True)):
        for name in inputs.keys() - {"uniforms", "temperature"}:
            sent = inputs[name][0]
            np.testing.assert_array_equal(steps[name][row][tuple(map(slice, sent.shape))], sent)
        for slot, power in enumerate(POWERS):
            given = [it for it in chosen_orders(steps, row, slot) if it != "WAIVE"]
            assert given == list(phase.orders[power].value)
    assert (steps["temperature"] == np.float32(temperature or 1)).all()
    assert steps["log_probs"].any() == steps["is_sampled"].any() == bool(temperature)
    followed = drawing_model(steps)["log_probs"]
    assert followed.any()  # Greedy play can be imitated too.
    np.testing.assert_allclose(followed * bool(temperature), steps["log_probs"], atol=1e-5)


def test_a_seed_decides_the_game(drawing):
    first, again, other = (
        without_ids(play("model", hparams={"serving": drawing.address, "seed": seed}))
        for seed in (1, 1, 2)
    )
    assert first == again
    assert first.phases[0].orders != other.phases[0].orders


@pytest.mark.slow
def test_imported_orders_come_in_the_order_of_the_steps(reference_data):
    batch = make_batch(read_games(reference_data / "human/games.jsonl.gz"))
    steps = batch.steps()
    for row, slot in np.argwhere(batch.mask):
        listed = batch.orders[row, batch.choice_powers[row] == slot]
        assert chosen_orders(steps, row, slot) == [order_vocabulary()[it] for it in listed]


@pytest.mark.parametrize(
    ("spoiled", "cause"),
    [
        (lambda out: {"choices": out["choices"] + 200}, "step 0.*'choices'"),
        (lambda out: {"choices": out["choices"] * 0 - 1}, "step 0.*'choices'"),
        (lambda out: {"choices": out["choices"][..., :1]}, "'choices'.*shape"),
        (lambda out: {"log_probs": out["log_probs"] * np.nan}, "step 0.*'log_probs'"),
        (lambda out: {"values": out["values"][:, :6]}, "values"),
    ],
)
def test_a_bad_answer_names_the_model_the_version_and_the_output(drawing, spoiled, cause):
    drawing.model = lambda inputs: (out := drawing_model(inputs)) | spoiled(out)
    with pytest.raises((InputError, RunError), match=cause) as caught:
        play("model", hparams={"serving": drawing.address})
    assert "version 1" in str(caught.value)
    assert "player" in str(caught.value)


def test_two_builds_in_one_province_are_refused(drawing):
    def first_options(inputs):
        outputs = drawing_model(inputs)
        return outputs | {"choices": 0 * outputs["choices"]}

    drawing.model = first_options
    start = state_bytes("W1901A", {}, {"RUSSIA": ["STP", "MOS"]})
    with pytest.raises((InputError, RunError), match="step 1"):
        play("model", hparams={"serving": drawing.address}, initial_state_bytes=start)


def test_the_next_version_may_have_the_other_signature(fake):
    asked = []

    def either(inputs):
        asked.append("options" in inputs)
        if len(asked) == 3:
            fake.signature, fake.versions["player"] = SAMPLE_ORDERS, 2
        return (drawing_model if asked[-1] else simple_model)(inputs)

    fake.model = either
    saved = play("model", hparams={"serving": fake.address})
    assert (asked[0], asked[-1]) == (False, True)
    assert [saved.phases[it].model_versions["ITALY"] for it in (0, -2)] == [1, 2]


def test_an_adapter_that_is_given_is_obeyed(drawing):
    with pytest.raises(InputError, match=NATIVE_SIGNATURE.name):
        play("model", hparams={"serving": drawing.address, "adapter": "native"})


def test_search_weighs_whole_sets_that_the_model_drew_in_one_pass(drawing):
    seen = []
    drawing.model = lambda inputs: seen.append(drawing_model(inputs) | inputs) or seen[-1]
    hparams = {"serving": drawing.address, "max_nb_years": 1, "search_candidates": 3}
    saved = play("search", hparams=hparams | {"search_simulations": 2})
    root, slot = seen[0], POWERS.index("RUSSIA")
    drawn = root["options"][0, root["step_starts"][0, slot] + root["choices"][0, :, slot]].tolist()
    steps = make_batch([saved]).steps(of_search=True)
    weighed = steps["options"][
        0, steps["step_starts"][0, slot, :4] + steps["choices"][0, :, slot, :4]
    ]
    weights = steps["weights"][0, :, slot, 0]
    assert weights.sum() == pytest.approx(1)
    assert all(orders in drawn for orders in weighed[weights > 0].tolist())
    assert not seen[1]["step_counts"].any()  # Of the positions reached it wants only the values.


def test_choose_orders_shows_a_model_the_previous_orders_and_changes_nothing(drawing):
    seen = []
    drawing.model = lambda inputs: seen.append(inputs) or drawing_model(inputs)
    game = Game()
    game.set_orders("FRANCE", ["A PAR - BUR"])
    game.process()
    before, hparams = game.get_state(), {"serving": drawing.address}
    first, again = (choose_orders("model", game, "france", 3, hparams=hparams) for _ in range(2))
    assert first == again
    assert (len(first.log_probs), first.value) == (3, 3)
    assert seen[0]["prev_orders_state"].any()
    assert (game.get_state(), game.get_orders("FRANCE")) == (before, [])
    assert game.set_orders("FRANCE", first.orders) == []
