"""`diplo-gen repeat`, and a training run that repeats."""

import contextlib
import json
import shutil
from pathlib import Path

import psutil
import pytest

from diplo_gen import InputError, read_games
from diplo_gen.learning.repeating import read_recipe
from diplo_gen.learning.training.checkpoint import read_checkpoint
from diplo_gen.learning.training.folder import Layout
from diplo_gen.learning.training.plan import make_plan
from diplo_gen.models.model_folders import BUNDLED
from tests.commands import Background, diplo_gen, is_gone, wait_for
from tests.watch.web.folders import store

FIXTURES = Path(__file__).parents[1] / "fixtures"


def orders_in(folder):
    games = read_games(folder)
    return {game.game_number: [dict(phase.orders) for phase in game.phases] for game in games}


@pytest.mark.slow
def test_a_run_is_played_again_from_its_file_alone_and_what_has_changed_is_named(tmp_path):
    model = shutil.copytree(BUNDLED["model-2"], tmp_path / "models/1")
    flags = f"--players=model:{model.parent},random", "--max-nb-years=2", "--num-games=3"
    assert diplo_gen("run", "--out", tmp_path / "a", *flags, "--workers=1").returncode == 0
    copy = shutil.copy(tmp_path / "a/run.json", tmp_path / "sent.json")
    again = diplo_gen("repeat", copy, "--out", tmp_path / "b", "--batch-size=1")
    assert (again.returncode, "may differ" in again.stderr) == (0, False)
    assert orders_in(tmp_path / "b") == orders_in(tmp_path / "a")
    assert len(orders_in(tmp_path / "b")) == 3
    assert read_recipe(tmp_path / "b")[::2] == ("run", 3)

    manifest = json.loads(copy.read_text())
    manifest["commands"][0]["version"] = "0.1.9"
    copy.write_text(json.dumps(manifest))
    shutil.rmtree(model)
    shutil.copytree(BUNDLED["model-1"], model)
    of_package, of_model = read_recipe(copy).differences
    assert "diplo-gen 0.1.9" in of_package
    (weights,) = manifest["commands"][0]["models"].values()
    assert f"{model.parent} had version 1 with the digest {weights['digest']}" in of_model


@pytest.mark.parametrize(
    ("name", "command"), [("run", "run"), ("served", "serve"), ("trained", "train")]
)
def test_an_earlier_releases_run_has_a_recipe_that_names_the_release(name, command):
    recipe = read_recipe(FIXTURES / "format-1-5e0ede2" / name)
    assert recipe.command == command
    assert "diplo-gen 0.1.0" in recipe.differences[0]


def test_what_is_no_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="there is no"):
        read_recipe(tmp_path)
    with pytest.raises(InputError, match="not begun by run, serve or train"):
        read_recipe(store(tmp_path, [], seed=1))


@pytest.mark.parametrize("given", [{"minutes": 1}, {"experience_replay": 0.1}])
def test_a_learners_setting_that_would_not_repeat_is_refused_by_name(tmp_path, given):
    with pytest.raises(InputError, match=f"{next(iter(given))} cannot go with repeatable"):
        make_plan(Layout(tmp_path, tmp_path / "models"), given | {"repeatable": True})


@pytest.mark.slow
def test_training_gives_the_same_bits_with_more_workers_and_through_a_kill(tmp_path):
    def weights_in(folder):
        checkpoint = read_checkpoint(folder / "learner/checkpoint.npz")
        arrays = {name: array.tobytes() for name, array in checkpoint.arrays.items()}
        return arrays, checkpoint.progress.nb_games, checkpoint.progress.nb_updates

    first, second = tmp_path / "a", tmp_path / "b"
    flags = (
        *("--repeatable", "--seed=1", "--versions=5", "--max-nb-years=3", "--update-phases=4"),
        *("--nb-transitions-per-update=400", "--minibatch-size=150", "--eval-every=0"),
        *("--width=4", "--blocks=1", "--keep-versions=2", "--http-port=0", "--workers=1"),
    )
    result = diplo_gen("train", "--out", first, *flags)
    assert result.returncode == 0, result.stderr
    copy = shutil.copy(first / "run.json", tmp_path)
    with Background("repeat", copy, "--out", second, "--workers=2", "--http-port=0") as killed:
        wait_for(lambda: "version 3: update" in killed.errors or killed.process.poll(), 200)
        assert "may differ" not in killed.errors
        family = killed.process.children(recursive=True)
        for process in (*family, killed.process):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    wait_for(lambda: all(map(is_gone, family)))
    result = diplo_gen("train", "--out", second, "--http-port=0", "--workers=1")
    assert result.returncode == 0, result.stderr
    assert weights_in(second) == weights_in(first)
    assert weights_in(first)[2] == 5
    assert read_recipe(second).differences == []
