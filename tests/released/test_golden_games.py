"""A seed gives the games that it gave in the release. A change of behaviour shows as a diff."""

import re

import pytest

from diplo_gen.config.start_entries import _KINDS
from diplo_gen.play.players.players import BOT_NAMES
from tests.released.commands import diplo_gen
from tests.released.describing import EXPERTS, GOLDEN, record


@pytest.fixture(scope="module")
def experts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experts")
    diplo_gen("run", "--out", folder, *EXPERTS.split())
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.stem)
def test_the_flags_on_the_first_line_give_the_games_below_it(path, experts, tmp_path):
    pinned = path.read_text().splitlines()
    assert record(pinned[0], experts, tmp_path) == pinned


def test_every_bot_and_start_strategy_has_golden_games():
    flags = " ".join(path.read_text().splitlines()[0] for path in GOLDEN)
    # Which of its own games a run has finished, when it starts another, depends on timing.
    assert {*BOT_NAMES, *_KINDS} - set(re.findall(r"\w+", flags)) == {"own_games"}
