"""Two commands that are given the same folder."""

import contextlib
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from diplo_gen import read_games
from diplo_gen.data.store.run_reader import RunReader
from tests.commands import ROOT, Background
from tests.released.commands import Served

SOURCE = ROOT / "tests/fixtures/format-1/run"
PLAY = ["--max-nb-years=1", "--workers=1", "--record=compact"]
SERVE = ["serve", "--port=0", "--http-port=0", "--nb-transitions-per-update=3000"]
COMMANDS = {
    "run": ["run", "--players=random", "--seed=1", "--num-games=6", *PLAY],
    "another run": ["run", "--players=hold", "--seed=2", "--num-games=6", *PLAY],
    "import": ["import", SOURCE],
    "arena": ["arena", "easy", "easy", "--num-games=7", *PLAY],
    "tournament": ["tournament", "dumbbot", "responder", "--num-games=4", *PLAY],
    "serve": [*SERVE, "--players=random", "--seed=1", "--max-disk-gb=0.0002", *PLAY],
}


def finish(name, command):
    """A server is stopped once it has had to drop some of its games."""
    if name == "serve" and (words := command.process.stdout.readline().split()):
        Served(words[2], words[5]).wait_for(
            lambda status: status["at_rest"] and status["oldest_offset"]
        )
        command.process.terminate()
    return command.finish()[0]


def check(name, games, run_id):
    own = {game.game_number: game for game in games if game.id.startswith(run_id)}
    players = {name for game in own.values() for name in game.players}
    if name == "import":
        assert all(game in games for game in read_games(SOURCE))
    else:
        nb_games, expected = {
            "run": (6, {"random"}),
            "another run": (6, {"hold"}),
            "arena": (7, {"easy"}),
            "tournament": (4, {"dumbbot", "responder"}),
            "serve": (0, {"random"}),
        }[name]
        assert (set(range(nb_games)) <= own.keys(), players) == (True, expected)


@pytest.mark.slow
@settings(max_examples=5, phases=[Phase.explicit, Phase.generate])
@given(st.lists(st.sampled_from(sorted(COMMANDS)), min_size=2, max_size=2), st.booleans())
@example(["import", "serve"], False)
@example(["run", "serve"], False)
@example(["tournament", "another run"], False)
@example(["run", "another run"], True)
def test_both_end_right_or_one_is_refused(names, is_at_once):
    with tempfile.TemporaryDirectory() as parent, contextlib.ExitStack() as stack:
        folder = Path(parent, "out")
        commands = (stack.enter_context(Background(*COMMANDS[it], "--out", folder)) for it in names)
        commands = list(commands) if is_at_once else commands
        ends = [(it, finish(it, own), own.errors) for it, own in zip(names, commands, strict=True)]

        assert sorted(status for _, status, _ in ends) in ([0, 0], [0, 2]), ends
        games = list(read_games(folder))
        assert set(Counter(game.id for game in games).values()) == {1}
        run_id = RunReader(folder).manifest().id
        for name, status, errors in ends:
            assert "Traceback" not in errors
            if status == 0:
                check(name, games, run_id)
