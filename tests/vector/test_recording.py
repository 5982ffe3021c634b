import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from diplo_gen import InputError, VectorEnv, make_batch, make_report, read_games
from diplo_gen.generator.run import run_games
from tests.games import POWERS, replay
from tests.oracle.comparison import compare_message
from tests.vector.playing import as_lists, play_at_random, rewards_by_game


@pytest.mark.parametrize("record", ["full", "compact"])
def test_records_replay_and_claim_no_policy_and_no_values(record, tmp_path):
    hparams = {"players": "model,dumbbot", "max_nb_years": 3, "start_strategy": "random_opening"}
    env = VectorEnv(4, out=tmp_path, record=record, gamma=0.5, **hparams)
    steps = play_at_random(env, 12, seed=3)[1:]
    games = list(read_games(tmp_path))  # It is still open.
    env.close()
    learners = [row for *_, done, info in steps for row in info["is_learner"][done].tolist()]
    assert learners == [[power in game.learner_powers for power in POWERS] for game in games] != []
    for game in games:
        assert list(replay(game))
        compare_message(game, "self-play")
        assert game.players == ["diplo_gen:VectorEnv", *["dumbbot"] * 6]
        assert (game.seed, game.meaning.gamma, game.is_compact) == (3, 0.5, record == "compact")
        assert game.previous_movement.name
    batch = make_batch(games)
    assert batch.mask.any()
    assert not (batch.has_policy | batch.has_value).any()
    assert json.loads((tmp_path / "run.json").read_text())["hparams"]["seed"] == 3
    assert make_report(tmp_path)
    with pytest.raises(InputError, match="closed"):
        env.reset()


def test_a_users_reward_is_asked_once_so_the_record_has_what_was_paid(tmp_path):
    with VectorEnv(
        2, out=tmp_path, max_nb_years=1, reward_fn="tests.vector.playing:Counting"
    ) as env:
        paid = rewards_by_game(play_at_random(env, 5)[1:])  # A year has five phases at most.
    recorded = {game.game_number: game.rewards["ITALY"].value for game in read_games(tmp_path)}
    assert recorded.keys() >= {0, 1}
    assert recorded == {number: paid[number][:, 4].tolist() for number in recorded}


def test_a_truncated_game_is_a_partial_one_whose_returns_are_cut_short(tmp_path):
    with VectorEnv(1, out=tmp_path, truncate_after=4) as env:
        paid = rewards_by_game(play_at_random(env, 4, seed=1)[1:])
    assert not list(read_games(tmp_path))
    (game,) = read_games(tmp_path, partial=True)
    with pytest.raises(InputError, match="not a run folder"):
        read_games(tmp_path / "partials", partial=True)
    assert (game.is_partial_game, game.done_reason, game.cut_short) == (True, "", POWERS)
    compare_message(game, "self-play")
    np.testing.assert_array_equal(make_batch([game]).rewards, paid[0])


def test_a_folder_goes_on_with_its_settings_and_a_seed_repeats_games_under_new_numbers(tmp_path):
    with VectorEnv(2, out=tmp_path, players="model,easy", max_nb_years=1) as env:
        first = play_at_random(env, 3, seed=4)
        with pytest.raises(InputError, match="in use"):
            VectorEnv(2, out=tmp_path)
    with VectorEnv(2, out=tmp_path) as env:
        later, again = play_at_random(env, 3), play_at_random(env, 3, seed=4)
    inputs = [as_lists([step[0] for step in story[1:]]) for story in (first, again, later)]
    assert inputs[0] == inputs[1] != inputs[2]
    games = sorted(read_games(tmp_path), key=lambda game: game.game_number)
    assert [game.game_number for game in games] == [0, 1, 2, 3, 4, 5]
    assert [game.draw_number for game in games[4:]] == [0, 1]
    assert again[1][3]["game_number"].tolist() == [4, 5]
    assert {game.players[1] for game in games} == {"easy"}
    with pytest.raises(InputError, match="started with max_nb_years 1, not 2"):
        VectorEnv(2, out=tmp_path, max_nb_years=2)


@pytest.mark.slow
def test_its_games_and_those_of_run_never_share_a_folder(tmp_path):
    run_games(tmp_path / "run", 1, {"players": "random", "max_nb_years": 1, "workers": 1})
    with pytest.raises(InputError, match="is not a VectorEnv's"):
        VectorEnv(1, out=tmp_path / "run")
    with VectorEnv(1, out=tmp_path / "env", max_nb_years=1) as env:
        play_at_random(env, 3)
    with pytest.raises(InputError, match="diplo_gen:VectorEnv"):
        run_games(tmp_path / "env", 2, {})


def test_own_games_start_from_the_folder_whichever_thread_steps(tmp_path):
    env = VectorEnv(3, out=tmp_path, start_strategy="own_games", max_nb_years=2)
    with env, ThreadPoolExecutor(1) as actor:
        actor.submit(play_at_random, env, 20, seed=1).result()
    assert any(game.phases[0].name != "S1901M" for game in read_games(tmp_path))
