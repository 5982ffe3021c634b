import itertools
import runpy

import numpy as np
import pytest

from diplo_gen import Game, analyse
from tests.commands import ROOT

torch = pytest.importorskip("torch")
EXAMPLE = ROOT / "examples/dora.py"


def test_the_example_is_short_and_has_only_public_names():
    text = EXAMPLE.read_text()
    assert len(text.splitlines()) < 200
    assert [line for line in text.splitlines() if "diplo_gen" in line] == [
        "import diplo_gen as dg",
        "from diplo_gen.pytorch import export_program",
    ]


@pytest.mark.slow
def test_each_round_publishes_a_version_and_the_network_learns_what_its_search_finds(tmp_path):
    dora = runpy.run_path(str(EXAMPLE))
    search, minutes = "search_simulations=4,search_candidates=4", itertools.count(0, 60)
    dora["train"](tmp_path, 3, 16, search, seed=1, clock=minutes.__next__)
    assert sorted(path.name for path in tmp_path.glob("[0-9]*")) == ["2", "3"]

    games = [Game(dora["MAP"]) for _ in range(8)]
    for seed, game in enumerate(games):
        game.play_out("random", seed, 1902)
    analyses = analyse(f"search:{tmp_path}({search})", games, seed=1)
    assert {(it.version, round(it.gamma, 6)) for it in analyses} == {(3, dora["GAMMA"])}
    examples = list(dora["examples_of"](games, analyses))
    for game, example in zip(games, examples, strict=True):
        nb_units = sum(map(len, game.get_units().values()))
        assert example["chances"].sum() == pytest.approx(nb_units, 1e-5)

    torch.manual_seed(1)
    network = dora["Network"]()
    optimiser, losses = torch.optim.Adam(network.parameters(), 3e-3), []
    for _ in range(60):
        both = torch.stack(dora["losses_of"](network, examples))
        losses.append(both.tolist())
        optimiser.zero_grad()
        both.sum().backward()
        optimiser.step()
    assert (np.array(losses[-1]) < 0.9 * np.array(losses[0])).all()
