import os
import resource
import signal
import socket

import pytest

from diplo_gen import read_games
from tests.commands import Background, children_of, diplo_gen, is_gone, wait_for
from tests.games import by_number, replay
from tests.onnx_models import write_player

pytestmark = pytest.mark.slow

QUICK = ["--players", "dumbbot,random", "--seed", 7, "--max-nb-years", 6]


def run(folder, num_games, *flags, **options):
    return diplo_gen("run", "--out", folder, "--num-games", num_games, *flags, **options)


def numbers_in(folder):
    return sorted(game.game_number for game in read_games(folder))


def has_games(folder):
    return (folder / "games").exists() and next(read_games(folder), None) is not None


def test_the_bundled_model_plays_and_no_worker_imports_tensorflow(tmp_path):
    players = ",".join(["model"] * 6 + ["tests.play.own_players:ReportsTensorFlow"])
    result = run(tmp_path, 8, "--players", players, "--max_nb_years=3", "--workers", 2)
    assert result.returncode == 0, result.stderr
    for expected in (
        "8 of 8",
        "phases a second",
        "8 year limit",
        " boards",
        str(tmp_path / "games"),
    ):
        assert expected in result.stdout
    assert "8/8" in result.stderr
    assert numbers_in(tmp_path) == list(range(8))
    for game in read_games(tmp_path):
        assert len(list(replay(game))) >= 6
        assert game.phases[0].policy[game.assigned_powers[0]].tokens
        assert game.phases[0].state_value[game.assigned_powers[6]] == 100


def test_the_seed_gives_the_same_games_however_they_are_spread(tmp_path):
    run(tmp_path / "a", 20, *QUICK, "--workers", 1)
    run(tmp_path / "b", 20, *QUICK, "--workers", 2, "--games-per-worker", 3, "--update-phases", 5)
    first, second = (list(read_games(tmp_path / name)) for name in "ab")
    assert len(first) == 20
    assert by_number(first) == by_number(second)
    assert len({game.id for game in first + second}) == 40


def test_with_a_network_the_batch_size_changes_at_most_a_rare_draw(tmp_path, serving):
    flags = ["--serving", serving, "--seed", 3, "--max-nb-years", 3]
    run(tmp_path / "a", 12, *flags, "--workers", 1, "--batch-size", 1)
    run(tmp_path / "b", 12, *flags, "--workers", 2, "--batch-size", 64)
    first, second = (by_number(read_games(tmp_path / name)) for name in "ab")
    same = [
        [p.orders for p in first[n].phases] == [p.orders for p in second[n].phases]
        for n in range(12)
    ]
    assert sum(same) >= 11


def test_a_flag_wins_over_the_file_and_the_default_folder_is_under_runs(tmp_path):
    (tmp_path / "hparams.yaml").write_text("players: hold\nmax_nb_years: 9\npower: italy\n")
    diplo_gen("run", "--hparams", "hparams.yaml", "--max-nb-years", 1, cwd=tmp_path)
    games = list(read_games(next((tmp_path / "runs").iterdir())))
    assert len(games) == 100
    assert {(g.assigned_powers[0], g.phases[-1].name) for g in games} == {("ITALY", "S1902M")}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_finishes_when_run_again(tmp_path, stop):
    flags = [
        "--players",
        "random",
        "--record",
        "compact",
        "--update-phases",
        9,
        "--max-nb-years",
        9,
    ]
    with Background("run", "--out", tmp_path, "--num-games", 10**6, *flags) as command:
        wait_for(lambda: has_games(tmp_path))
        workers = command.workers()
        os.killpg(command.process.pid, stop)
        status, summary = command.finish(10)
        assert "Traceback" not in command.errors
    wait_for(lambda: all(map(is_gone, workers)), 5)
    kept = numbers_in(tmp_path)
    if stop != signal.SIGKILL:
        assert status == 128 + stop
        assert f"{len(kept)} of 1000000; stopped early" in summary
    wanted = kept[-1] + 20
    assert run(tmp_path, wanted).returncode == 0
    assert [n for n in numbers_in(tmp_path) if n < wanted] == list(range(wanted))


def test_the_embedded_server_is_restarted_and_goes_with_the_run(tmp_path, tmp_path_factory):
    model = write_player(tmp_path_factory.mktemp("model") / "1")
    flags = ["--max-nb-years=2", "--games-per-worker=4", "--workers=1", f"--players=model:{model}"]
    with Background("run", "--out", tmp_path, "--num-games", 10**6, *flags) as command:
        wait_for(lambda: has_games(tmp_path))
        children_of(command.process, "diplo_gen.models.embedded_server")[0].kill()
        wait_for(lambda: "starting it again" in command.errors)
        nb_before = len(numbers_in(tmp_path))
        wait_for(lambda: len(numbers_in(tmp_path)) > nb_before + 4)
        children = command.process.children()
    assert len(children) == 2
    wait_for(lambda: all(map(is_gone, children)), 5)


def test_running_again_plays_only_what_is_missing_and_refuses_other_games(tmp_path):
    run(tmp_path, 3, *QUICK)
    assert "5 of 5 (3 from before)" in run(tmp_path, 5, "--workers", 1).stdout
    assert "5 of 5 (5 from before)" in diplo_gen("run", "--out", tmp_path, *QUICK).stdout
    refusal = run(tmp_path, 9, "--max-nb-years", 2)
    assert (refusal.returncode, "max_nb_years 6, not 2" in refusal.stderr) == (2, True)
    assert numbers_in(tmp_path) == list(range(5))


def test_an_exception_in_a_game_stops_the_run_with_its_traceback(tmp_path):
    result = run(tmp_path, 2, "--players", "tests.play.own_players:Throws", "--seed", 7)
    assert result.returncode == 1
    assert 'raise KeyError("no plan")' in result.stderr
    assert "seed 7, game " in result.stderr.splitlines()[-1]
    assert "phase F1902M" in result.stderr.splitlines()[-1]


def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    result = run(tmp_path, 60, *QUICK, preexec_fn=limit_file_size)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert f"cannot write to {tmp_path}" in result.stderr.splitlines()[-1]
    assert "from before" in run(tmp_path, 60).stdout
    assert numbers_in(tmp_path) == list(range(60))


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--gama 1", "did you mean '--gamma'"),
        ("--hparams typo.yaml", "did you mean 'max_nb_years'"),
        ("--hparams nowhere.yaml", "nowhere.yaml"),
        ("--power prussia", "'prussia'"),
        ("--power italy --map standard_france_austria", "ITALY"),
        ("--num-games 0", "at least 1"),
        ("--reward-fn score", "reward_fn"),
        ("--players model:nowhere", "nowhere"),
        ("--use-beam", "use_beam"),
        ("--start-strategy uniform --expert-dataset cut.json", "cut.json, line 1: it is cut off"),
        ("--serving UNUSED", "cannot reach the model server"),
        ("--out typo.yaml", "is a file"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2_and_leaves_no_folder(tmp_path, flags, named):
    (tmp_path / "typo.yaml").write_text("max_nb_year: 3")
    (tmp_path / "cut.json").write_text('{"phases": [{"name": "S19')
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        flags = flags.replace("UNUSED", f"127.0.0.1:{unused.getsockname()[1]}")
        result = diplo_gen("run", "--out", "out", *flags.split(), cwd=tmp_path, timeout=60)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert named in line
    assert not (tmp_path / "out").exists()
