import logging
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diplo_gen import (
    Decision,
    Game,
    GameError,
    InputError,
    SavedGame,
    choose_orders,
    get_advantage_fn,
    get_reward_fn,
    make_batch,
)
from diplo_gen.data.targets.values import given_values
from diplo_gen.play.episode import model_spans
from tests.games import POWERS, dipnet_games, play, without_ids
from tests.light_serving import light_serving
from tests.oracle.cast import CRUMBLING, DeclaringModel, Hopeful
from tests.play.episode.outlets import play_and_resume
from tests.play.episode.test_partials import play_in_parts
from tests.play.own_players import OwnRandom


@pytest.fixture
def model():
    with light_serving(DeclaringModel()) as served:
        served.begin([{}])
        yield served


def without_meaning(game):
    """As a release before 0.2.0 would have written it."""
    old = SavedGame.FromString(game.SerializeToString())
    for name in ("meaning", "models", "cut_short"):
        old.ClearField(name)
    for phase in old.phases:
        for power, centers in phase.state.centers.items():
            if power not in phase.state_value:
                phase.state_value[power] = 3.5 if phase.model_versions else len(centers.value)
    return old


def test_an_estimator_takes_what_it_was_not_given_from_the_hparams():
    estimator = get_advantage_fn("n_step", nb_steps=2)
    game = play(Hopeful(), None, estimator, {"gamma": 0.5, "nb_steps": 9})
    assert (game.meaning.gamma, game.meaning.nb_steps) == (0.5, 2)
    named = {"advantage_fn": "n_step", "gamma": 0.5, "nb_steps": 2}
    assert game.returns == play(Hopeful(), hparams=named).returns


def test_a_reward_with_parameters_is_not_the_one_that_its_id_names(model):
    model.begin([{"reward_id": 8}])
    plain, small = (
        play("model", get_reward_fn("SumOfSquares", **given), hparams={"serving": model.address})
        for given in ({"pot_size": 34}, {"pot_size": 1})
    )
    assert (plain.meaning.reward, plain.meaning.reward_id) == ("sum_of_squares_reward", 8)
    assert small.meaning.reward == "sum_of_squares_reward(pot_size=1)"
    assert make_batch([plain]).has_value.any()
    assert not make_batch([small]).has_value.any()
    assert 0 <= make_batch([small]).returns.min() < make_batch([small]).returns.max() < 1


def test_a_model_that_declares_one_users_reward_does_not_fit_another(model):
    rewards = [get_reward_fn("SumOfSquares", pot_size=size) for size in (1, 2)]
    model.begin([{"reward_id": make_batch([play("hold", rewards[0])]).reward_id[0]}])
    games = (play("model", reward, hparams={"serving": model.address}) for reward in rewards)
    assert [make_batch([game]).has_value.any() for game in games] == [True, False]


def test_two_objects_of_one_class_are_one_player_only_if_they_hold_the_same():
    class Weighted(OwnRandom):
        def __init__(self, weights):
            self.weights = weights

    new, old = np.ones(3), np.zeros(3)
    seatings = [Weighted(new), Weighted(old)], [Weighted(new) for _ in POWERS], [Weighted(old)]
    assert [len(play(players).learner_powers) for players in seatings] == [1, 7, 7]


def test_games_that_share_an_id_and_a_seed_are_told_apart():
    games = [play("dumbbot"), play("random")]
    games[1].id = games[0].id
    (mixed,) = make_batch(games).minibatches(1000, shuffle=True, seed=0)
    arrays, mask = mixed.sequences(100)
    assert [len({*own}) for own in arrays["game_ix"]] == [1, 1]
    assert mask.sum() == len(mixed)


def test_a_probability_in_the_place_of_its_logarithm_stops_the_game():
    with pytest.raises(GameError, match=r"get_orders gave a log-probability above 0"):
        play(Spoiler("log_prob", 0.7))


def test_targets_of_another_gamma_do_not_bootstrap_from_the_games_values():
    game = play(Hopeful())
    rewards = np.array(game.rewards["ITALY"].value)
    found = get_advantage_fn("gae", gamma=0.5).get_targets(game, "ITALY").reward_target
    assert found[0] == pytest.approx(rewards @ 0.5 ** np.arange(len(rewards)))


def test_vtrace_refuses_to_bootstrap_from_a_number_of_another_gamma(model):
    game, updates = play_in_parts("model", {"serving": model.address, "update_phases": 4})
    part, whole = make_batch([updates[0][1]]), make_batch([game])
    with pytest.raises(InputError, match=r"gamma 0\.99 .* asked for 0\.9 "):
        part.vtrace(part.values, gamma=0.9)
    assert part.vtrace(part.values, gamma=0.99, lambda_=0.5).values.any()
    assert whole.vtrace(whole.values, gamma=0.9).values.any()


def test_vtrace_supplies_no_gamma_for_a_game_that_states_none():
    game = play("dumbbot")
    new, old = make_batch([game]), make_batch([without_meaning(game)])
    with pytest.raises(InputError, match="does not state its gamma"):
        old.vtrace(old.values)
    np.testing.assert_allclose(old.vtrace(old.values, gamma=0.99), new.vtrace(new.values), 1e-5)
    with pytest.raises(InputError, match="whole games"):
        old[:3].vtrace(old.values[:3], gamma=0.99)


@pytest.mark.parametrize("player", ["dumbbot", "model", Hopeful()])
def test_an_older_games_fillers_are_not_taken_for_values(model, player):
    hparams = {"serving": model.address} if player == "model" else {}
    game = play(player, hparams=hparams, initial_state_bytes=CRUMBLING)
    new, old = make_batch([game]), make_batch([without_meaning(game)])
    assert not new.has_value.all()
    for name in ("values", "has_value", "next_values", "has_next_value"):
        np.testing.assert_array_equal(getattr(old, name), getattr(new, name), name)
    assert given_values(without_meaning(game)) == given_values(game)


def test_dipnets_scripted_players_have_no_values_and_its_models_do(reference_data):
    batches = {name: make_batch([game]) for name, game in dipnet_games(reference_data).items()}
    stub = batches["stub_game"]
    assert stub.has_value[stub.has_policy].all()
    assert not all(batch.has_value.any() for batch in batches.values())


def test_a_game_that_is_taken_over_remembers_whose_values_were_foreign(model):
    model.REQUESTS_A_VERSION = 1000
    model.begin([{"gamma": 0.5}])
    hparams = {"serving": model.address}
    first, again = play_and_resume(hparams)
    assert without_ids(again) == without_ids(first)

    _, mixed = play_and_resume(hparams, lambda: model.begin([{"gamma": 0.99}]))
    spans = [(span.first_phase_ix, span.has_foreign_values) for span in mixed.models]
    assert spans == [(0, True), (3, False)]
    assert make_batch([mixed]).has_value.all(axis=1).tolist()[:4] == [False] * 3 + [True]


def test_a_game_that_was_in_play_at_an_upgrade_does_not_bootstrap_from_its_old_fillers():
    first, again = play_and_resume({"players": "dumbbot"}, rewrite=without_meaning)
    assert without_ids(again) == without_ids(first)


def test_the_log_says_once_which_setting_would_spare_the_cuts(model, caplog):
    model_spans._log_once.cache_clear()
    model.begin([{"gamma": 0.5}])
    with caplog.at_level(logging.WARNING):
        play("model", hparams={"serving": model.address})
        assert not caplog.messages
        _, updates = play_in_parts("model", {"serving": model.address, "update_phases": 4})
    assert list(updates[0][1].cut_short) == POWERS
    assert ["gamma 0.5, not 0.99" in message for message in caplog.messages] == [True]


def test_a_player_without_a_value_gives_none():
    assert choose_orders("dumbbot", Game(), "FRANCE").value is None
    assert choose_orders(Hopeful(), Game(), "FRANCE").value is not None


class Spoiler(OwnRandom):
    """A player, reward and estimator in one, with one number of the caller's."""

    def __init__(self, place, number):
        self.numbers = dict.fromkeys(PLACES, 0.0) | {place: number}

    def get_orders(self, turn):
        orders, own = super().get_orders(turn), self.numbers
        return Decision(orders, [own["log_prob"]] * len(orders), own["value"], own["draw_prob"])

    def get_reward(self, *_):
        return self.numbers["reward"]

    def get_returns(self, rewards, *_):
        return [self.numbers["return"]] * len(rewards)


PLACES = ["reward", "return", "value", "log_prob", "draw_prob"]


@settings(max_examples=60)
@given(st.sampled_from(PLACES), st.sampled_from([math.nan, math.inf, -math.inf, -1e39, 3e38, -2]))
def test_no_number_that_is_not_finite_is_stored(place, number):
    own = Spoiler(place, number)
    estimator = own if place == "return" else None
    try:
        game = play(own, own, estimator, {"max_nb_years": 1})
    except GameError as error:
        message = str(error)
    else:
        message = ""
        floats = [it for it in make_batch([game]).as_dict().values() if it.dtype.kind == "f"]
        assert all(np.isfinite(it).all() for it in floats)
    if not abs(number) < 3.4e38:
        assert "not finite" in message
    assert number != -2 or bool(message) == (place == "draw_prob")
