import json
import shutil

import numpy as np
import pytest

from diplo_gen import VectorEnv, make_batch, read_games
from diplo_gen.data.store.index import read_index
from diplo_gen.data.store.item import item_of
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.protos.codecs import proto_to_zlib
from diplo_gen.watch.analysis.options import options_of
from diplo_gen.watch.analysis.played_weights import PlayedWeights
from tests.commands import ROOT, Background, wait_for
from tests.games import POWERS, lists, play
from tests.in_process import in_process
from tests.recurrent_model import expected_states, write_scoring_model

GAMMA = 0.975  # of model-2
SEARCH = "search:model-2(search_simulations=2,search_candidates=3)"


def command(*words):
    status, output, errors = in_process(*words)
    assert status == 0, errors
    return output


def reanalyse(source, out, *flags):
    command("reanalyse", source, "--out", out, "--workers=1", *flags)
    return games_in(out)


def refusal(source, out, *flags):
    status, _, errors = in_process("reanalyse", source, "--out", out, "--workers=1", *flags)
    assert status == 2
    return errors


def games_in(folder, partial=False):
    games = read_games(folder, partial=partial)
    return sorted(games, key=lambda game: (game.id, game.partial_ix))


def store(folder, *games):
    with RunFolder(folder) as opened:
        for game in games:
            opened.append(item_of(game, proto_to_zlib(game), None))
    return folder


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_returns(game, gamma, lambda_):
    """Backward from the end, by the definition of the lambda-return."""
    for power in game.rewards:
        values = [phase.state_value[power] for phase in game.phases]
        returns = [values[-1]]
        for reward, value in zip(game.rewards[power].value[::-1], values[::-1], strict=False):
            returns.insert(0, reward + gamma * ((1 - lambda_) * value + lambda_ * returns[0]))
        assert game.returns[power].value == pytest.approx(returns[:-1], abs=1e-4)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("played")
    flags = "--players=model-2", f"--gamma={GAMMA}", "--lambda=0.7", "--update-phases=4"
    command("run", "--out", folder, "--num-games=6", "--max-nb-years=3", "--seed=1", *flags)
    return folder


def test_the_player_that_played_gives_the_same_games_and_the_source_stays(played, tmp_path):
    before = files_in(played)
    games = reanalyse(played, tmp_path, "--players=model-2", "--seed=5")
    assert files_in(played) == before
    assert not games_in(tmp_path, partial=True)
    for game, original in zip(games, games_in(played), strict=True):
        assert (game.reanalysis.player, game.reanalysis.seed) == ("model-2", 5)
        for power in POWERS:
            assert game.returns[power].value == pytest.approx(original.returns[power].value, 1e-5)
        for own in (game, original):
            own.ClearField("returns")
            own.ClearField("reanalysis")
        assert game == original


def test_values_of_another_gamma_are_marked_until_the_advice_is_taken(played, tmp_path, capfd):
    for game in reanalyse(played, tmp_path / "foreign", "--players=model-1"):
        assert game.meaning.gamma == GAMMA
        assert not make_batch([game]).has_value.any()
        check_returns(game, GAMMA, 1)
    advice = capfd.readouterr().err.partition("another folder with ")[2].split()
    games = reanalyse(played, tmp_path / "own", "--players=model-1", *advice)
    for game, original in zip(games, games_in(played), strict=True):
        batch, recorded = make_batch([game]), make_batch([original])
        assert game.meaning.gamma == 0.96
        assert batch.has_value.all()
        assert (batch.values != recorded.values).all()
        assert (batch.log_probs == recorded.log_probs).all()
        check_returns(game, 0.96, 0.7)
        # The viewer still finds the weights that drew the orders.
        assert options_of(game, 0, "FRANCE", PlayedWeights(tmp_path)).steps[0][0].probability

    command("export", tmp_path / "own", "--out", tmp_path / "json")
    assert games_in(tmp_path / "json")[0].models == games_in(played)[0].models


class CentreCount:
    def get_reward(self, before, after, power, is_over, done_reason):
        return len(after.centers[power].value) + 10 * (done_reason == "phase_limit")


@pytest.mark.parametrize("reward", ["SumOfSquares", f"{__name__}:CentreCount"])
def test_another_reward_is_paid_as_it_would_have_been_in_play(reward, tmp_path):
    source = store(tmp_path / "source", play("dumbbot"))
    (game,) = reanalyse(source, tmp_path / "out", "--players=model-2", f"--reward-fn={reward}")
    expected = play("dumbbot", reward)
    assert lists(game.rewards) == lists(expected.rewards)
    assert (game.meaning, game.reward_fn) == (expected.meaning, expected.reward_fn)
    assert not make_batch([game]).has_value.any()
    check_returns(game, 0.99, 1)


def test_a_class_that_a_record_names_is_not_imported(tmp_path):
    game = play("dumbbot", CentreCount())
    game.meaning.reward = "no_such_module:Reward"
    (kept,) = reanalyse(store(tmp_path / "a", game), tmp_path / "b", "--players=model-2")
    assert (kept.meaning, lists(kept.rewards)) == (game.meaning, lists(game.rewards))
    game.meaning.advantage_fn = "no_such_module:Estimator"
    assert "give advantage_fn" in refusal(store(tmp_path / "c", game), tmp_path / "d")


def test_search_targets_come_and_go_and_the_orders_stay_the_players(tmp_path):
    original = play([SEARCH, "model-2"], hparams={"max_nb_years": 2, "gamma": GAMMA})
    recorded = make_batch([original], POWERS)
    source = store(tmp_path / "source", original)
    (searched,) = reanalyse(source, tmp_path / "searched", f"--players={SEARCH}", "--seed=1")
    (plain,) = reanalyse(tmp_path / "searched", tmp_path / "plain", "--players=model-2")
    for game, has_search in ((searched, recorded.mask), (plain, False)):
        batch = make_batch([game], POWERS)
        assert (batch.has_search == has_search).all()
        assert np.allclose(batch.search_probs.sum(1), has_search)
        for name in ("is_searched", "log_probs", "orders", "versions", "values"):
            assert (getattr(batch, name) == getattr(recorded, name)).all()


def test_a_search_knows_the_year_in_which_the_game_ended(tmp_path):
    original = play("dumbbot", hparams={"max_nb_years": 1})
    flags = "--players=search:model-2(search_simulations=200)", "--seed=1"
    (game,) = reanalyse(store(tmp_path / "source", original), tmp_path / "out", *flags)
    (longer,) = reanalyse(tmp_path / "source", tmp_path / "longer", *flags, "--max-nb-years=35")
    centers = {it: len(own) for it, own in lists(game.phases[2].state.centers).items()}
    assert game.phases[2].search
    for power, searched in game.phases[2].search.items():
        share = 34 / 2 * centers[power] / sum(centers.values())
        assert searched.value == pytest.approx(share, abs=1e-3)
        assert longer.phases[2].search[power].value != pytest.approx(share, abs=1e-3)


def test_json_games_and_folders_of_the_last_release_get_values_that_returns_use(played, tmp_path):
    command("export", played, "--out", tmp_path / "json")
    flags = "--players=model-2", f"--gamma={GAMMA}", "--advantage-fn=gae"
    games = reanalyse(tmp_path / "json", tmp_path / "from_json", *flags)
    for game, original in zip(games, games_in(played), strict=True):
        assert (make_batch([game]).values == make_batch([original]).values).all()
        check_returns(game, GAMMA, 0.9)

    old = shutil.copytree(ROOT / "tests/fixtures/format-1-5e0ede2/run", tmp_path / "old")
    before = files_in(old)
    games = reanalyse(old, tmp_path / "from_old", *flags)
    assert files_in(old) == before
    for game, original in zip(games, games_in(old), strict=True):
        assert lists(game.rewards) == lists(original.rewards)
        assert make_batch([game]).has_value.all()
        check_returns(game, GAMMA, 0.9)


def test_a_truncated_game_bootstraps_from_the_new_player(tmp_path):
    with VectorEnv(2, truncate_after=3, out=tmp_path / "source", gamma=GAMMA) as environment:
        environment.reset(seed=1)
        for _ in range(3):
            environment.step(environment.random_choices())
    assert all(game.cut_short for game in games_in(tmp_path / "source", partial=True))
    assert not reanalyse(tmp_path / "source", tmp_path / "out", "--players=model-2")
    games = games_in(tmp_path / "out", partial=True)
    assert len(games) == 2
    for game in games:
        assert not game.cut_short
        assert all(game.phases[-1].state_value.values())
        check_returns(game, GAMMA, 0.9)


def test_a_memory_runs_through_a_game_and_its_partials_and_needs_their_start(played, tmp_path):
    whole, cut, headless = games_in(played)[:3]
    partials = {game.id: [] for game in games_in(played)}
    for partial in games_in(played, partial=True):
        partials[partial.id].append(partial)
    source = store(tmp_path / "source", whole, *partials[cut.id][:-1], *partials[headless.id][1:])
    write_scoring_model(tmp_path / "model/1", 2)
    words = "reanalyse", source, "--out", tmp_path / "out", f"--players=model:{tmp_path / 'model'}"
    _, output, errors = in_process(*words, "--workers=1")
    assert "2 of 3; 1 skipped" in output
    assert "the model has a memory" in errors
    games = [*games_in(tmp_path / "out"), *games_in(tmp_path / "out", partial=True)]
    assert len(games) == len(partials[cut.id]) > 2
    for game in games:
        states = expected_states(cut if game.is_partial_game else whole, 2)[game.first_phase_ix :]
        for phase, state in zip(
            game.phases[: -1 if game.done_reason else None], states, strict=False
        ):
            values = [phase.state_value[power] for power in POWERS]
            assert values == pytest.approx(state[:, 0].tolist(), abs=1e-4)


def test_it_goes_on_after_a_kill_with_the_settings_that_it_began_with(played, tmp_path):
    out, flags = tmp_path / "out", [f"--players={SEARCH}", "--seed=3"]

    def has_a_game():
        with read_index(out) as index:
            return index and index.first("")

    words = "reanalyse", played, "--out", out, "--workers=1", "--games-per-worker=1", *flags
    with Background(*words):
        wait_for(lambda: (out / "games").exists() and has_a_game())
    assert "started with seed 3" in refusal(played, out, "--seed=4")
    assert "started with gamma not set" in refusal(played, out, "--gamma=0.5")
    assert "has the games of" in refusal(store(tmp_path / "other", play()), out)
    assert reanalyse(played, out) == reanalyse(played, tmp_path / "at_once", *flags)
    assert "6 of 6 (6 from before)" in command("reanalyse", played, "--out", out)
    assert json.loads((out / "run.json").read_text())["commands"][0]["models"]


def test_mistakes_are_named_and_leave_no_folder(played, tmp_path):
    out, other = tmp_path / "out", store(tmp_path / "other", play())
    before = files_in(played) | files_in(other)
    assert "a model or a search" in refusal(played, out, "--players=dumbbot")
    assert "one player" in refusal(played, out, "--players=model-1,model-2")
    assert "no file or folder" in refusal(tmp_path / "nothing", out)
    assert "holds no games" in refusal(store(tmp_path / "empty"), out)
    assert "outside it" in refusal(played, played)
    assert "outside it" in refusal(played, played / "new")
    assert "holds another run" in refusal(played, other)
    assert not out.exists()
    assert files_in(played) | files_in(other) == before


def test_a_phase_that_only_another_engine_plays_has_no_value(reference_data, tmp_path):
    flags = "--players=model-2", f"--gamma={GAMMA}"
    batch = make_batch(reanalyse(reference_data / "human/games.jsonl.gz", tmp_path, *flags))
    has_options = batch.candidate_counts > 0
    assert not has_options.all()
    assert (batch.has_value == batch.is_alive & has_options[:, None]).all()
