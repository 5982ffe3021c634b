"""One `search` against six of the same model without it: score and cost against budget."""

import argparse
import json
import subprocess
from pathlib import Path

from benchmarks.costs import cpu_of_children, print_row
from benchmarks.pipelines import COMMAND
from diplo_gen.models.model_folders import BUNDLED, NEWEST_BUNDLED

HEADER = """\
| simulations | candidates | depth | games | score (95% interval) | CPU-s a game |
|--:|--:|--:|--:|---|--:|"""


def measure(model: Path, budget: str, flags: list[str]) -> None:
    simulations, candidates, depth = budget.split("x")
    words = ["arena", f"search:{model}", f"model:{model}", "--json", *flags]
    words += [f"--search-simulations={simulations}", f"--search-candidates={candidates}"]
    words += [f"--search-depth={depth}"]
    cpu_before = cpu_of_children()
    match = json.loads(subprocess.check_output([*COMMAND, *words]))
    cost = (cpu_of_children() - cpu_before) / match["games"]
    score = "{score:.3f} ({score_low:.3f} to {score_high:.3f})".format(**match)
    print_row(simulations, candidates, depth, match["games"], score, f"{cost:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the arena.")
    parser.add_argument("--model", type=Path, default=BUNDLED[NEWEST_BUNDLED])
    parser.add_argument("--num-games", default="140")
    parser.add_argument(
        "--budgets",
        nargs="+",
        default=["2x8x1", "8x8x1", "128x8x1", "32x32x1"],
        help="each as simulations x candidates x depth",
    )
    arguments, flags = parser.parse_known_args()
    flags = ["--seed=1", "--num-games", arguments.num_games, *flags]
    print(HEADER)
    for budget in arguments.budgets:
        measure(arguments.model, budget, flags)


if __name__ == "__main__":
    main()
