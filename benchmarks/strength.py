"""How well one of our networks plays, and how it varies.

python -m benchmarks.strength [VERSION_DIR] [--num-games N] [--seed N] [--human-games FILE]
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.costs import print_row
from benchmarks.pipelines import COMMAND
from diplo_gen import GameDataset, read_games
from diplo_gen.config.hparams import POWERS
from diplo_gen.data.store.item import final_centers, score_of
from diplo_gen.models.kernel.weights import read_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE, NEWEST_BUNDLED


def output_of(*words: object) -> bytes:
    return subprocess.check_output([*COMMAND, *map(str, words)], stderr=subprocess.DEVNULL)


def by_power(numbers: dict[str, float], form: str) -> str:
    return ", ".join(f"{power.title()} {number:{form}}" for power, number in numbers.items())


def show_matches(player: str, flags: list[str]) -> None:
    for opponent in ("model-2", "model-1", "dumbbot"):
        match = json.loads(output_of("arena", player, opponent, "--json", *flags))
        score = "{score:.3f} ({score_low:.3f} to {score_high:.3f})".format(**match)
        print_row(f"Score against six `{opponent}`", score)
    wins = {power: part["win"] / part["games"] for power, part in match["by_power"].items()}
    print_row("Wins against six `dumbbot`", f"{match['win'] / match['games']:.1%}")
    print_row("The same, by power", by_power(wins, ".0%"))


def show_self_play(player: str, flags: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        output_of("run", f"--players={player}", "--record=compact", "--out", folder, *flags)
        endings, surprises = [], []
        for game in read_games(folder):
            endings.append(final_centers(game))
            for policy in game.phases[0].policy.values():
                surprises += [-log_prob for log_prob in policy.log_probs]
    scores = {power: np.mean([score_of(power, each) for each in endings]) for power in POWERS}
    print_row("Self-play: the powers' scores", by_power(scores, ".2f"))
    print_row("Self-play: entropy of the first spring, nats an order", f"{np.mean(surprises):.2f}")
    match = json.loads(output_of("arena", player, player, "--json", *flags))
    void = match["void_own_supports"] / match["own_supports"]
    print_row("Self-play: own supports that are void", f"{void:.1%}")


def show_human_orders(version: Path, games: Path) -> None:
    """Each order is scored given the human's earlier ones."""
    network, chances = read_weights(version / KERNEL_FILE).weights.compiled(), []
    for batch in GameDataset(games).batches(256):
        inputs = batch.inputs | batch.steps()
        is_scored = inputs["is_scored"] = inputs["weights"] > 0
        logits = network.offer(inputs)[0].astype(np.float64)
        sizes = inputs["step_sizes"][:, None][is_scored].astype(int)
        firsts = np.cumsum(sizes) - sizes
        chosen = logits[firsts + inputs["choices"][is_scored]]
        chances.append(np.exp(chosen - np.logaddexp.reduceat(logits, firsts)))
    share = np.mean(np.concatenate(chances) < 0.001)
    print_row("Orders of the human games to which it gives under 0.001", f"{share:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", type=Path, nargs="?", default=BUNDLED[NEWEST_BUNDLED])
    parser.add_argument("--num-games", type=int, default=1001)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--human-games", type=Path)
    arguments = parser.parse_args()
    player = f"model:{arguments.version}"
    flags = [f"--num-games={arguments.num_games}", f"--seed={arguments.seed}"]
    print("| | |\n|---|---|")
    show_matches(player, flags)
    show_self_play(player, flags)
    if arguments.human_games:
        show_human_orders(arguments.version, arguments.human_games)


if __name__ == "__main__":
    main()
