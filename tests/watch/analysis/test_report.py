import csv
import json
import statistics
import subprocess
import sys

import pytest

from diplo_gen import InputError
from diplo_gen.data.store.history import CounterHistory
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.watch.analysis.report import make_report
from tests.commands import diplo_gen
from tests.games import POWERS, play
from tests.watch.web.folders import HOSTILE, battle, copy_of, store

GAME = copy_of(battle(), assigned_powers=POWERS, players=["a"] + ["b"] * 6)


def game_with(number, rewards, firsts=(), **changes):
    """The first player is Austria, with 3 centres of 22."""
    game = copy_of(GAME, id=str(number), game_number=number, **changes)
    game.rewards["AUSTRIA"].value[:] = rewards
    game.phases[0].policy["AUSTRIA"].is_first_choice.extend(firsts)
    game.phases[0].policy["ITALY"].is_first_choice.append(True)
    return game


def points(report, figure):
    (curves,) = report.curves.values()
    return dict(zip(curves[figure].x, curves[figure].mean, strict=True))


def test_the_figures_are_those_of_the_first_player(tmp_path):
    games = [game_with(1, [3], [False]), game_with(0, [1, 4], [True, True, False])]
    report = make_report(store(tmp_path, games, seed=1))
    assert points(report, "mean_reward") == {1: 2, 2: 2}
    assert points(report, "cumulative_reward") == {1: 2, 2: 4}
    assert points(report, "moving_reward") == {1: 5, 2: 4}
    assert points(report, "moving_score") == pytest.approx({1: 9 / 70, 2: 9 / 70})
    assert points(report, "first_choice_share") == {1: 2 / 3, 2: 2 / 4}
    assert points(report, "mean_centers") == dict.fromkeys(POWERS, 3) | {"RUSSIA": 4}
    assert points(report, "phases_per_second") == {}


def test_the_moving_window_is_100_games_and_unrecorded_choices_are_not_guessed(tmp_path):
    report = make_report(store(tmp_path, [game_with(n, [n]) for n in range(130)], seed=1))
    moving = points(report, "moving_reward")
    assert (moving[100], moving[130]) == (
        statistics.mean(range(100)),
        statistics.mean(range(30, 130)),
    )
    assert points(report, "first_choice_share") == {}


@pytest.mark.slow
def test_a_greedy_model_always_plays_its_first_choice_and_a_sampling_one_does_not(
    tmp_path, serving
):
    shares = []
    for temperature in (0, 1):
        hparams = {"serving": serving, "temperature": temperature, "max_nb_years": 1}
        folder = store(tmp_path / str(temperature), [play("model", hparams=hparams)])
        shares.append(points(make_report(folder), "first_choice_share")[1])
    assert 0 < shares[1] < shares[0] == 1


def test_runs_that_differ_only_in_seed_are_averaged_with_a_band(tmp_path):
    a = store(tmp_path / "a", [game_with(0, [1], done_reason="thrashed")], seed=1)
    b = store(tmp_path / "b", [game_with(0, [3, 2])], seed=2, gamma=0.99)
    c = store(tmp_path / "c", [game_with(0, [9])], seed=1, gamma=0.5)
    imported = [store(tmp_path / name, [GAME]) for name in "de"]
    for folder, rate in ((a, 10), (b, 30)):
        for seconds in (0, 2):
            CounterHistory(folder).append(
                {"time": 0, "session": 0, "seconds": seconds, "phases": rate * seconds}
            )
    report = make_report(a, c, b, *imported, tmp_path / "c/../a")
    assert list(report.folders) == ["a + b", "c", "d", "e"]
    assert list(report.labels.values()) == ["gamma=0.99", "gamma=0.5", "", ""]
    curves = report.curves["a + b"]
    assert curves["cumulative_reward"] == ([1, 2], [2, 3], [1, 1], [3, 5], [2, 2])
    assert curves["endings"][:4] == (["thrashed", "unfinished"], [0.5, 0.5], [0, 0], [1, 1])
    assert curves["phases_per_second"] == ([1], [20], [10], [30], [2])


def test_a_run_that_began_with_other_settings_is_not_averaged_with_the_rest(tmp_path):
    for name, before in (("a", {}), ("b", {"workers": 2}), ("c", {"temperature": 3})):
        folder = store(tmp_path / name, [GAME], seed=ord(name))
        (folder / "changes.jsonl").write_text(json.dumps({"before": before}) + "\n{")
    assert list(make_report(*sorted(tmp_path.iterdir())).folders) == ["a + b", "c"]


def played_by(folder, model, seed, purpose, versions, digest):
    """The first version is the one that the command found."""
    players = [f"model:{model}(temperature=2)"] + ["hold"] * 6
    games = [game_with(number, [1], players=players) for number in range(len(versions))]
    for game, version in zip(games, versions, strict=True):
        game.phases[0].model_versions["AUSTRIA"] = version
    store(folder, games, seed=seed, players=players)
    models = {f"model:{model}": {"version": versions[0], "digest": digest}}
    with RunFolder(folder) as run:
        run.update_manifest(commands=[{"offset": 1, "purpose": purpose, "models": models}])
    return folder


def test_one_path_with_other_weights_is_not_another_seed(tmp_path):
    found = {"a": (10, "aa"), "b": (10, "aa"), "c": (50, "cc")}
    report = make_report(
        *(
            played_by(tmp_path / name, "/models", ord(name), "games", [version], digest)
            for name, (version, digest) in found.items()
        )
    )
    assert report.labels == {
        "a + b": "digest of model:/models=aa",
        "c": "digest of model:/models=cc",
    }


def test_seeds_may_publish_to_folders_of_their_own_but_fixed_models_stay_apart(tmp_path):
    played = {"a": [1, 2], "b": [1, 3], "went-on": [3, 4], "fixed": [1], "other": [1]}
    report = make_report(
        *(
            played_by(tmp_path / name, f"/models/{name}", seed, "stream", versions, name)
            for seed, (name, versions) in enumerate(played.items())
        )
    )
    assert list(report.folders) == ["a + b", "went-on", "fixed", "other"]
    assert "first_version=3" in report.labels["went-on"]
    by_player = report.curves["a + b"]["games_by_player"]
    assert (by_player.x, by_player.nb_runs) == (["hold", "model:LEARNER(temperature=2)"], [2, 2])


def test_a_plot_tells_long_names_apart_by_their_settings(tmp_path):
    names = [f"search:/{'long/' * 20}models(search_simulations={count})" for count in (8, 32)]
    games = [game_with(n, [1], players=[name] * 7) for n, name in enumerate([*names, names[0]])]
    make_report(store(tmp_path / "run", games)).write_plots(tmp_path / "report.svg")
    page = (tmp_path / "report.svg").read_text()
    assert "=8)" in page
    assert "=32)" in page


def test_a_setting_that_only_one_learner_states_is_its_label(tmp_path):
    for name, stated in (("a", {"rate": 1}), ("b", {"rate": 1, "clip": 2})):
        with RunFolder(store(tmp_path / name, [GAME], seed=1)) as folder:
            folder.update_manifest(learner_settings=[stated])
    assert make_report(tmp_path / "a", tmp_path / "b").labels == {"a": "", "b": "clip=2"}


def test_training_runs_are_told_apart_by_the_learners_settings_not_their_own_paths(tmp_path):
    runs = ("a", 1, [0.1]), ("b", 2, [0.1]), ("c", 1, [0.2]), ("changed", 3, [0.2, 0.1])
    for name, seed, rates in runs:
        folder = store(tmp_path / name, [GAME], seed=seed, players=[f"model:/moved/{name}/models"])
        stated = [{"learning_rate": rate} for rate in rates]
        with RunFolder(folder) as run:
            run.update_manifest(learner_settings=stated)
        (folder / "learner").mkdir()
        (folder / "learner/settings.json").write_text(json.dumps(stated[-1]))
        clocks = {"version": 5, "transitions": 80, "seconds": 2}
        lines = [
            {"kind": "update", **clocks, "kl": 0},
            {"kind": "evaluation", **clocks, "opponent": "easy", "score": seed / 4},
        ]
        (folder / "learner/metrics.jsonl").write_text("\n".join(map(json.dumps, lines)) + "\n{")
    report = make_report(*sorted(tmp_path.iterdir()))
    assert list(report.folders) == ["a + b", "c", "changed"]
    assert report.curves["a + b"]["evaluation_score"] == ([5], [0.375], [0.25], [0.5], [2])
    report.write_plots(tmp_path / "report.svg")
    page = (tmp_path / "report.svg").read_text()
    assert "in evaluation games" in page
    assert "learning_rate=0.2" in page


@pytest.mark.slow
def test_the_command_writes_plots_and_numbers_in_which_names_stay_text(tmp_path):
    played = tmp_path / "played"
    flags = "--num-games 3 --players random --max-nb-years 2 --workers 1"
    assert diplo_gen("run", *flags.split(), "--out", played).returncode == 0
    odd = store(tmp_path / "@_$\\odd$", [copy_of(GAME, done_reason=HOSTILE)])
    pdf, numbers = tmp_path / "new/report.pdf", tmp_path / "report.csv"
    result = diplo_gen("report", played, odd, "--out", pdf, "--csv", numbers)
    assert result.returncode == 0, result.stderr
    assert pdf.read_bytes().startswith(b"%PDF")
    rows = list(csv.DictReader(numbers.read_text().splitlines()))
    endings = {row["group"]: row["x"] for row in rows if row["figure"] == "endings"}
    assert endings == {"played": "year limit", f"'{odd.name}": f"'{HOSTILE}"}
    rates = [row for row in rows if row["figure"] == "phases_per_second"]
    assert {row["group"] for row in rates} == {"played"}
    assert any(float(row["mean"]) for row in rates)


def test_a_mistake_is_named(tmp_path):
    empty, full = store(tmp_path / "empty", []), store(tmp_path / "full", [GAME])
    for folder, named in ((empty, "no complete game"), (tmp_path, "not a run"), ("x", "no folder")):
        with pytest.raises(InputError, match=named):
            make_report(full, folder)
    with pytest.raises(InputError, match="cannot write"):
        make_report(full).write_csv(tmp_path)
    with pytest.raises(InputError, match="should end in"):
        make_report(full).write_plots(tmp_path / "report.doc")
    (segment,) = full.glob("games/*")
    segment.write_bytes(segment.read_bytes()[:-9] + bytes(9))
    with pytest.raises(InputError, match=segment.name):
        make_report(full)


def test_neither_the_package_nor_a_worker_loads_matplotlib_or_tornado():
    modules = "diplo_gen, diplo_gen.generator.worker, diplo_gen.watch.analysis.report"
    script = f"import sys, {modules}; assert not {{'matplotlib', 'tornado'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
