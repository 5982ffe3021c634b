import numpy as np
import pytest

from diplo_gen import Batch, InputError, make_batch
from tests.games import play
from tests.play.episode.test_partials import play_in_parts


@pytest.fixture(scope="module")
def games():
    return [play("dumbbot", game_number=number, hparams={"max_nb_years": 6}) for number in range(3)]


def assert_same_rows(ours, theirs):
    for name, array in theirs.as_dict().items():
        if name != "game_ix":
            np.testing.assert_array_equal(getattr(ours, name), array, err_msg=name)


def keys_of(batch):
    return list(zip(batch.game_ids.tolist(), batch.phase_ix.tolist(), strict=True))


def test_rows_say_where_they_are_from_and_can_be_picked(games):
    batch = make_batch(games)
    keys = [(game.id, ix) for game in games for ix in range(len(game.phases) - 1)]
    assert keys_of(batch) == keys
    assert keys_of(batch[-1]) == keys[-1:]
    assert keys_of(batch[2:9:3]) == keys_of(batch[[2, 5, 8]]) == keys[2:9:3]
    assert batch[batch.done].game_ids.tolist() == [game.id for game in games]
    assert len(batch[[]]) == 0


def test_joined_batches_are_the_batch_of_all_their_games(games):
    joined = Batch.join(make_batch([game]) for game in games)
    assert_same_rows(joined, make_batch(games))
    assert joined.game_ix.tolist() == make_batch(games).game_ix.tolist()
    duel = make_batch([play(hparams={"map": "standard_france_austria"})])
    with pytest.raises(InputError, match="different maps"):
        Batch.join([joined, duel])


def test_minibatches_hold_each_row_once(games):
    batch = make_batch(games)
    parts = list(batch.minibatches(16, shuffle=True, seed=1))
    assert {len(part) for part in parts[:-1]} == {16}
    shuffled = keys_of(Batch.join(parts))
    assert shuffled != keys_of(batch)
    assert sorted(shuffled) == sorted(keys_of(batch))
    with pytest.raises(InputError, match="size"):
        batch.minibatches(0)


def test_sequences_run_across_partial_games_and_stop_at_a_gap(games):
    saved, updates = play_in_parts(hparams={"update_phases": 2})
    parts = [part for _, part in updates]
    arrays, mask = make_batch(parts[::-1]).sequences(5)
    assert arrays["phase_ix"][mask].tolist() == list(range(len(saved.phases) - 1))
    assert mask[:-1].all()
    np.testing.assert_array_equal(arrays["board_state"][mask], make_batch([saved]).board_state)

    arrays, mask = make_batch(games[:1])[[0, 1, 2, 4, 5]].sequences(3, stride=2)
    stretches = [own[real].tolist() for own, real in zip(arrays["phase_ix"], mask, strict=True)]
    assert stretches == [[0, 1, 2], [2], [4, 5]]


def test_sequences_keep_each_copy_of_a_stretch_that_was_drawn_twice():
    _, updates = play_in_parts(hparams={"update_phases": 4})
    first, second = (part for _, part in updates[1:3])
    batch = make_batch([second, first, second, second])
    arrays, mask = batch.sequences(8)
    stretches = [own[real].tolist() for own, real in zip(arrays["phase_ix"], mask, strict=True)]
    assert stretches == [list(range(4, 12)), list(range(8, 12)), list(range(8, 12))]


def test_the_flat_form_has_the_options_of_the_mask(games):
    batch = make_batch([*games, play(hparams={"max_nb_years": 10})])
    flat, firsts = batch.flat(), np.cumsum(batch.candidate_counts) - batch.candidate_counts
    rows, places = np.nonzero(batch.choice_powers >= 0)
    choices, candidates = np.nonzero(batch.options()[rows, places])
    pairs = zip(flat["option_choices"].tolist(), flat["option_candidates"].tolist(), strict=True)
    assert sorted(pairs) == list(zip(choices, firsts[rows[choices]] + candidates, strict=True))
    assert flat["chosen"].tolist() == (firsts[rows] + batch.choices[rows, places]).tolist()
    assert batch.may_waive.any()


def test_vtrace_on_policy_gives_the_discounted_rewards_of_each_game(games):
    batch = make_batch(games)
    values = np.random.default_rng(0).normal(size=batch.values.shape)
    expected = batch.rewards.astype(np.float64)
    for row in np.flatnonzero(~batch.done)[::-1]:
        expected[row] += 0.9 * expected[row + 1]
    targets = batch.vtrace(values, gamma=0.9, lambda_=1, penalty_per_phase=0)
    np.testing.assert_allclose(targets.values, expected, atol=1e-4)
    np.testing.assert_allclose(targets.advantages, expected - values, atol=1e-4)
    unlikely = batch.vtrace(values, np.full(values.shape, -50.0))
    np.testing.assert_allclose(unlikely.values, values, atol=1e-4)
    with pytest.raises(InputError, match="shape"):
        batch.vtrace(values[1:])
