import json
import sqlite3

import pytest
from tensorflow.compat.v1.train import summary_iterator

from diplo_gen import make_batch, make_report, proto_to_zlib, read_games
from diplo_gen.data.store.figure_log import read_figure_log
from diplo_gen.learning.training.checkpoint import read_checkpoint
from tests.commands import Background, diplo_gen, is_gone, wait_for
from tests.games import play

pytestmark = pytest.mark.slow

SMALL = (
    *("--seed", 1, "--max-nb-years", 3, "--workers", 1, "--games-per-worker", 32),
    *("--nb-transitions-per-update", 1500, "--minibatch-size", 150, "--http-port", 0),
    *("--eval-opponent", "random"),
)


def metrics(folder, kind):
    path = folder / "learner/metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [line for line in map(json.loads, lines) if line["kind"] == kind]


def versions(folder):
    return sorted(int(path.name) for path in folder.iterdir())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run that is killed and moved, and then goes on without being told its settings again."""
    folder = tmp_path_factory.mktemp("train") / "run"
    words = (*SMALL, "--versions", 12, "--eval-every", 12, "--experience-replay", 0.1)
    with Background("train", "--out", folder, *words, "--keep-versions", 2) as first:
        wait_for(lambda: len(metrics(folder, "update")) >= 3 or first.process.poll(), 200)
        family = first.process.children(recursive=True)
        first.process.kill()
    wait_for(lambda: all(map(is_gone, family)))
    folder = folder.rename(folder.with_name("moved"))
    killed_at = read_checkpoint(folder / "learner/checkpoint.npz").progress
    second = diplo_gen("train", "--out", folder, "--http-port", 0)
    assert second.returncode == 0, second.stderr
    return folder, killed_at, second


def test_the_first_and_the_last_version_are_evaluated(trained):
    assert [line["version"] for line in metrics(trained[0], "evaluation")] == [1, 13]


def test_a_killed_run_goes_on_from_its_checkpoint_and_learns_each_transition_once(trained):
    folder, killed_at, second = trained
    assert f"version {killed_at.version + 1}: update" in second.stderr
    assert f"version {killed_at.version}: update" not in second.stderr
    progress = read_checkpoint(folder / "learner/checkpoint.npz").progress
    assert progress.nb_updates == 12
    with sqlite3.connect(folder / "index.sqlite") as index:
        query = "SELECT sum(nb_learner_transitions) FROM items WHERE offset <= ?"
        assert index.execute(query, [progress.offset]).fetchone() == (progress.nb_transitions,)


def test_the_games_are_played_by_ever_newer_versions(trained):
    seen = set(make_batch(read_games(trained[0])).versions.flat)
    assert seen >= set(range(1, 12))


def test_old_versions_are_pruned_and_the_best_is_kept(trained):
    folder, _, second = trained
    assert versions(folder / "models") == [12, 13]
    assert versions(folder / "best") == [13]
    assert str(folder / "best/13") in second.stdout


def test_the_report_has_each_loss_and_score_once(trained):
    (curves,) = make_report(trained[0]).curves.values()
    for figure, kind, name in (
        ("loss", "update", "loss"),
        ("evaluation_score", "evaluation", "score"),
    ):
        curve, lines = curves[f"learner/{figure}"], metrics(trained[0], kind)
        assert curve.x == [line["version"] for line in lines]
        assert curve.mean == [line[name] for line in lines]
    sent = [call.figures for call in read_figure_log(trained[0])]
    scores = [figures["evaluation_score"] for figures in sent if "evaluation_score" in figures]
    assert scores == curves["evaluation_score"].mean


def test_tensorboard_has_the_logged_figures(trained):
    files = (trained[0] / "learner/tensorboard").iterdir()
    events = [event for file in files for event in summary_iterator(str(file))]
    scalars = {(e.step, v.tag): v.simple_value for e in events for v in e.summary.value}
    last = metrics(trained[0], "update")[-1]
    assert scalars[13, "update/entropy"] == pytest.approx(last["entropy"])
    assert last["temperature"] < 0.6
    assert last["entropy_coeff"] < 0.005


def test_an_attached_learner_imitates_passes_a_gate_and_stops_at_its_target(tmp_path):
    lesson = tmp_path / "lesson.pb.zlib"
    lesson.write_bytes(proto_to_zlib(play("tests.play.own_players:Holds")))
    models, out = tmp_path / "models", tmp_path / "learner"
    bots = ("--players", "dumbbot", "--max-nb-years", 2, "--nb-transitions-per-update", 300)
    with Background(
        "serve", "--out", tmp_path / "run", "--port=0", "--http-port=0", *bots
    ) as server:
        attach = ("--server", server.read_line().split()[2], "--model-base-path", models)
        result = diplo_gen(
            *("train", "--out", out, *attach, *SMALL, "--imitate", lesson, "--imitate-epochs", 40),
            *("--gate", 2, "--gate-games", 14, "--acceptance-rate", 0.99),
            *("--eval-every", 3, "--nb-evaluation-games", 50, "--target-score", 0.01),
        )
    assert result.returncode == 0, result.stderr
    assert metrics(out, "imitation")[0]["loss"] < 0.2
    # Three updates were made, so the throttle was released without a new player.
    assert [line["version"] for line in metrics(out, "update")] == [2, 3, 4]
    assert [(line["version"], line["accepted"]) for line in metrics(out, "gate")] == [(3, False)]
    assert versions(models) == [1]
    # The first evaluation was half of the hundred games that the target is judged on.
    games = metrics(out, "evaluation")[-1]["games"]
    assert f"reached after {games} games" in result.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--learning-rate", "fast"], "learning_rate"),
        (["--target-score", "0.5", "--eval-every", "0"], "eval_every"),
        (["--imitate", "absent.jsonl"], "absent.jsonl"),
        (["--server", "localhost:1"], "--model-base-path"),
        (["--reward-fn", "glory"], "glory"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing_behind(words, cause, tmp_path):
    result = diplo_gen("train", "--out", tmp_path / "run", *words)
    assert result.returncode == 2
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "run").exists()
