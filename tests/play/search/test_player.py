import asyncio
from collections import Counter
from random import Random

import numpy as np
import pytest

from diplo_gen import (
    Game,
    generate_trajectory,
    get_reward_fn,
    make_batch,
    model_inputs,
    order_vocabulary,
    proto_to_zlib,
    read_games,
)
from diplo_gen.base.errors import GameError
from diplo_gen.engine import _core
from diplo_gen.engine.game import core_of
from diplo_gen.play.search.decisions import draw_orders
from tests.commands import diplo_gen
from tests.games import POWERS, lists, play, replay, run, state_bytes, without_ids
from tests.onnx_models import write_player
from tests.play.episode.outlets import play_and_resume

VOCABULARY = order_vocabulary()
SEVENTEEN = "BRE PAR MAR SPA POR BEL HOL LON LVP EDI NWY SWE DEN KIE ROM TUN NAP".split()


def search(fake, players=("search", "model"), power="FRANCE", start=None, reward=None, **hparams):
    hparams = {"serving": fake.address, "max_nb_years": 1, "search_simulations": 4} | hparams
    options = {"power_assignments": power, "initial_state_bytes": start}
    return play(list(players), reward, hparams=hparams, **options)


def distribution(details):
    return {tuple(VOCABULARY[t] for t in own.tokens): own.probability for own in details.order_sets}


def knows_nothing(inputs):
    logits = np.zeros(inputs["candidates"].shape, np.float32)
    return {"logits": logits, "values": np.zeros((len(logits), 7), np.float32)}


@pytest.mark.parametrize("temperature", [0, 0.5, 1])
def test_the_recorded_probabilities_are_the_searchs(fake, temperature):
    saved = search(fake, ["search"], temperature=temperature, max_nb_years=2, search_candidates=4)
    assert {phase.name[-1] for phase in saved.phases} >= {"M", "A"}
    for phase, game in replay(saved):
        assert set(phase.search) == {p for p in POWERS if game.get_orderable_locations(p)}
        for power, details in phase.search.items():
            chances = distribution(details)
            assert len({tuple(sorted(own)) for own in chances}) == len(details.order_sets) <= 4
            assert sum(chances.values()) == pytest.approx(1)
            played = tuple(VOCABULARY[token] for token in phase.policy[power].tokens)
            assert [o for o in played if o != "WAIVE"] == lists(phase.orders)[power]
            if temperature == 0:
                assert chances[played] == max(chances.values())
                expected = 1
            else:
                weights = {own: chance ** (1 / temperature) for own, chance in chances.items()}
                expected = weights[played] / sum(weights.values())
            assert np.exp(sum(phase.policy[power].log_probs)) == pytest.approx(expected, abs=1e-4)


def test_sets_are_drawn_as_often_as_their_log_probs_say():
    random, sets = Random(0), [([1, 2], 0.5), ([1, 3], 0.25), ([4, 2], 0.25), ([5, 5], 0.0)]
    counts = Counter()
    for _ in range(3000):
        orders, log_probs = draw_orders(sets, 1, random)
        counts[(*orders, *np.exp(log_probs).round(3))] += 1 / 3000
    expected = {(1, 2, 0.75, 0.667): 0.5, (1, 3, 0.75, 0.333): 0.25, (4, 2, 0.25, 1): 0.25}
    assert counts == pytest.approx(expected, abs=0.03)


def test_a_sharp_policy_still_gives_different_candidates_and_its_favourite_first():
    ids = model_inputs([Game()])["candidates"][0]
    logits = np.array([20 * VOCABULARY[token].endswith(" H") for token in ids], np.float32)
    branches = _core.Branches(core_of(Game()), logits, 6, 1.0, 0)
    for power, counts in zip(POWERS, branches.draw_counts(), strict=True):
        sets = branches.order_sets(power)
        assert len(set(map(tuple, sets))) == 6
        assert all(VOCABULARY[token].endswith(" H") for token in sets[0])
        assert counts == [6, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_a_win_that_takes_a_supported_attack(fake, seed):
    """Germany can bounce a lone army out of Munich, and cannot reach a supporter."""
    fake.model = knows_nothing
    units = {"FRANCE": ["A BUR", "A RUH"], "GERMANY": ["A SIL"]}
    start = state_bytes("F1905M", units, {"FRANCE": SEVENTEEN, "GERMANY": ["MUN"]})
    settings = {"search_candidates": 256, "search_simulations": 40, "max_nb_years": 6}
    saved = search(fake, start=start, reward="SumOfSquares", seed=seed, **settings)
    wins = [("A BUR - MUN", "A RUH S A BUR - MUN"), ("A BUR S A RUH - MUN", "A RUH - MUN")]
    details = saved.phases[0].search["FRANCE"]
    assert sum(distribution(details)[win] for win in wins) > 0.9
    assert details.value > 0.9 * 34
    assert (saved.done_reason, len(saved.phases)) == ("game_engine", 2)


def test_a_win_two_phases_off_takes_depth_two(fake):
    fake.model = knows_nothing
    start = state_bytes("S1905M", {"FRANCE": ["A PIC"]}, {"FRANCE": SEVENTEEN})
    settings = {"start": start, "reward": "SumOfSquares", "max_nb_years": 7}
    shallow, deep = (
        search(fake, search_depth=depth, search_simulations=80, **settings) for depth in (1, 2)
    )
    assert shallow.phases[0].search["FRANCE"].value == 0
    assert distribution(deep.phases[0].search["FRANCE"])["A PIC - BUR",] > 0.95
    assert [phase.name for phase in deep.phases] == ["S1905M", "F1905M", "COMPLETED"]


def test_a_leaf_is_worth_its_reward_and_its_discounted_value(fake):
    fake.model = lambda inputs: knows_nothing(inputs) | {"values": values_by_season(inputs)}

    def values_by_season(inputs):
        return np.repeat(10 * inputs["phase"][:, :1], 7, axis=1).astype(np.float32)

    start = state_bytes("S1901M", {"FRANCE": ["A GAS"]}, {"FRANCE": ["PAR"]})
    settings = {"gamma": 0.5, "penalty_per_phase": 0.1, "search_simulations": 200}
    phase = search(fake, start=start, search_candidates=20, **settings).phases[0]
    assert phase.search["FRANCE"].value == pytest.approx(0.5 - 0.1 + 0.5 * 10, abs=0.01)
    assert phase.state_value["FRANCE"] == 0


@pytest.mark.parametrize(
    ("declared", "expected"), [({}, -0.1 / (1 - 0.5)), ({"penalty_per_phase": 0.0}, 0)]
)
def test_a_power_that_goes_out_is_worth_its_penalties_whatever_the_model_says(
    fake, declared, expected
):
    def hopeful(inputs):
        outputs = knows_nothing(inputs)
        stated = {name: np.float32([it] * len(outputs["values"])) for name, it in declared.items()}
        return outputs | stated | {"values": outputs["values"] + 10}

    fake.model = hopeful
    start = state_bytes("W1901A", {"FRANCE": ["A GAS"], "ITALY": ["A ROM"]}, {"ITALY": ["ROM"]})
    settings = {"gamma": 0.5, "penalty_per_phase": 0.1, "search_simulations": 200}
    phase = search(fake, start=start, max_nb_years=5, **settings).phases[0]
    assert phase.search["FRANCE"].value == pytest.approx(expected, abs=0.06)


def test_a_users_reward_function_is_searched_like_a_built_in_one(fake):
    class Own:
        name = "mix_proportional_custom_int_unit"
        get_reward = get_reward_fn(name).get_reward

    own, built_in = without_ids(search(fake, reward=Own())), without_ids(search(fake))
    assert (own.phases, own.returns) == (built_in.phases, built_in.returns)
    assert own.meaning.reward.endswith("Own")
    assert own.meaning.reward_id < -1


def test_searches_share_batches_which_change_nothing(fake):
    hparams = {"serving": fake.address, "seed": 1, "max_nb_years": 1, "search_simulations": 2}

    async def together():
        games = [
            generate_trajectory(["search", "hold"], None, None, hparams=hparams, game_number=n)
            for n in range(8)
        ]
        return await asyncio.gather(*games)

    games = run(together())
    assert max(size for _, size in fake.batches) > 2 * 8  # more than one simulation has
    alone = play(["search", "hold"], hparams=hparams, game_number=5)
    assert without_ids(alone) == without_ids(games[5])


def test_a_game_taken_over_from_its_partials_ends_the_same(fake):
    hparams = {"serving": fake.address, "players": "search,model", "search_simulations": 2}
    whole, resumed = play_and_resume(hparams)
    assert whole.phases[0].search
    assert resumed == whole


def test_a_batch_has_the_searchs_marginals_and_values(fake):
    saved = search(fake, ["search"] * 3 + ["model"] * 4, record="compact")
    batch = make_batch([proto_to_zlib(saved)])
    for row, phase in enumerate(saved.phases[:-1]):
        expected = Counter()
        for power, details in phase.search.items():
            assert batch.search_values[row, POWERS.index(power)] == details.value
            for orders, chance in distribution(details).items():
                expected.update(dict.fromkeys(orders, chance))
        assert batch.has_search[row].tolist() == [power in phase.search for power in POWERS]
        for token, marginal in zip(batch.candidates[row], batch.search_policy[row], strict=True):
            if VOCABULARY[token] != "WAIVE":
                assert marginal == pytest.approx(expected[VOCABULARY[token]], abs=1e-5)
    others = make_batch([saved], saved.assigned_powers[3:])
    assert batch.has_search[0].sum() == 3
    assert not any(a.any() for a in (others.has_search, others.search_policy, others.search_values))


def test_values_that_are_not_finite_are_an_error(fake):
    nans = lambda inputs: np.full((len(inputs["phase"]), 7), np.nan, np.float32)  # noqa: E731
    fake.model = lambda inputs: knows_nothing(inputs) | {"values": nans(inputs)}
    with pytest.raises(GameError, match="values are not finite"):
        search(fake)


@pytest.mark.slow
def test_run_searches_with_a_model_by_path_on_a_map_of_two_powers(tmp_path):
    write_player(tmp_path / "model")
    flags = ["--players=search:model,model:model", "--map=standard_france_austria", "--workers=1"]
    flags += ["--search-depth=3", "--max-nb-years=2", "--num-games=2", "--out=run"]
    done = diplo_gen("run", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    first, second = read_games(tmp_path / "run")
    for game in (first, second):
        assert game.players[0] == f"search:{tmp_path / 'model'}"
        assert {power for phase in game.phases for power in phase.search} == {
            game.assigned_powers[0]
        }
