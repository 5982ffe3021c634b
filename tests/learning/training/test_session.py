"""What `train` does to a folder of versions, and what it takes from a model or a server."""

import json
import shutil

import pytest
import tensorflow as tf

from diplo_gen import HParams, InputError
from diplo_gen.data.store.changes import store_hparams
from diplo_gen.data.store.layout import read_manifest
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.learning.arena.match import GameResult, Match
from diplo_gen.learning.training import session as module
from diplo_gen.learning.training.folder import Layout
from diplo_gen.learning.training.plan import make_plan
from diplo_gen.learning.training.session import Session
from diplo_gen.models.model_folders import BUNDLED, find_versions, weights_digest
from diplo_gen.models.network.export import read_meaning, read_network
from tests.commands import ROOT
from tests.in_process import in_process

pytestmark = pytest.mark.slow

TINY = {"network": f"{__name__}:Tiny", "eval_every": 0}


class Tiny(tf.Module):
    """It is traced in no time."""

    def __init__(self, seed):
        self.weight = tf.Variable(float(seed))
        self.temperature = tf.Variable(1.0, trainable=False)

    def __call__(self, inputs):
        outputs = {"logits": inputs["candidates"], "values": inputs["builds_due"]}
        return {name: self.weight * tf.cast(it, tf.float32) for name, it in outputs.items()}


def start(out, models=None, server=None, **given):
    layout = Layout(out, models or out / "models")
    layout.learner.mkdir(parents=True, exist_ok=True)
    return Session(make_plan(layout, given, server))


def update(session, count=1):
    for _ in range(count):
        session.count_update()
        session.judge_version()


def test_it_prunes_its_own_versions_and_steps_past_those_of_others(tmp_path):
    models = tmp_path / "models"
    update(start(tmp_path / "other", models, **TINY))
    (models / "3").mkdir()
    session = start(tmp_path / "run", models, init=models / "2", keep_versions=2, **TINY)
    shutil.copytree(models / "4", models / "5")
    session.count_update()
    shutil.copytree(BUNDLED["model-1"], models / "6")  # between the checkpoint and the export
    session.judge_version()
    assert session.progress.version == 7
    update(session, 2)
    assert sorted(find_versions(models)) == [1, 2, 3, 5, 6, 8, 9]
    assert weights_digest(models / "6") == weights_digest(BUNDLED["model-1"])


def test_it_goes_on_from_the_model_in_play_at_that_models_temperature(tmp_path):
    shutil.copytree(BUNDLED["model-2"], tmp_path / "models/1")
    own = float(read_network(BUNDLED["model-2"]).temperature)
    for _ in ("at first", "after a restart"):
        session = start(tmp_path / "run", tmp_path / "models", eval_every=0)
        assert [session.trainer.follow_schedule(it)["temperature"] for it in (0, 1)] == [own, own]
        assert list(find_versions(tmp_path / "models")) == [session.progress.version] == [1]


def test_a_version_has_the_temperature_that_was_set_and_says_what_it_was_trained_for(tmp_path):
    old = ROOT / "tests/fixtures/format-1/trained/models"
    session = start(tmp_path, init=old, network="independent", initial_temperature=2, eval_every=0)
    first = read_network(tmp_path / "models/1")
    assert float(first.temperature) == 2
    assert (first.weights["roles"] == read_network(old / "3").weights["roles"]).numpy().all()
    assert read_meaning(tmp_path / "models/1") == pytest.approx((0.96, 10, 0))
    with pytest.raises(InputError, match="did not start with that init"):
        make_plan(session.plan.layout, {"init": "bundled"})


def test_inherited_values_keep_their_meaning_until_the_first_update(tmp_path):
    start(tmp_path / "first", gamma=0.5, reward_fn="nb_centers_reward", **TINY)
    update(start(tmp_path, init=tmp_path / "first/models", penalty_per_phase=0.25, **TINY))
    assert read_meaning(tmp_path / "models/1") == (0.5, 0, 0)
    assert read_meaning(tmp_path / "models/2") == pytest.approx((0.96, 10, 0.25))


def test_an_attached_learner_trains_for_what_the_servers_games_record(tmp_path):
    layout = Layout(tmp_path, tmp_path / "models")
    theirs = {"gamma": 0.9, "penalty_per_phase": 0.1, "map": "standard_france_austria"}
    theirs |= {"advantage_fn": "v_trace", "lambda_": 0.5, "reward_fn": "SumOfSquares"}
    server = HParams().model_dump() | theirs
    hparams = make_plan(layout, {"reward_fn": "sum_of_squares_reward"}, server).hparams
    assert hparams.model_dump(include=set(theirs)) == theirs
    with pytest.raises(InputError, match=r"server's games have gamma 0\.9, not 0\.8"):
        make_plan(layout, {"gamma": 0.8}, server)


def test_the_best_version_is_judged_by_all_its_games_against_one_opponent(tmp_path, monkeypatch):
    won, lost = (GameResult("AUSTRIA", it) for it in ([18, *[0] * 6], [0, 18, *[0] * 5]))
    results = iter([[won] * 200 + [lost] * 100, [lost] * 200 + [won] * 100, [lost] * 300])
    monkeypatch.setattr(
        module, "play_match", lambda a, b, *_, **__: Match(7, 0, next(results), [a, b])
    )
    session = start(tmp_path, **TINY | {"eval_every": 1})
    session.judge_version()
    update(session)
    assert (session.progress.best_version, session.progress.best_score) == (1, 2 / 3)

    update(start(tmp_path, eval_opponent="easy"))
    assert list(find_versions(tmp_path / "best")) == [3]
    lines = (tmp_path / "learner/metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["opponent"] for line in lines] == ["dumbbot", "dumbbot", "easy"]


def test_what_was_set_in_its_server_outlasts_a_restart_with_the_first_command(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("diplo_gen.learning.training.train.prepare_tensorflow", lambda *_, **__: 0)
    monkeypatch.setattr(Session, "is_finished", lambda self: True)  # so that no server starts
    flags = "train", "--out", tmp_path, "--temperature=0.9", f"--network={TINY['network']}"
    assert in_process(*flags, "--eval-every=0", "--http-port=0")[0] == 0
    with RunFolder(tmp_path) as folder:
        steered = folder.manifest.hparams | {"temperature": 0.3}
        store_hparams(folder, steered, "set", started_with={"temperature": 0.9})
    for words in (flags, flags[:3]):
        assert in_process(*words, "--http-port=0")[0] == 0
        assert read_manifest(tmp_path).hparams["temperature"] == 0.3
