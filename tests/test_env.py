import copy
import multiprocessing
import pickle
import secrets
from random import Random, SystemRandom

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pettingzoo.test import parallel_api_test, parallel_seed_test

from diplo_gen import HParams, InputError, order_vocabulary
from diplo_gen.env import parallel_env


@pytest.mark.parametrize("map_name", ["standard", "standard_france_austria"])
def test_it_passes_pettingzoos_own_tests(map_name):
    parallel_api_test(parallel_env(map=map_name, max_nb_years=6), num_cycles=400)
    parallel_seed_test(lambda: parallel_env(map=map_name), num_cycles=100)


def test_masked_actions_are_legal_and_the_rewards_add_up_to_the_centres():
    env = parallel_env(max_nb_years=8, reward_fn="NbCentersReward")
    observations, _ = env.reset(seed=3)
    totals, kinds = dict.fromkeys(env.agents, 0.0), set()
    for agent in env.agents:
        env.action_space(agent).seed(3)
    while env.agents:
        assert all(env.observation_space(p).contains(seen) for p, seen in observations.items())
        actions = {p: env.action_space(p).sample(o["action_mask"]) for p, o in observations.items()}
        observations, rewards, terminations, truncations, infos = env.step(actions)
        assert all(info["was_legal"] for info in infos.values())
        totals = {power: totals[power] + rewards[power] for power in totals}
        kinds.add(env.game.get_current_phase()[-1])
    assert kinds >= {"M", "A"}
    assert all(terminations.values())  # A learner must not bootstrap on top of the final reward.
    assert (any(truncations.values()), env.done_reason) == (False, "phase_limit")
    assert totals == {power: len(own) for power, own in env.game.get_centers().items()}


def test_units_are_ordered_alphabetically_and_winter_closes_each_province_that_has_an_order():
    env, texts = parallel_env(), order_vocabulary()

    def allowed(observations):
        return {texts[number] for number in observations["RUSSIA"]["action_mask"].nonzero()[0]}

    observations, _ = env.reset()
    for province in ("MOS", "SEV", "STP", "WAR"):
        assert allowed(observations) == set(env.game.get_all_possible_orders()[province])
        observations, *_, infos = env.step({"RUSSIA": 2**70})
        assert infos["RUSSIA"] == {"was_legal": False}

    state = {"name": "W1901A", "units": {}, "centers": {"RUSSIA": ["MOS", "STP", "WAR"]}}
    env.reset(options={"state": state})
    observations, *_ = env.step({"RUSSIA": texts.index("F STP/NC B")})
    assert allowed(observations) == {"A MOS B", "A WAR B", "WAIVE"}
    observations, *_ = env.step({"RUSSIA": texts.index("WAIVE")})
    assert allowed(observations) == {"A MOS B", "A WAR B", "WAIVE"}
    *_, infos = env.step({"RUSSIA": texts.index("A STP B")})
    assert (infos["RUSSIA"]["was_legal"], infos["ITALY"]["was_legal"]) == (False, True)
    assert env.game.get_units("RUSSIA") == ["F STP/NC"]


def test_an_action_space_draws_what_gymnasiums_does():
    ours = parallel_env().action_space("ITALY")
    theirs = Discrete(ours.n, seed=1)
    ours.seed(1)
    for nb_allowed in [5, 1, 40, 0, 2] * 4:
        mask = np.int8(np.random.default_rng(nb_allowed).permutation(ours.n) < nb_allowed)
        for arguments in ((mask,), ()):
            drawn, expected = ours.sample(*arguments), theirs.sample(*arguments)
            assert (drawn, type(drawn)) == (expected, type(expected))
    with pytest.raises((AssertionError, ValueError), match="0 or 1"):
        ours.sample(2 * mask)
    assert ours == theirs


def test_orders_are_hidden_from_the_others_until_the_phase_is_played():
    env = parallel_env(map="standard_france_austria")
    env.reset()
    ids = order_vocabulary().index
    seen, *_, infos = env.step({"FRANCE": ids("F BRE - MAO"), "AUSTRIA": ids("F BRE - ENG")})
    assert (infos["FRANCE"]["was_legal"], infos["AUSTRIA"]["was_legal"]) == (True, False)
    assert seen["FRANCE"]["observation"]["own_orders"][0] == ids("F BRE - MAO")
    assert not seen["AUSTRIA"]["observation"]["own_orders"].any()
    env.step({})
    assert "F BRE" in env.game.get_units("FRANCE")
    env.step({})
    assert "F MAO" in env.game.get_units("FRANCE")


def test_render_is_the_board_with_the_orders_given_so_far():
    env = parallel_env(render_mode="svg")
    with pytest.raises(InputError, match="reset"):
        env.render()
    env.reset()
    env.step({"FRANCE": order_vocabulary().index("F BRE - MAO")})
    assert 'data-order="F BRE - MAO"' in env.render()._repr_svg_()
    assert env.game.get_orders("FRANCE") == []
    with pytest.raises(InputError, match="render_mode"):
        parallel_env(render_mode="rgb_array")


def step_at_random(env, observations, random):
    actions = {
        p: random.choice(seen["action_mask"].nonzero()[0]) for p, seen in observations.items()
    }
    return env.step(actions)


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_phase_goes_on_alike_and_apart(twin_of):
    env = parallel_env(max_nb_years=4, start_strategy="random_opening")
    observations, _ = env.reset(seed=1)
    for _ in range(9):
        observations, *_ = step_at_random(env, observations, Random(0))
    stories = []
    for own in (twin_of(env), env):
        seen, random, story = observations, Random(1), []
        while own.agents:
            seen, rewards, *_ = step_at_random(own, seen, random)
            assert own.state_space.contains(own.state())
            story.append((own.state().tobytes(), rewards))
        stories.append(story)
    assert stories[0] == stories[1] != []


def later_starts(env):
    return tuple(env.reset() and env.state().tobytes() for _ in range(3))


@pytest.mark.parametrize("seeding", ["never reset", "reset", "reset(seed)", "hparam"])
def test_copies_play_the_same_games_only_if_they_were_seeded(seeding):
    env = parallel_env(start_strategy="random_opening", seed=1 if seeding == "hparam" else None)
    if seeding.startswith("reset"):
        env.reset(np.int64(1) if "seed" in seeding else None)
    copies = [copy.copy(env), pickle.loads(pickle.dumps(env)), pickle.loads(pickle.dumps(env)), env]
    assert len(set(map(later_starts, copies))) == (1 if seeding in ("reset(seed)", "hparam") else 4)


def play_on(env, observations, results):
    random, story = Random(1), []
    while env.agents:
        observations, rewards, *_ = step_at_random(env, observations, random)
        story.append(rewards)
    results.put((story, later_starts(env)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_in_another_process_it_ends_its_game_alike_and_then_draws_its_own(method, monkeypatch):
    env = parallel_env(max_nb_years=3, start_strategy="random_opening")
    observations, *_ = step_at_random(env, env.reset()[0], Random(0))
    # A fork would inherit the seeded stand-in that every test has for this.
    monkeypatch.setattr(secrets, "randbits", SystemRandom().getrandbits)
    context = multiprocessing.get_context(method)
    results = context.Queue()
    child = context.Process(target=play_on, args=(env, observations, results), daemon=True)
    child.start()
    theirs = results.get(timeout=120)
    child.join()
    play_on(env, observations, results)
    ours = results.get()
    assert (ours[0] == theirs[0], ours[1] == theirs[1]) == (True, False)


def test_it_starts_from_a_state_that_is_given_and_edits_of_its_game_count():
    env = parallel_env()
    state = {"name": "F1903M", "units": {"ITALY": ["F ION"]}, "centers": {"ITALY": ["ROM"]}}
    _, infos = env.reset(options={"state": state})
    assert (env.game.get_current_phase(), infos["ITALY"]) == ("F1903M", {"was_legal": True})
    env.game.set_state(state | {"units": {"ITALY": ["F TYS"]}})
    env.game.set_orders("ITALY", ["F TYS - TUN"])
    env.step({})
    assert env.game.get_centers("ITALY") == ["ROM", "TUN"]


@pytest.mark.parametrize("action", [None, "A PAR H", "12", 3.7, np.nan, np.inf, np.array([1, 2])])
def test_an_action_that_is_no_whole_number_is_refused_and_uses_up_no_step(action):
    env = parallel_env()
    observations, _ = env.reset(seed=1)
    legal = {power: seen["action_mask"].argmax() for power, seen in observations.items()}
    with pytest.raises(InputError, match="the action of FRANCE should be an order's id"):
        env.step(legal | {"FRANCE": action})
    with pytest.raises(InputError, match="actions should be a dict by power, not list"):
        env.step(list(legal.values()))
    *_, infos = copy.copy(env).step({power: np.float32(number) for power, number in legal.items()})
    assert all(info["was_legal"] for info in infos.values())


def test_a_setting_that_it_cannot_honour_is_refused():
    for settings in ({"players": "dumbbot"}, {"env_constructor": "a:B"}, {"backplay_window": 2}):
        with pytest.raises(InputError, match="has no effect"):
            parallel_env(**settings)
    assert parallel_env({"players": "dumbbot"}, **HParams().model_dump()).reset()
