from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

from diplo_gen import model_inputs, order_vocabulary
from tests.games import POWERS, lists, play, replay, state_bytes


def recompute_log_probs(phase, power, logit_of, temperature):
    """From nothing but the record and the logits, by the documented rule."""
    legal, vocabulary = lists(phase.possible_orders), order_vocabulary()
    due = phase.state.builds[power]
    open_locs = set(due.homes or (unit[2:5] for unit in phase.state.units[power].value))
    for token in phase.policy[power].tokens:
        order = vocabulary[token]
        locs = open_locs if due.count else [order[2:5]]
        choices = sorted({choice for loc in locs for choice in legal[loc]})
        open_locs.discard(order[2:5])
        logits = np.array([logit_of[choice] for choice in choices], np.float64)
        if temperature == 0:
            assert logit_of[order] == pytest.approx(logits.max(), abs=1e-4)
            yield 0.0
        else:
            yield logit_of[order] / temperature - np.logaddexp.reduce(logits / temperature)


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [0, 0.3, 1, 2.5])
def test_the_record_and_the_model_give_the_recorded_log_probs(serving, model_folder, temperature):
    model = tf.saved_model.load(model_folder / "1").signatures["serving_default"]
    hparams = {"serving": serving, "temperature": temperature, "max_nb_years": 10}
    saved, vocabulary = play("model", hparams=hparams), order_vocabulary()
    for phase, game in replay(saved):
        inputs = model_inputs([game])
        outputs = {name: tensor.numpy()[0] for name, tensor in model(**inputs).items()}
        logit_of = {
            vocabulary[t]: x
            for t, x in zip(inputs["candidates"][0], outputs["logits"], strict=True)
        }
        assert dict(phase.model_versions) == dict.fromkeys(POWERS, 1)
        assert [phase.state_value[p] for p in POWERS] == pytest.approx(outputs["values"], abs=1e-4)
        for power in POWERS:
            policy, due = phase.policy[power], phase.state.builds[power].count
            assert len(policy.tokens) == (abs(due) or len(game.get_orderable_locations(power)))
            expected = recompute_log_probs(phase, power, logit_of, saved.kwargs[power].temperature)
            assert list(policy.log_probs) == pytest.approx(list(expected), abs=1e-3)
            drawn = [vocabulary[token] for token in policy.tokens]
            if phase.name.endswith("M"):
                legal = lists(phase.possible_orders)
                for order, is_first in zip(drawn, policy.is_first_choice, strict=True):
                    behind = max(logit_of[other] for other in legal[order[2:5]]) - logit_of[order]
                    assert behind < 1e-4 if is_first else behind > 0
            assert list(phase.orders[power].value) == [o for o in drawn if o != "WAIVE"]


@pytest.mark.slow
def test_builds_are_drawn_without_replacement_as_often_as_their_log_probs_say(fake):
    start = state_bytes("W1901A", {}, {"RUSSIA": ["STP", "MOS"]})
    hparams = {"serving": fake.address, "max_nb_years": 1, "temperature": 5}
    counts, chances, locs = Counter(), {}, set()
    for number in range(400):
        saved = play("model", hparams=hparams, initial_state_bytes=start, game_number=number)
        policy = saved.phases[0].policy["RUSSIA"]
        assert len(set(policy.locs)) == 2
        locs.update(policy.locs)
        counts[tuple(policy.tokens)] += 1
        chances[tuple(policy.tokens)] = np.exp(sum(policy.log_probs))
    assert locs == {"STP", "MOS", "WAIVE_0", "WAIVE_1"}
    assert sum(chances.values()) == pytest.approx(1, abs=0.03)
    for draws, chance in chances.items():
        assert counts[draws] / 400 == pytest.approx(chance, abs=4 * (chance / 400) ** 0.5)


def test_a_model_by_path_gets_an_embedded_server_of_its_own(model_folder, serving):
    by_path = play([f"model:{model_folder / '1'}", "random"])
    by_address = play(["model", "random"], hparams={"serving": serving})
    assert [p.orders for p in by_path.phases] == [p.orders for p in by_address.phases]
    assert list(by_path.phases[0].model_versions) == by_path.assigned_powers[:1]
