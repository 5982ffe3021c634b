from pathlib import Path

import numpy as np
import pytest

from diplo_gen import InputError, make_batch, read_games
from diplo_gen.config.hparams_file import read_hparams_file
from diplo_gen.learning.training.folder import Layout
from diplo_gen.learning.training.plan import make_plan
from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.models.network.export import read_network
from tests.commands import ROOT, diplo_gen
from tests.learning.training.test_train import metrics

pytestmark = pytest.mark.slow

TINY = (
    *("--seed=1", "--max-nb-years=2", "--workers=1", "--games-per-worker=8", "--http-port=0"),
    *("--nb-transitions-per-update=200", "--eval-every=0"),
)


def train(folder, *words):
    done = diplo_gen("train", "--out", folder, *TINY, *words)
    assert done.returncode == 0, done.stderr


def test_a_users_network_plays_learns_from_searches_and_is_remembered(tmp_path):
    search = "--players=search", "--search-simulations=2", "--search-candidates=3"
    train(tmp_path, "--network=examples.own_network:Pairs", "--width=4", "--versions=1", *search)
    train(tmp_path, "--versions=2")
    assert [line["version"] for line in metrics(tmp_path, "update")] == [2, 3]
    assert all(line["policy_loss"] > 0 for line in metrics(tmp_path, "update"))
    assert make_batch(read_games(tmp_path)).has_search.any()
    other = diplo_gen("train", "--out", tmp_path, *TINY, "--versions=3", "--network=joint")
    assert (other.returncode, "network" in other.stderr) == (2, True)


def test_a_model_that_is_named_as_the_player_is_fine_tuned(tmp_path):
    source = BUNDLED["model-2"]
    train(tmp_path, f"--players=model:{source}", "--versions=1", "--kl-coeff=1")
    given, first, second = (
        read_network(it).weights["relations_bias"].numpy()
        for it in (source, tmp_path / "models/1", tmp_path / "models/2")
    )
    np.testing.assert_array_equal(first, given)
    assert 0 < abs(second - given).max() < 0.05
    assert 0 <= metrics(tmp_path, "update")[0]["kl_from_init"] < 0.1


def test_the_learner_never_takes_an_opponents_orders_for_its_own(tmp_path):
    players = ",".join(["model"] * 3 + ["model-1"] * 4)
    train(
        tmp_path, f"--players={players}", "--init=bundled", "--versions=2", "--learning-rate=1e-9"
    )
    assert metrics(tmp_path, "update")[0]["kl"] < 1e-3
    seats = {(len(it.learner_powers), *it.players[2:4]) for it in read_games(tmp_path)}
    assert seats == {(3, f"model:{tmp_path / 'models'}", "model-1")}


def test_train_refuses_to_give_the_learner_an_opponents_seat(tmp_path):
    given = {"players": "model,dumbbot", "learner_seats": 2}
    with pytest.raises(InputError, match="seat 2 is dumbbot's"):
        make_plan(Layout(tmp_path, tmp_path / "models"), given)


@pytest.mark.parametrize("stage", ["stage_1", "stage_2", "stage_3", "model_3"])
def test_each_stage_of_the_bundled_models_recipe_can_draw_all_its_starts(
    tmp_path, monkeypatch, stage
):
    monkeypatch.chdir(ROOT)
    given = read_hparams_file(Path(f"examples/bundled_model/{stage}.yaml"))
    hparams = make_plan(Layout(tmp_path, tmp_path / "models"), given).hparams
    (tmp_path / "hparams.json").write_text(hparams.model_dump_json(include={"start_strategy"}))
    done = diplo_gen("starts", "--count=100", "--hparams", tmp_path / "hparams.json")
    assert done.returncode == 0, done.stderr
    assert all(entry["name"] in done.stdout for entry in given["start_strategy"][1:])
