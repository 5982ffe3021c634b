"""Training folders of both earlier releases become format 2, wherever a kill falls."""

import contextlib
import json
import shutil

import numpy as np
import pytest

from diplo_gen import InputError
from diplo_gen.learning.training import upgrade as module
from diplo_gen.learning.training.checkpoint import read_archive
from diplo_gen.learning.training.folder import Layout, read_settings
from diplo_gen.learning.training.plan import make_plan
from diplo_gen.learning.training.upgrade import upgrade
from diplo_gen.models.model_folders import versions_by
from tests.commands import ROOT

RELEASES = {
    "format-1": ("independent", ("model",), 12, 150),
    "format-1-5e0ede2": ("joint", ("model", "dumbbot"), 24, 60),
}


def copy_of(release, folder):
    shutil.copytree(ROOT / "tests/fixtures" / release / "trained", folder / "run")
    return Layout(folder / "run", folder / "run/models")


def killed(*arguments):
    raise KeyboardInterrupt


@pytest.mark.parametrize("step", [None, "mark_version", "write_settings", "write_checkpoint"])
@pytest.mark.parametrize("release", RELEASES)
def test_nothing_is_lost_though_a_kill_comes_before_any_step(release, step, tmp_path, monkeypatch):
    layout = copy_of(release, tmp_path)
    shutil.copytree(layout.models / "3", layout.models / "1")
    before = read_archive(layout.checkpoint)
    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        if step:
            patch.setattr(module, step, killed)
        upgrade(layout)
    upgrade(layout)

    plan = make_plan(layout, {})
    found = plan.checkpoint.network["network"], plan.hparams.players, plan.hparams.seed
    assert (*found, plan.settings.minibatch_size) == RELEASES[release]
    assert vars(plan.checkpoint.progress).items() >= before.notes["progress"].items()
    np.testing.assert_equal(plan.checkpoint.arrays, before.arrays)
    assert read_archive(layout.checkpoint).notes["format_version"] == 2
    assert list(versions_by(layout.models, plan.stored.id)) == [2, 3]


@pytest.mark.parametrize("release", RELEASES)
def test_without_its_checkpoint_a_folder_keeps_its_settings(release, tmp_path):
    layout = copy_of(release, tmp_path)
    layout.checkpoint.unlink()
    upgrade(layout)
    plan = make_plan(layout, {})
    assert (plan.hparams.players, plan.hparams.seed, plan.settings.minibatch_size) == RELEASES[
        release
    ][1:]
    assert (plan.has_trained, plan.hparams.max_nb_years) == (True, 2)


@pytest.mark.parametrize("release", RELEASES)
def test_a_folder_goes_on_with_the_optimiser_and_the_stakes_of_its_release(release, tmp_path):
    layout = copy_of(release, tmp_path)
    stored = json.loads(layout.settings.read_text())
    upgrade(layout)
    settings = make_plan(layout, {}).settings
    assert settings.optimizer == stored.get("optimizer", "adam") != "natural"
    assert settings.size_exponent == stored.get("size_exponent", 0)


@pytest.mark.parametrize(
    ("network", "optimizer"), [(None, "natural"), ("examples.own_network:Pairs", "adam")]
)
def test_a_new_run_stores_the_optimiser_that_suits_its_network(network, optimizer, tmp_path):
    plan = make_plan(Layout(tmp_path, tmp_path / "models"), {"network": network})
    assert plan.stored.given["optimizer"] == optimizer


@pytest.mark.parametrize(
    ("release", "name"), [("format-1", "model-1"), ("format-1-5e0ede2", "model-2")]
)
def test_an_opponent_named_model_stays_the_one_that_it_was(release, name, tmp_path):
    layout = copy_of(release, tmp_path)
    layout.settings.write_text(layout.settings.read_text().replace('"dumbbot"', '"model"'))
    upgrade(layout)
    assert make_plan(layout, {}).settings.eval_opponent == name


@pytest.mark.parametrize(
    ("stored", "first_player"),
    [
        ({"players": "model:/elsewhere/models"}, "model:/elsewhere/models"),
        ({"init": "/old/diplo_gen/models/network/bundled/model-1"}, "model-1"),
    ],
)
def test_the_command_that_began_a_fine_tuning_goes_on_with_it(stored, first_player, tmp_path):
    layout = copy_of("format-1", tmp_path)
    layout.settings.write_text(json.dumps(json.loads(layout.settings.read_text()) | stored))
    upgrade(layout)
    for given in ({}, {"players": first_player}):
        assert make_plan(layout, given).hparams.players == ("model",)


def test_a_run_from_the_newest_bundled_model_goes_on_after_a_newer_one_has_come(tmp_path):
    layout = copy_of("format-1-5e0ede2", tmp_path)
    stored = json.loads(layout.settings.read_text()) | {"init": "bundled"}
    layout.settings.write_text(json.dumps(stored))
    upgrade(layout)
    assert make_plan(layout, {"init": "bundled"}).settings.init == "model-2"


def test_a_later_format_and_missing_settings_are_refused(tmp_path):
    layout = copy_of("format-1", tmp_path)
    upgrade(layout)
    layout.settings.write_text(json.dumps(read_settings(layout).given | {"format_version": 3}))
    with pytest.raises(InputError, match="newer diplo-gen"):
        upgrade(layout)
    layout.settings.unlink()
    with pytest.raises(InputError, match=r"settings\.json is missing"):
        make_plan(layout, {})
