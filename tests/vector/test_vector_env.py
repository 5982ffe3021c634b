import collections
import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from diplo_gen import (
    Game,
    InputError,
    VectorEnv,
    make_ndarray,
    order_vocabulary,
    read_games,
    sampling_inputs,
)
from tests.drawing_model import drawing_model
from tests.games import POWERS, lists, play
from tests.light_serving import DrawingServing, light_serving
from tests.oracle import calculation as oracle
from tests.vector.playing import Counting, as_lists, play_at_random, rewards_by_game

ORDERS = order_vocabulary()
WINTER = {
    "name": "W1901A",
    "units": {"FRANCE": [], "ITALY": ["A ROM", "A VEN", "F NAP"]},
    "centers": {"FRANCE": ["BRE", "PAR"], "ITALY": ["ROM"]},
}


class Winter:
    def __init__(self, hparams):
        pass

    def draw(self, random, version):
        game = Game()
        game.set_state(WINTER)
        return game


def orders_chosen(inputs, choices, row, power):
    slot = POWERS.index(power)
    places = (inputs["step_starts"] + choices)[row, slot, : inputs["step_counts"][row, slot]]
    return [ORDERS[number] for number in inputs["options"][row, places]]


def check_inputs(inputs, games):
    expected = sampling_inputs(games, [0.5])
    assert inputs.keys() == expected.keys()
    for name, array in expected.items():
        assert (inputs[name].dtype, inputs[name].shape) == (array.dtype, array.shape), name
        assert name == "uniforms" or (inputs[name] == array).all(), name


@pytest.mark.parametrize("map_name", ["standard", "standard_france_austria"])
def test_it_plays_game_for_game_as_game_does(map_name):
    env = VectorEnv(12, map=map_name, max_nb_years=12, temperature=0.5)
    inputs, games = env.reset(1), [Game(map_name) for _ in range(12)]
    kinds, nb_ended = set(), 0
    for _ in range(60):
        check_inputs(inputs, games)
        choices = env.random_choices()
        for row, game in enumerate(games):
            assert env.game(row).get_state() == game.get_state()
            for power in game.powers:
                assert game.set_orders(power, orders_chosen(inputs, choices, row, power)) == []
            kinds.add(game.process().name[-1])
        inputs, _, done, info = env.step(choices)
        assert done.tolist() == [game.get_current_phase() == "S1913M" for game in games]
        centers = [[len(game.get_centers().get(power, ())) for power in POWERS] for game in games]
        assert info["centers"].tolist() == centers
        if done.any():
            check_inputs(info["final_inputs"], [games[row] for row in np.flatnonzero(done)])
        assert len(info["final_inputs"]["uniforms"]) == done.sum()
        games = [Game(map_name) if over else game for game, over in zip(games, done, strict=True)]
        nb_ended += done.sum()
    assert nb_ended >= 12
    assert kinds >= ({"M", "R", "A"} if map_name == "standard" else {"M", "A"})


def test_a_model_gets_what_it_gets_when_served_and_so_plays_the_same_games(tmp_path):
    class Watched(DrawingServing):
        def answer(self, inputs):
            requests.append({name: make_ndarray(tensor) for name, tensor in inputs.items()})
            return super().answer(inputs)

    hparams = {"seed": 5, "max_nb_years": 5, "temperature": 0.8, "start_strategy": "random_opening"}
    players, requests, seen = ["model", "dumbbot", "model", *["random"] * 4], [], []
    with VectorEnv(1, players=players, out=tmp_path, **hparams) as env:
        inputs, nb_ended = env.reset(), 0
        while nb_ended < 2:
            seen.append(inputs)
            inputs, _, done, _ = env.step(drawing_model(inputs)["choices"])
            nb_ended += done.sum()
    with light_serving(Watched()) as model:
        hparams["serving"] = model.address
        served = [play(players, hparams=hparams, game_number=number) for number in range(2)]
    assert as_lists(requests[-len(seen) :]) == as_lists(seen)
    for ours, theirs in zip(read_games(tmp_path), served, strict=True):
        assert ours.assigned_powers == theirs.assigned_powers
        assert ours.learner_powers == theirs.learner_powers
        assert [lists(it.orders) for it in ours.phases] == [
            lists(it.orders) for it in theirs.phases
        ]


@pytest.mark.parametrize("reward", [*oracle.REWARDS, "tests.oracle.cast:PaysForUnits"])
def test_the_rewards_are_the_oracles_with_and_without_a_record(reward, tmp_path):
    hparams = {"reward_fn": reward, "max_nb_years": 3, "nb_thrashing_states": 2, "seed": 2}
    hparams |= {"start_strategy": "tests.vector.playing:Edges", "players": "model,hold"}
    with VectorEnv(16, out=tmp_path, record="compact", **hparams) as env:
        story = play_at_random(env, 12)
    assert as_lists(play_at_random(VectorEnv(16, **hparams), 12)) == as_lists(story)
    paid, games = rewards_by_game(story[1:]), list(read_games(tmp_path))
    assert {game.done_reason for game in games} == {"game_engine", "phase_limit", "thrashed"}
    for game in games:
        expected = [oracle.rewards(game, power, reward) for power in POWERS]
        np.testing.assert_allclose(paid[game.game_number].T, expected, atol=1e-5)
    reasons = [reason for *_, info in story[1:] for reason in info["done_reason"] if reason]
    assert reasons == [game.done_reason for game in games]


def test_a_power_that_is_not_on_the_map_is_paid_nothing():
    env = VectorEnv(
        2, map="standard_germany_italy", max_nb_years=1, reward_fn="PlusOneMinusOneReward"
    )
    paid = rewards_by_game(play_at_random(env, 3, seed=1)[1:])
    assert paid[0].sum(0).tolist() == env.is_learner[0].tolist() == [0, 0, 0, 1, 1, 0, 0]


def test_a_truncation_pays_no_final_reward_and_an_ending_wins_over_it():
    for max_nb_years, is_ending in ((2, False), (1, True)):
        env = VectorEnv(3, max_nb_years=max_nb_years, truncate_after=2, reward_fn="NbCentersReward")
        holds = np.zeros_like(env.reset(1)["step_sizes"])
        assert not env.step(holds)[2].any()
        inputs, rewards, done, info = env.step(holds)
        assert done.all()
        assert info["terminated"].tolist() == (~info["truncated"]).tolist() == [is_ending] * 3
        assert info["done_reason"].tolist() == ["phase_limit" * is_ending] * 3
        assert rewards.sum(1).tolist() == [22 * is_ending] * 3
        assert info["final_inputs"]["phase"].tolist() == [[0, 0, 1]] * 3
        assert inputs["phase"].tolist() == [[0, 0, 0]] * 3


@pytest.mark.slow
def test_a_seed_decides_the_games_at_any_number_of_threads():
    def story(threads, seed):
        players = ["model", "model", "dumbbot", "random", "easy", "responder", "hold"]
        env = VectorEnv(70, threads=threads, players=players, max_nb_years=2, auto_draw=True)
        return as_lists(play_at_random(env, 9, seed))

    assert story(1, 3) == story(2, 3) == story(5, 3) != story(2, 4)
    assert story(1, None) != story(1, None)


@pytest.mark.parametrize("threads", [1, 3])
def test_new_games_fit_in_whether_their_lists_are_the_longest_or_not(threads):
    starts = [{"kind": f"{__name__}:Winter", "weight": 30}, "tests.vector.playing:Edges"]
    env = VectorEnv(60, threads=threads, start_strategy=starts, max_nb_years=2, temperature=0.5)
    env.reset(1)
    is_widened = set()
    for _ in range(16):
        inputs, _, done, _ = env.step(env.random_choices())
        check_inputs(inputs, [env.game(row) for row in range(60)])
        if done.any() and not done.all():
            lengths = (inputs["options"] > 0).sum(1)
            is_widened.add(bool(lengths[done].max() > lengths[~done].max()))
    assert is_widened == {False, True}


def test_a_reward_cannot_replace_the_games_that_other_threads_are_reading(monkeypatch):
    env = VectorEnv(40, threads=2, reward_fn="tests.vector.playing:Counting")
    env.reset(1)
    monkeypatch.setattr(Counting, "get_reward", lambda *arguments: env.reset())
    with pytest.raises(InputError, match="in the middle of a step"):
        env.step(env.random_choices())
    assert len(env.reset()["phase"]) == 40


def test_reset_goes_on_to_new_games_unless_it_is_given_a_seed():
    env = VectorEnv(4, start_strategy="random_opening", seed=7)
    first, second, again = (as_lists(play_at_random(env, 2, seed)) for seed in (None, None, 7))
    assert first == again != second


def test_arrays_that_it_has_returned_never_change_and_yours_to_change():
    env, twin = VectorEnv(400, max_nb_years=1), VectorEnv(400, max_nb_years=1)
    kept = [play_at_random(env, 3, seed=1), env.is_learner, env.random_choices()]
    row_of_a_dropped_batch = env.step(env.random_choices())[0]["board_state"][5]
    copies = as_lists([kept, row_of_a_dropped_batch])
    play_at_random(env, 4, seed=2)
    assert as_lists([kept, row_of_a_dropped_batch]) == copies

    twin.reset(1)
    for array in [*env.reset(1).values(), env.is_learner]:
        array.fill(1)
    for _ in range(2):
        inputs, *_, info = step = env.step(env.random_choices())
        assert as_lists(step) == as_lists(twin.step(twin.random_choices()))
        for array in [*inputs.values(), info["game_number"], info["is_learner"]]:
            array.fill(1)


@pytest.mark.parametrize(
    ("power", "picks", "message"),
    [
        ("FRANCE", [0, 4], "step 1 of FRANCE in W1901A is 4, but there are 4 options"),
        ("FRANCE", [-1, 0], "step 0 of FRANCE in W1901A is -1"),
        ("FRANCE", [2**32, 3], "step 0 of FRANCE in W1901A is 2147483647"),
        ("ITALY", [1, 1], "step 1 of ITALY in W1901A is 1, but .* has an order already"),
    ],
)
def test_a_bad_choice_is_refused_by_game_and_power_and_no_game_moves(power, picks, message):
    env, twin = (VectorEnv(40, threads=2, start_strategy=f"{__name__}:Winter") for _ in range(2))
    env.reset(1)
    twin.reset(1)
    good = twin.random_choices()
    bad = env.random_choices().astype(np.int64)
    bad[[21, 37], POWERS.index(power)] = picks
    with pytest.raises(InputError, match=f"^game 21: the choice at {message}"):
        env.step(bad)
    assert as_lists(env.step(good)) == as_lists(twin.step(good))


def test_choices_are_not_read_for_bots_or_past_the_steps():
    env, twin = (VectorEnv(8, players="model,dumbbot", power="italy") for _ in range(2))
    env.reset(1)
    twin.reset(1)
    choices = twin.random_choices()
    assert (env.is_learner == (np.array(POWERS) == "ITALY")).all()
    padded = np.full((8, 1, 7, 9), -5)
    padded[:, 0, 4, :3] = choices[:, 4, :3]
    assert as_lists(env.step(padded)) == as_lists(twin.step(choices))


def test_an_array_of_another_shape_or_type_is_refused():
    env = VectorEnv(2)
    with pytest.raises(InputError, match="call reset"):
        env.step(np.zeros((2, 7, 4), np.int32))
    env.reset()
    for shape in [(2, 7, 3), (1, 7, 4), (2, 4), (2, 2, 7, 4), ()]:
        with pytest.raises(InputError, match=re.escape(f"{list(shape)}, not [2, 7, 4]")):
            env.step(np.zeros(shape, np.int32))
    for choices in (np.zeros((2, 7, 4)), None, [[1], []]):
        with pytest.raises(InputError, match="choices should be"):
            env.step(choices)
    assert env.game(-1).get_current_phase() == "S1901M"


def test_random_choices_are_uniform_among_the_open_options():
    env = VectorEnv(100, start_strategy=f"{__name__}:Winter")
    inputs, counts = env.reset(1), collections.Counter()
    for choices in (env.random_choices() for _ in range(48)):
        counts.update(tuple(orders_chosen(inputs, choices, row, "FRANCE")) for row in range(100))
    builds = ["A BRE B", "F BRE B", "A PAR B", "WAIVE"]
    chances = {}
    for first in builds:
        left = [order for order in builds if order == "WAIVE" or order[2:5] != first[2:5]]
        chances |= {(first, second): 1 / 4 / len(left) for second in left}
    assert counts.keys() == chances.keys()
    for orders, chance in chances.items():
        assert abs(counts[orders] - 4800 * chance) < 4 * (4800 * chance) ** 0.5


def test_starts_follow_the_version_that_you_set():
    env = VectorEnv(2, start_strategy="tests.vector.playing:YearOfVersion", truncate_after=1)
    env.reset()
    env.version = np.int64(6)
    for wrong in (-1, 2.5, None):
        with pytest.raises(InputError, match="version should be a whole number from 0"):
            env.version = wrong
    assert env.step(env.random_choices())[0]["phase"][:, 2].tolist() == [6, 6]


def test_after_a_failure_in_mid_step_only_reset_is_taken(monkeypatch):
    env = VectorEnv(2, reward_fn="tests.vector.playing:Counting")
    env.reset()
    monkeypatch.setattr(Counting, "fails", True)
    for message in ("not finite", "call reset"):
        with pytest.raises(InputError, match=message):
            env.step(np.zeros((2, 7, 4), np.int32))
    monkeypatch.undo()
    assert play_at_random(env, 1)[1][1].all()


def test_calls_from_several_threads_take_turns():
    env = VectorEnv(64, threads=2, max_nb_years=2)
    holds = np.zeros_like(env.reset(1)["step_sizes"])
    with ThreadPoolExecutor(4) as pool:
        steps = list(pool.map(env.step, [holds] * 40))
    assert sorted(done.sum() for _, _, done, _ in steps) == [0] * 30 + [64] * 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"nb_games": 0}, "nb_games should be a whole number from 1"),
        ({"nb_games": 10**12}, "nb_games should be"),
        ({"threads": 1.5}, "threads should be"),
        ({"truncate_after": True}, "truncate_after should be"),
        ({"players": "dumbbot"}, "as in model,dumbbot"),
        ({"players": "model,model-1"}, "cannot seat model,model-1"),
        ({"players": "model,hold,easy"}, "there are 3 players"),
        ({"mode": "supervised"}, "leave out mode"),
        ({"players": "model,easy", "learner_seats": 2}, "leave out mode and learner_seats"),
        ({"workers": 2}, "workers has no effect on a VectorEnv"),
        ({"hparams": {"env_constructor": "a:B"}}, "env_constructor has no effect"),
        ({"max_years": 2}, "did you mean 'max_nb_years'"),
    ],
)
def test_a_setting_that_it_cannot_honour_is_refused_and_leaves_no_folder(
    settings, message, tmp_path
):
    with pytest.raises(InputError, match=message):
        VectorEnv(**{"nb_games": 2, "out": tmp_path / "run"} | settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_it_refuses_to_be_copied(duplicate):
    with pytest.raises(TypeError, match="a VectorEnv cannot be copied"):
        duplicate(VectorEnv(1))


def test_it_takes_the_hparams_of_a_whole_run():
    hparams = {"players": "model,easy", "mode": "supervised", "workers": 2, "gamma": 0.5}
    env = VectorEnv(3, hparams, map="standard_france_austria")
    env.reset()
    assert env.is_learner.sum(1).tolist() == [1, 1, 1]
