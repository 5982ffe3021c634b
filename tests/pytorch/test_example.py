import runpy
import subprocess
import sys

import numpy as np
import pytest

from diplo_gen import make_batch, read_games
from tests.commands import ROOT, diplo_gen
from tests.games import replay
from tests.server.servers import Server

torch = pytest.importorskip("torch")
EXAMPLE = ROOT / "examples/pytorch_learner.py"


def learn(*words):
    done = subprocess.run([sys.executable, EXAMPLE, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.timeout(600)  # It traces the network twice, which is slow on a busy machine.
def test_the_transformer_imitates_is_served_learns_and_meets_the_other_signature(tmp_path):
    bots, models, match = (tmp_path / name for name in ("bots", "models", "match"))
    short = "--max-nb-years=3", "--seed=1", "--workers=1"
    diplo_gen("run", "--players=dumbbot", "--num-games=20", *short, "--out", bots, check=True)
    lines = learn(models, "--imitate", bots, "--epochs=4", "--updates=0").splitlines()
    assert float(lines[-1].split()[-1]) < float(lines[0].split()[-1])
    flags = {"players": f"model:{models}", "nb_transitions_per_update": 300}
    with Server(tmp_path / "run", **flags) as server:
        assert "version 3" in learn(models, "--updates=2", "--server", server.address)

    players = f"--players=model:{models},model-1"
    diplo_gen("run", players, "--num-games=7", *short, "--out", match, check=True)
    games = list(read_games(match))
    assert sum(1 for game in games for _ in replay(game)) > 40
    example = runpy.run_path(str(EXAMPLE))
    network = example["Network"]()
    network.load_state_dict(torch.load(models / "transformer.pt")[0][0])
    for game in games:
        steps = make_batch([game], game.assigned_powers[:1]).steps()
        with torch.no_grad():
            again = network(example["tensors"](steps))["log_probs"].numpy()
        np.testing.assert_allclose(again * steps["weights"], steps["log_probs"], atol=1e-4)
        assert steps["log_probs"].any()
