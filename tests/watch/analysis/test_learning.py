"""What a learner logs, from `log_metrics` to the report."""

import csv
import json
import math
import random
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from diplo_gen import InputError, make_report
from diplo_gen.data.store.changes import store_learner_settings
from diplo_gen.data.store.figure_log import FigureLog, read_figure_log
from diplo_gen.data.store.history import CounterHistory
from diplo_gen.data.store.run_folder import RunFolder
from tests.commands import diplo_gen
from tests.server.servers import Server
from tests.watch.web.folders import HOSTILE, store

FIXTURES = Path(__file__).parents[2] / "fixtures"


def rows_of(path, figure):
    rows = csv.DictReader(path.read_text().splitlines())
    return [row for row in rows if row["figure"] == f"learner/{figure}"]


@pytest.mark.slow
def test_every_call_is_in_the_csv_though_the_server_is_killed(tmp_path):
    folder, numbers = tmp_path / "run", tmp_path / "report.csv"
    losses, nb_read = [], []
    for version in (3, 4):
        with Server(folder) as server, server.stream() as stream:
            stream.new_version(version)
            nb_new = sum(item.nb_transitions for item in stream.read_quota())
            nb_read.append(nb_new + (nb_read[-1] if nb_read else 0))
            stream.commit()
            for step in range(50):
                losses.append(version + step / 7)
                stream.log_metrics({"loss": losses[-1]})
            stream.log_metrics({HOSTILE: math.nan, "endings": 1.797e308})
            server.process.kill()
        with (folder / "figures.jsonl").open("a") as log:
            log.write('{"version": 9, "tra')
    flags = "--csv", numbers, "--out", tmp_path / "report.svg", "--x-axis=transitions"
    result = diplo_gen("report", folder, *flags)
    assert result.returncode == 0, result.stderr
    assert [float(row["mean"]) for row in rows_of(numbers, "loss")] == losses
    assert [int(row["x"]) for row in rows_of(numbers, "endings")] == nb_read
    assert [row["mean"] for row in rows_of(numbers, HOSTILE)] == ["nan", "nan"]
    assert make_report(folder).curves["run"]["learner/loss"].x == [3] * 50 + [4] * 50
    seconds = make_report(folder, x_axis="time").curves["run"]["learner/loss"].x
    assert 0 < seconds[0] < seconds[49]


def test_the_time_for_which_a_server_was_down_is_not_counted(tmp_path):
    CounterHistory(tmp_path).append({"time": 1, "session": 1, "seconds": 30})
    FigureLog(tmp_path).append(1, 0, {"loss": 1})  # before the new server's workers are ready
    assert [call.seconds for call in read_figure_log(tmp_path)] == [30]


def test_a_call_that_is_sent_again_is_stored_once_even_after_a_restart(tmp_path):
    log = FigureLog(tmp_path)
    for call_id in (7, 7, 2**64 - 1, 7, 0, 0):
        log.append(1, 0, {"loss": call_id}, call_id)
    log.append(1, 0, {"loss": 8}, 8)
    path = tmp_path / "figures.jsonl"
    path.write_bytes(path.read_bytes()[:-2])  # The server was killed as it wrote the last.
    for call_id in (2**64 - 1, 8, 7):
        FigureLog(tmp_path).append(1, 0, {"loss": call_id}, call_id)
    assert [call.figures["loss"] for call in read_figure_log(tmp_path)] == [7, 2**64, 0, 0, 8]


@pytest.mark.slow
def test_a_server_stores_a_retried_call_once_and_the_settings_that_label_its_run(tmp_path):
    with Server(tmp_path / "a") as server, server.stream() as stream:
        call = stream._channel.call
        stream._channel.call = lambda *arguments: (call(*arguments), call(*arguments))[1]
        stream.log_metrics({"loss": 1})
        stream.log_metrics({"loss": 1})
        stream.log_settings({"rate": np.float32(0.5), "clip": math.inf, "init": Path("x")})
        with pytest.raises(InputError, match="plain values"):
            stream.log_settings({"network": object()})
    other = shutil.copytree(tmp_path / "a", tmp_path / "b")
    with RunFolder(other) as folder:
        folder.update_manifest(learner_settings=[{"rate": 2, "clip": "Infinity", "init": "x"}])
    report = make_report(tmp_path / "a", other)
    assert report.curves["a"]["learner/loss"].mean == [1, 1]
    assert report.labels == {"a": "rate=0.5", "b": "rate=2"}


@pytest.mark.parametrize(
    ("seeds", "stated", "groups"),
    [
        ([1, 1], [[], []], ["0", "1"]),
        ([1, 2, 1, 2], [[]] * 4, ["0", "1", "2", "3"]),
        ([1, 2, 1, 2], [[{"lr": 1}], [{"lr": 1}], [{"lr": 2}], [{"lr": 2}]], ["0 + 1", "2 + 3"]),
        ([1, 1], [[{"seed": 5}], [{"seed": 6}]], ["0 + 1"]),
        ([1, 2], [[{"batch_size": 64}], [{"batch_size": 8}]], ["0", "1"]),
        ([1, 2], [[{"lr": 1}], [{"lr": 2}, {"lr": 1}]], ["0", "1"]),
    ],
)
def test_only_runs_with_other_seeds_and_the_same_learner_are_averaged(
    tmp_path, seeds, stated, groups
):
    for number, (seed, statements) in enumerate(zip(seeds, stated, strict=True)):
        path = store(tmp_path / str(number), [], seed=seed)
        FigureLog(path).append(1, 0, {"loss": number})
        with RunFolder(path) as folder:
            for settings in statements:
                store_learner_settings(folder, settings)
    assert list(make_report(*sorted(tmp_path.iterdir())).folders) == groups


def height_at(points, x):
    """In exact fractions. None if x lies outside the points."""
    heights = {}
    for place, y in points:
        heights.setdefault(place, []).append(y)
    if not min(heights) <= x <= max(heights):
        return None
    ends = max(place for place in heights if place <= x), min(p for p in heights if p >= x)
    left, right = (Fraction(sum(heights[end]), len(heights[end])) for end in ends)
    return left + (right - left) * Fraction(x - ends[0], ends[1] - ends[0] or 1)


def test_seeds_that_log_at_other_places_get_a_mean_and_a_range_and_keep_their_points(tmp_path):
    draw, runs = random.Random(1), {}
    for seed, name in enumerate("abc"):
        places = sorted(draw.choices(range(10 * seed, 40 + 10 * seed), k=25))
        runs[name] = [(x, draw.randrange(-99, 99)) for x in places]
        log = FigureLog(store(tmp_path / name, [], seed=seed))
        for x, y in runs[name]:
            log.append(1, x, {"loss": y})
    report = make_report(*(tmp_path / name for name in runs), x_axis="transitions")
    curve = report.curves["a + b + c"]["learner/loss"]
    assert curve.x == sorted({x for points in runs.values() for x, _ in points})
    assert set(curve.nb_runs) == {1, 2, 3}
    for x, *numbers in zip(*curve, strict=True):
        ys = [y for points in runs.values() if (y := height_at(points, x)) is not None]
        expected = sum(ys) / len(ys), min(ys), max(ys), len(ys)
        assert numbers == pytest.approx(list(map(float, expected)))
    report.write_csv(tmp_path / "report.csv")
    rows = rows_of(tmp_path / "report.csv", "loss")
    for name, points in runs.items():
        assert [(int(r["x"]), float(r["mean"])) for r in rows if r["group"] == name] == points


def test_a_seed_that_diverges_is_not_hidden_by_the_others(tmp_path):
    for seed, losses in enumerate(([1, 2, 3], [3, math.nan, 5])):
        log = FigureLog(store(tmp_path / str(seed), [], seed=seed))
        for version, loss in enumerate(losses):
            log.append(version, 0, {"loss": loss})
    curve = make_report(*sorted(tmp_path.iterdir())).curves["0 + 1"]["learner/loss"]
    assert curve.mean == pytest.approx([2, math.nan, 4], nan_ok=True)


@pytest.mark.parametrize("release", ["format-1", "format-1-5e0ede2"])
def test_the_losses_of_an_earlier_releases_train_are_reported_once(tmp_path, release):
    folder = shutil.copytree(FIXTURES / release / "trained", tmp_path / "run")
    lines = map(json.loads, (folder / "learner/metrics.jsonl").read_text().splitlines())
    updates = [line for line in lines if line["kind"] == "update"]
    FigureLog(folder).append(9, 9, {"value_loss": updates[-1]["value_loss"], "mine": 1})
    curves = make_report(folder, x_axis="time").curves["run"]
    assert curves["learner/value_loss"].x == [line["seconds"] for line in updates]
    assert curves["learner/value_loss"].mean == [line["value_loss"] for line in updates]
    assert curves["learner/mine"].mean == [1]
    with pytest.raises(InputError, match="transitions"):
        make_report(folder, x_axis="steps")


@pytest.mark.slow
def test_tensorboard_and_the_report_place_a_figure_at_the_same_transitions(tmp_path, monkeypatch):
    pytest.importorskip("tensorboardX")
    from tensorflow.python.summary.summary_iterator import summary_iterator

    monkeypatch.chdir(tmp_path)
    with Server(tmp_path / "run", quotas_ahead=1) as server:
        with server.stream(tensorboard="s3://events") as stream:
            nb_read = sum(item.nb_transitions for item in stream.read_quota())
            stream.log_metrics({HOSTILE: 0.5})
            stream.commit()
        server.wait_until_paused()
        with server.stream(tensorboard="s3://events") as resumed:
            resumed.log_metrics({"loss": 1})
        with server.stream(name=None, tensorboard="s3://events") as unread:
            unread.log_metrics({"loss": 2})
        with pytest.raises(InputError, match="cannot write"):
            server.stream(tensorboard="run/run.json")
    files = (tmp_path / "s3:/events").iterdir()
    events = [event for file in files for event in summary_iterator(str(file))]
    scalars = {(e.step, v.tag, v.simple_value) for e in events for v in e.summary.value}
    *_, nb_played = places = [call.transitions for call in read_figure_log(tmp_path / "run")]
    assert places[:2] == [nb_read, nb_read]
    assert nb_played > nb_read
    assert scalars == {(nb_read, HOSTILE, 0.5), (nb_read, "loss", 1), (nb_played, "loss", 2)}
