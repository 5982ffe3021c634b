"""A seed gives the games that it gave in the release. A change of behaviour shows as a diff."""

import shlex

import pytest

from diplo_gen import read_games
from tests.released.commands import PINS, diplo_gen

GOLDEN = sorted((PINS / "games").glob("*.txt"))
# The games that `uniform` and `backplay` start from, which a seed gives too.
EXPERTS = "--players dumbbot,random --seed 40 --num-games 6 --max-nb-years 30"


def describe(game):
    seats = ", ".join(map(" ".join, zip(game.assigned_powers, game.players, strict=True)))
    # An id starts with that of its run, which is random.
    source = game.start_source.partition("-")[2] or "the opening"
    yield f"game {game.game_number}, from {source}: {seats}"
    for phase in game.phases[:-1]:
        for power, orders in sorted(phase.orders.items()):
            if orders.value:
                yield f"  {phase.name} {power[:3]}  {', '.join(orders.value)}"
    yield f"  {game.phases[-1].name} {game.done_reason}"
    for power in sorted(game.assigned_powers):
        centers = " ".join(sorted(game.phases[-1].state.centers[power].value))
        reward, first_return = sum(game.rewards[power].value), game.returns[power].value[0]
        yield f"    {power[:3]} reward {reward:.3f}, first return {first_return:.3f}: {centers}"


def record(flags, experts, folder):
    diplo_gen("run", "--out", folder, *shlex.split(flags.replace("EXPERTS", f"'{experts}'")))
    games = sorted(read_games(folder), key=lambda game: game.game_number)
    return [flags, *(line.rstrip() for game in games for line in describe(game))]


@pytest.fixture(scope="module")
def experts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experts")
    diplo_gen("run", "--out", folder, *EXPERTS.split())
    return folder


@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.stem)
def test_the_flags_on_the_first_line_give_the_games_below_it(path, experts, tmp_path):
    pinned = path.read_text().splitlines()
    assert record(pinned[0], experts, tmp_path) == pinned


def test_every_bot_and_start_strategy_has_golden_games():
    flags = " ".join(path.read_text().splitlines()[0] for path in GOLDEN)
    for name in ("hold", "random", "easy", "dumbbot", "beginning", "uniform", "backplay"):
        assert name in flags
