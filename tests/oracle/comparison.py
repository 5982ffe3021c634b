"""Draws a game's settings, plays it, and compares the product's numbers with the oracle's."""

import json
import queue
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from diplo_gen import SavedGame, get_advantage_fn, make_batch, read_games
from tests.games import lists, play
from tests.oracle import calculation as oracle
from tests.oracle import cast
from tests.oracle.calculation import POWERS

PLAYERS = ["model", "dumbbot", "random", "hold", "tests.oracle.cast:Hopeful"]
PLAYERS += ["tests.play.own_players:OwnRandom", "search"]
SETTINGS = {
    "reward_fn": [*reversed(oracle.REWARDS), "tests.oracle.cast:PaysForUnits"],
    "advantage_fn": ["gae", "monte_carlo", "n_step", "v_trace", "tests.oracle.cast:OneStep"],
    "gamma": [0.9, 0.99, 1.0, 0.0],
    "lambda_": [0.9, 0.3, 1.0, 0.0],
    "nb_steps": [2, 1, 15],
    "c_bar": [1.0, 0.6],
    "p_bar": [1.0, 0.8, 2.0],
    "penalty_per_phase": [0.0, 0.25],
    "mode": ["self-play", "supervised", "league"],
    "update_phases": [3, 0, 1, 7],
    "temperature": [1.0, 0.5, 0.0],
    "nb_thrashing_states": [0, 2],
    "max_nb_years": [3, 2, 6],
}
STARTS = ["crumbling", "beginning", "random_opening", "nearly_won", "duel"]


@dataclass
class Case:
    players: list
    hparams: dict
    start: str
    declarations: list
    is_imported: bool
    share_of_rows: float
    seed: int


@st.composite
def cases(draw):
    hparams = {name: draw(st.sampled_from(options)) for name, options in SETTINGS.items()}
    reward = hparams["reward_fn"]
    truthful = {name: hparams[name] for name in ("gamma", "penalty_per_phase")}
    truthful |= {"reward_id": oracle.REWARDS.index(reward)} if reward in oracle.REWARDS else {}
    declarations = [{}, truthful, {"gamma": 0.75}, {"reward_id": 5}, {"penalty_per_phase": 0.5}]
    nb_players = draw(st.sampled_from([2, 1, 7]))
    return Case(
        draw(st.lists(st.sampled_from(PLAYERS), min_size=nb_players, max_size=nb_players)),
        hparams,
        draw(st.sampled_from(STARTS)),
        draw(st.lists(st.sampled_from(declarations), min_size=1, max_size=3)),
        draw(st.sampled_from([False] * 4 + [True])),
        draw(st.sampled_from([1.0, 0.7])),
        draw(st.integers(0, 2**16)),
    )


def play_case(case, model):
    """The complete game, and its partial games with their counts of transitions."""
    hparams, players = case.hparams | {"seed": case.seed, "record": "compact"}, case.players
    if case.start == "duel":
        hparams, players = hparams | {"map": "standard_france_austria"}, players[:2]
    if hparams["mode"] == "league":
        hparams, players = hparams | {"league": "latest=1,dumbbot=1,random=1"}, ["model"]
    if case.start == "random_opening":
        hparams["start_strategy"] = case.start
    if {"model", "search"} & set(players):
        hparams["serving"] = model.address
    if "search" in players:
        hparams |= {"search_simulations": 2, "search_candidates": 2}
    start = {"crumbling": cast.CRUMBLING, "nearly_won": cast.NEARLY_WON}.get(case.start)
    model.begin(case.declarations)
    updates = queue.Queue()
    game = play(players, hparams=hparams, initial_state_bytes=start, update_queue=updates)
    return game, [(count, SavedGame.FromString(data)) for _, count, data in updates.queue]


def imported(*games):
    """Through MILA's JSON, which has only positions and orders. All get one id."""
    with tempfile.TemporaryDirectory() as folder:
        for number, game in enumerate(games):
            phases = [
                {
                    "name": it.name,
                    "state": {"units": lists(it.state.units), "centers": lists(it.state.centers)},
                    "orders": lists(it.orders),
                    "results": lists(it.results),
                }
                for it in game.phases
            ]
            text = json.dumps({"id": "same", "map": game.map, "phases": phases})
            Path(folder, f"{number}.json").write_text(text)
        return list(read_games(folder))


def same(found, expected, what):
    assert list(found) == pytest.approx(list(expected), abs=2e-4, rel=1e-5), what


def compare(case, model):
    game, updates = play_case(case, model)
    mode = case.hparams["mode"]
    if case.is_imported:
        other = play("random", hparams={"map": game.map, "max_nb_years": 1, "seed": case.seed})
        games = [[it] for it in imported(game, other)]
    else:
        compare_meaning(game, case, model)
        games = [[partial for _, partial in updates] or [game]]
        compare_message(game, mode)
    for count, partial in updates:
        assert count == oracle.count_transitions(partial, POWERS), "transitions"
    for messages in games:
        for message in messages:
            compare_message(message, mode)
    compare_vtrace(games, mode, case)


def compare_meaning(game, case, model):
    """The oracle takes these from the game, so they are checked against what was asked for."""
    asked = case.hparams | ({"gamma": 0.8} if ":" in case.hparams["advantage_fn"] else {})
    assert game.meaning.reward == asked["reward_fn"]
    for name in ("advantage_fn", "gamma", "lambda_", "nb_steps", "c_bar", "p_bar"):
        assert getattr(game.meaning, name) == asked[name], name
    assert game.meaning.penalty_per_phase == asked["penalty_per_phase"]
    for index, phase in enumerate(game.phases):
        for power, version in phase.model_versions.items():
            span = oracle.span_at(game, power, index)
            assert (span.version, int(span.digest, 16)) == (version, 2**64 - version)
            names = ("gamma", "reward_id", "penalty_per_phase")
            stated = {name: getattr(span, name) for name in names if span.HasField(name)}
            assert stated == pytest.approx(model.declared_by(version))


def compare_message(game, mode):
    batch, new = make_batch([game]), slice(game.start_phase_ix, None)
    learners, steps = oracle.learners(game, mode), batch.steps()
    assert batch.mask.sum() == oracle.count_transitions(game, learners), "transitions"
    assert (steps["temperature"] > 0).all(), "temperature"
    for slot, power in enumerate(POWERS):
        weights = steps["weights"][:, 0, slot].sum(axis=1)
        if power in game.rewards:
            same(game.rewards[power].value, oracle.rewards(game, power), "rewards")
            same(game.returns[power].value, oracle.returns(game, power), "returns")
        if power not in learners:
            assert not batch.is_learner[:, slot].any(), "transitions"
            assert not weights.any(), "transitions"
            continue
        values, alive = oracle.values(game, power), [it.state for it in game.phases[:-1]]
        expected = {
            "mask": oracle.gave_orders(game, power),
            "is_alive": [oracle.is_alive(state, power) for state in alive],
            "has_value": [it is not None for it in values[:-1]],
            "has_next_value": [it is not None for it in values[1:]],
            "is_cut_short": [oracle.is_cut_short(game, power)] * len(alive),
        }
        for name, flags in expected.items():
            assert getattr(batch, name)[:, slot].tolist() == flags[new], name
        assert (weights[batch.mask[:, slot]] > 0).all(), "weights"
        same(batch.rewards[:, slot], oracle.rewards(game, power)[new], "rewards")
        same(batch.returns[:, slot], oracle.returns(game, power)[new], "returns")
        for name, own in (("value", values[:-1]), ("next_value", values[1:])):
            usable = getattr(batch, f"{name}s")[:, slot] * getattr(batch, f"has_{name}")[:, slot]
            same(usable, [it or 0 for it in own[new]], name)
        if ":" not in game.meaning.advantage_fn:
            again = get_advantage_fn(game.meaning.advantage_fn).get_targets(game, power)
            same(again.reward_target, oracle.returns(game, power), "get_targets")


def compare_vtrace(games, mode, case):
    """On some of the rows, shuffled, with made-up present values and ratios."""
    random = np.random.default_rng(case.seed)
    owners = np.array([number for number, messages in enumerate(games) for _ in messages])
    batch = make_batch(message for messages in games for message in messages)
    batch = batch[random.permutation(len(batch))[: round(case.share_of_rows * len(batch))]]
    present, log_ratios = random.normal(size=(2, len(batch), 7))
    found = batch.vtrace(present, log_ratios)
    for number, messages in enumerate(games):
        rows = np.flatnonzero(owners[batch.game_ix] == number)
        phases, learners = batch.phase_ix[rows].tolist(), oracle.learners(messages[0], mode)
        for slot, power in enumerate(POWERS):
            if power not in learners:
                assert not found.advantages[rows, slot].any(), "v-trace"
                continue
            by_phase = (
                dict(zip(phases, it[rows, slot], strict=True)) for it in (present, log_ratios)
            )
            expected = oracle.learners_vtrace(messages, power, *by_phase)
            same(found.advantages[rows, slot], (expected[it][0] for it in phases), "v-trace")
            same(found.values[rows, slot], (expected[it][1] for it in phases), "v-trace")
