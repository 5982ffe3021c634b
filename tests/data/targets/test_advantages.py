import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diplo_gen import InputError, SavedGame, get_advantage_fn
from tests.games import read_json


def game_of(rewards, values, is_partial):
    game = SavedGame(is_partial_game=is_partial)
    game.rewards["FRANCE"].value.extend(rewards)
    for value in values:
        game.phases.add().state_value["FRANCE"] = value
    return game


def test_estimators_match_the_textbook_column(reference_data):
    for case in read_json(reference_data / "dipnet/advantages.json")["cases"]:
        estimator = get_advantage_fn(case["estimator"], **case["params"])
        if case["method"] == "get_returns":
            found = estimator.get_returns(
                case["rewards"], case["state_values"], case["last_state_value"]
            )
            assert found == pytest.approx(case["textbook"], abs=1e-5), case["id"]
            continue
        stored = case["game"]
        values = stored["stored_state_value"]
        if stored["is_partial_game"]:  # DipNet stores a copy of the value before in its place.
            values[-1] = case["true_last_state_value"]
        game = game_of(stored["rewards"], values, stored["is_partial_game"])
        for name, found in estimator.get_targets(game, "FRANCE")._asdict().items():
            assert found == pytest.approx(case["textbook"][name], abs=1e-5), case["id"]


numbers = st.floats(-20, 20)


@given(
    st.lists(st.tuples(numbers, numbers), max_size=40),
    numbers,
    st.floats(0, 1),
    st.floats(0, 1),
    st.integers(1, 50),
)
def test_estimators_equal_their_forward_sums(steps, last, gamma, decay, horizon):
    rewards, values = [r for r, _ in steps], [*(v for _, v in steps), last]
    costs, end = [reward - 0.25 for reward in rewards], len(steps)

    def n_step(t, n):
        stop = min(t + n, end)
        return (
            sum(gamma**k * r for k, r in enumerate(costs[t:stop]))
            + gamma ** (stop - t) * values[stop]
        )

    def gae(t):
        errors = (n_step(k, 1) - values[k] for k in range(t, end))
        return values[t] + sum((gamma * decay) ** k * error for k, error in enumerate(errors))

    formulas = {
        "monte_carlo": lambda t: n_step(t, end),
        "n_step": lambda t: n_step(t, horizon),
        "gae": gae,
        "v_trace": lambda t: costs[t] + gamma * gae(t + 1),
    }
    params = {"gamma": gamma, "lambda_": decay, "nb_steps": horizon, "penalty_per_phase": 0.25}
    for name, formula in formulas.items():
        found = get_advantage_fn(name, **params).get_returns(rewards, values[:-1], last)
        assert found == pytest.approx([formula(t) for t in range(end)], abs=1e-8), name


def test_v_trace_caps_the_importance_ratios():
    v_trace = get_advantage_fn("v_trace", gamma=1, lambda_=1, p_bar=2, c_bar=1)
    game = game_of([1, 1], [0, 0, 0], is_partial=False)
    targets = v_trace.get_targets(game, "FRANCE", log_ratios=[math.log(4), math.log(0.5)])
    assert targets.value_target == pytest.approx([2 * 1 + 1 * 0.5, 0.5])
    assert targets.reward_target == pytest.approx([1.5, 1])


@pytest.mark.parametrize(
    ("params", "named"), [({"gama": 1}, "gamma"), ({"nb_steps": 0}, "nb_steps")]
)
def test_a_bad_parameter_is_named(params, named):
    with pytest.raises(InputError, match=named):
        get_advantage_fn("n_step", **params)
