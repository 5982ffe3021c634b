import dataclasses

import numpy as np
import pytest

from diplo_gen import InputError, make_batch, order_vocabulary, proto_to_zlib, read_games
from tests.fake_serving import simple_model
from tests.games import POWERS, count_transitions, dipnet_games, lists, play
from tests.play.episode.test_partials import play_in_parts


def arrays(batch):
    return {field.name: getattr(batch, field.name) for field in dataclasses.fields(batch)}


def chosen_orders(batch, row, power):
    vocabulary = order_vocabulary()
    return [
        vocabulary[i] for i in batch.orders[row][batch.choice_powers[row] == POWERS.index(power)]
    ]


def test_a_batch_holds_what_the_model_saw_and_gives_back_the_log_probs(fake):
    seen = []
    fake.model = lambda inputs: seen.append(inputs) or simple_model(inputs)
    saved = play("model", hparams={"serving": fake.address, "temperature": 0.7, "max_nb_years": 15})
    batch = make_batch([saved])
    assert len(batch) == len(seen)
    for row, inputs in enumerate(seen):
        for name, (array,) in inputs.items():
            own = batch.inputs[name][row]
            np.testing.assert_array_equal(own[: len(array)] if own.ndim else own, array)

    logits = simple_model(batch.inputs)["logits"] / batch.temperatures[:, :1]
    totals = np.logaddexp.reduce(np.where(batch.options(), logits[:, None], -np.inf), axis=2)
    is_real = batch.choice_powers >= 0
    recomputed = np.take_along_axis(logits, batch.choices, 1) - totals
    np.testing.assert_allclose(recomputed[is_real], batch.log_probs[is_real], atol=1e-4)
    assert is_real.sum() == sum(len(own.tokens) for p in saved.phases for own in p.policy.values())
    assert batch.may_waive.any()
    assert (batch.versions == 1).all()


def test_targets_are_the_records_and_only_the_learners():
    saved = play("dumbbot", hparams={"mode": "supervised", "power": "ITALY"})
    batch, slot = make_batch([saved]), POWERS.index("ITALY")
    assert batch.mask.sum() == count_transitions(saved, ["ITALY"])
    assert batch.rewards[:, slot].tolist() == lists(saved.rewards)["ITALY"]
    assert batch.returns[:, slot].tolist() == lists(saved.returns)["ITALY"]
    values = [phase.state_value["ITALY"] for phase in saved.phases]
    assert (batch.values[:, slot].tolist(), batch.next_values[:, slot].tolist()) == (
        values[:-1],
        values[1:],
    )
    assert batch.done.tolist() == [False] * (len(batch) - 1) + [True]
    for name in ("is_learner", "mask", "values", "rewards", "returns"):
        assert not np.delete(getattr(batch, name), slot, axis=1).any()
    assert set(batch.choice_powers.flat) == {-1, slot}
    for row, phase in enumerate(saved.phases[:-1]):
        assert chosen_orders(batch, row, "ITALY") == list(phase.orders["ITALY"].value)
    assert make_batch([saved], powers=POWERS).mask.sum() == count_transitions(saved)


def test_full_compact_and_partial_records_give_the_same_rows():
    saved, _ = play_in_parts()
    _, updates = play_in_parts(hparams={"record": "compact", "update_phases": 2})
    whole, parts = make_batch([proto_to_zlib(saved)]), make_batch(p for _, p in updates)
    assert parts.game_ix[-1] == len(updates) - 1
    for name, array in arrays(whole).items():
        if name not in ("game_ix", "game_ids", "game_keys", "returns", "is_cut_short"):
            np.testing.assert_array_equal(getattr(parts, name), array, err_msg=name)


def test_dipnets_games_become_batches(reference_data):
    for name, saved in dipnet_games(reference_data).items():
        batch = make_batch([proto_to_zlib(saved)])
        assert batch.mask.sum() == count_transitions(saved)
        assert not batch.next_values[-1].any()
        for row, phase in enumerate(saved.phases[:-1]):
            assert batch.board_state[row].ravel().tolist() == phase.state.board_state
            if name == "stub_game":
                drawn = [order_vocabulary()[token] for token in phase.policy["RUSSIA"].tokens]
                assert chosen_orders(batch, row, "RUSSIA") == drawn


def test_human_games_become_batches(reference_data):
    batch = make_batch(read_games(reference_data / "human/games.jsonl.gz"))
    assert batch.done.sum() == 29
    is_real = batch.choice_powers >= 0
    assert np.take_along_axis(batch.options(), batch.choices[:, :, None], 2)[is_real].all()
    assert is_real.sum() > 15_000


def test_a_large_batch_takes_over_the_memory_of_one_that_is_gone_and_of_no_other():
    first, second = ([proto_to_zlib(play("random", game_number=n))] * 100 for n in range(2))
    batch = make_batch(first)
    expected = {name: array.copy() for name, array in arrays(batch).items()}
    kept, address = batch.board_state[5:], batch.candidates.ctypes.data
    assert batch.search_policy.nbytes > 2**20
    batch.search_policy[:] = batch.candidates[:] = 1
    del batch
    make_batch(second)
    np.testing.assert_array_equal(kept, expected["board_state"][5:])
    batches = [make_batch(first) for _ in range(3)]
    assert address in [array.ctypes.data for it in batches for array in arrays(it).values()]
    for again in batches:
        np.testing.assert_equal(arrays(again), expected)


def test_no_games_give_an_empty_batch_and_two_maps_an_error():
    assert make_batch([]).board_state.shape == (0, 81, 35)
    with pytest.raises(InputError, match="one map"):
        make_batch([play(), play(hparams={"map": "standard_france_austria"})])
