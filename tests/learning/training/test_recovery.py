"""`train` goes on after what its messages tell users to delete, and after a version fails."""

import json
import shutil

import pytest

from tests.commands import ROOT, Background, diplo_gen, wait_for
from tests.light_serving import light_serving
from tests.server.servers import Server

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    """It has made two updates, with many settings of its own."""
    return shutil.copytree(ROOT / "tests/fixtures/format-1/trained", tmp_path / "run")


def train(folder, versions):
    return diplo_gen("train", "--out", folder, "--http-port=0", f"--versions={versions}")


def updates(folder):
    lines = (folder / "learner/metrics.jsonl").read_text().splitlines()
    return [json.loads(line)["version"] for line in lines]


def test_train_goes_on_with_its_settings_without_its_checkpoint_and_then_without_its_index(folder):
    (folder / "learner/checkpoint.npz").write_bytes(b"torn")
    assert "delete it" in train(folder, 3).stderr
    (folder / "learner/checkpoint.npz").unlink()
    result = train(folder, 3)
    assert (result.returncode, "goes on from version 3" in result.stderr) == (0, True), (
        result.stderr
    )
    assert sorted(path.name for path in (folder / "models").iterdir()) == ["3", "4"]

    (folder / "index.sqlite").unlink()
    result = train(folder, 5)
    assert (result.returncode, "played from now on" in result.stderr) == (0, True), result.stderr
    assert updates(folder) == [2, 3, 4, 5, 6]


def test_a_version_that_an_outside_server_fails_to_load_is_published_again(folder, tmp_path):
    models, flags = folder / "models", {"nb_transitions_per_update": 150, "max_nb_years": 2}
    with light_serving() as model:
        model.version, model.failed = 3, {4}
        with Server(tmp_path / "other", players="model", serving=model.address, **flags) as server:
            attach = ["--server", server.address, "--model-base-path", models, "--versions=4"]
            with Background("train", "--out", folder, *attach) as learner:
                wait_for((models / "5").exists, 200)
                model.version = 5
                assert learner.finish()[0] == 0, learner.errors
    assert updates(folder) == [2, 3, 4, 6]
