"""How much each power gains in self-play from one forced set of first orders, by whole games.

python -m benchmarks.openings [VERSION_DIR] [--sets N] [--num-games N] [--seed N]

The sets are hot draws of the model's. Two rounds pick the best, and new games then measure it, so
the gain is a lower bound that the picking has not inflated.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.costs import print_row
from diplo_gen import Game, VectorEnv, order_vocabulary, sampling_inputs
from diplo_gen.config.hparams import POWERS
from diplo_gen.models.kernel._kernel import Network
from diplo_gen.models.kernel.weights import read_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE, NEWEST_BUNDLED

Choices = NDArray[np.int32]

_HEAT = 3.0


def play(
    network: Network, seed: int, nb_games: int, forced: tuple[int, Choices] | None = None
) -> NDArray[np.float64]:
    """Each game's scores, [games, 7]. `forced` is a power's slot and its first choices."""
    env = VectorEnv(nb_games)
    inputs, scores = env.reset(seed), np.full((nb_games, len(POWERS)), np.nan)
    for phase in itertools.count():
        in_play, choices = np.isnan(scores[:, 0]), env.random_choices()
        if not in_play.any():
            break
        choices[in_play] = network.draw({name: it[in_play] for name, it in inputs.items()})[0][:, 0]
        if forced and phase == 0:
            choices[:, forced[0]] = forced[1]
        inputs, _, done, info = env.step(choices)
        centers = info["centers"][done & in_play]
        weights = np.where(centers.max(axis=1, keepdims=True) >= 18, centers >= 18, centers**2)
        scores[done & in_play] = weights / weights.sum(axis=1, keepdims=True)
    return scores


def best_set(
    network: Network, seeds: Iterator[int], slot: int, sets: list[Choices], nb_games: int
) -> Choices:
    for games_each, nb_kept in ((nb_games // 16, len(sets) // 4), (nb_games // 4, 1)):
        seed = next(seeds)
        means = [play(network, seed, max(games_each, 1), (slot, it))[:, slot].mean() for it in sets]
        sets = [sets[index] for index in np.argsort(means)[::-1][: max(nb_kept, 1)]]
    return sets[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", type=Path, nargs="?", default=BUNDLED[NEWEST_BUNDLED])
    parser.add_argument("--sets", type=int, default=16, help="for each power")
    parser.add_argument("--num-games", type=int, default=640, help="of the last round")
    parser.add_argument("--seed", type=int, default=2026)
    arguments = parser.parse_args()
    network = read_weights(arguments.version / KERNEL_FILE).weights.compiled()
    seeds, nb_games = itertools.count(arguments.seed), arguments.num_games
    start = sampling_inputs([Game()], [_HEAT] * 50 * arguments.sets, next(seeds))
    drawn, usual = network.draw(start)[0][0], play(network, next(seeds), 2 * nb_games)

    print("| power | forced orders | usual score | gain (95% interval) |\n|---|---|--:|--:|")
    for slot, power in enumerate(POWERS):
        sets, counts = np.unique(drawn[:, slot], axis=0, return_counts=True)
        commonest = list(sets[np.argsort(-counts, kind="stable")[: arguments.sets]])
        best = best_set(network, seeds, slot, commonest, nb_games)
        before, after = usual[:, slot], play(network, next(seeds), nb_games, (slot, best))[:, slot]
        margin = 1.96 * np.sqrt(before.var() / len(before) + after.var() / len(after))
        places = (start["step_starts"][0, slot] + best)[: start["step_counts"][0, slot]]
        orders = ", ".join(order_vocabulary()[it] for it in start["options"][0, places])
        gain = f"{after.mean() - before.mean():+.2f} ± {margin:.2f}"
        print_row(power.title(), orders, f"{before.mean():.2f}", gain)


if __name__ == "__main__":
    main()
