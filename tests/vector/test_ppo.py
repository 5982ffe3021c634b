import runpy
import sys

import numpy as np
import pytest

from diplo_gen import VectorEnv, read_games
from tests.commands import ROOT, diplo_gen
from tests.games import lists

torch = pytest.importorskip("torch")
EXAMPLE = ROOT / "examples/vector_ppo.py"


@pytest.mark.slow
def test_the_example_learns_and_its_network_plays_the_same_games_when_served(tmp_path, monkeypatch):
    assert len(EXAMPLE.read_text().splitlines()) < 150
    models, served, stepped = (tmp_path / name for name in ("models", "served", "stepped"))
    monkeypatch.setattr(sys, "argv", ["vector_ppo", str(models), "--updates=7"])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    flags = f"--players=model:{models},random", "--max-nb-years=6", "--seed=1", "--workers=1"
    diplo_gen("run", *flags, "--num-games=21", "--out", served, check=True)

    network = torch.export.load(models / "1/model.pt2").module()
    centers = np.full(21, -1)
    with VectorEnv(21, players="model,random", max_nb_years=6, out=stepped) as env:
        inputs = env.reset(1)
        while centers.min() < 0:
            outputs = network({name: torch.from_numpy(array) for name, array in inputs.items()})
            inputs, _, done, info = env.step(outputs["choices"])
            is_first = done & (info["game_number"] < 21)
            centers[is_first] = info["centers"][info["is_learner"]][is_first]
    assert centers.mean() > 34 / 7 + 1  # No more than a seventh is left to a power like the rest.

    def orders_by_game(folder):
        games = (game for game in read_games(folder) if game.game_number < 21)
        return {game.game_number: [lists(phase.orders) for phase in game.phases] for game in games}

    # The rounding of a batch of another size may turn a rare draw.
    here, there = orders_by_game(stepped), orders_by_game(served)
    assert sum(here[number] == there[number] for number in range(21)) >= 20
