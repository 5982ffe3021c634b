"""One `search` against six of the same model without it: score and cost against budget."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import psutil

from benchmarks.costs import cpu_of, cpu_of_children
from benchmarks.pipelines import COMMAND
from diplo_gen.models.model_folders import BUNDLED

HEADER = """\
| simulations | candidates | depth | games | score (95% interval) | CPU-s a game | in the model |
|--:|--:|--:|--:|---|--:|--:|"""


def measure(address: str, server: psutil.Process, budget: str, flags: list[str]) -> str:
    simulations, candidates, depth = budget.split("x")
    words = ["arena", "search", "model", "--serving", address, "--json", *flags]
    words += [f"--search-simulations={simulations}", f"--search-candidates={candidates}"]
    words += [f"--search-depth={depth}"]
    model_before, rest_before = cpu_of(server), cpu_of_children()
    match = json.loads(subprocess.check_output([*COMMAND, *words]))
    model, rest = cpu_of(server) - model_before, cpu_of_children() - rest_before
    score = "{score:.3f} ({score_low:.3f} to {score_high:.3f})".format(**match)
    cost = f"{(model + rest) / match['games']:.2f} | {model / (model + rest):.0%}"
    return f"| {simulations} | {candidates} | {depth} | {match['games']} | {score} | {cost} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the arena.")
    parser.add_argument("--model", type=Path, default=BUNDLED["model-2"], help="default: `model`")
    parser.add_argument("--num-games", default="140")
    parser.add_argument(
        "--budgets",
        nargs="+",
        default=["2x8x1", "8x8x1", "128x8x1", "32x32x1"],
        help="each as simulations x candidates x depth",
    )
    arguments, flags = parser.parse_known_args()
    flags = ["--seed=1", "--num-games", arguments.num_games, *flags]
    with tempfile.TemporaryDirectory() as base_path:
        Path(base_path, "1").symlink_to(arguments.model.absolute())
        words = ["model-server", "--model_base_path", base_path, "--port=0"]
        words += ["--enable_serialization_as_tensor_content", "--tensorflow_intra_op_parallelism=1"]
        with psutil.Popen([*COMMAND, *words], stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().split()[-1]
                print(HEADER)
                for budget in arguments.budgets:
                    print(measure(address, server, budget, flags), flush=True)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
