"""Compares this install with another, such as that of a release. The two take turns.

python -m benchmarks.compare OTHER/bin/python [--rounds N] [--only TEXT]
"""

import argparse
import os
import statistics
import sys
from functools import partial

from benchmarks import loops, pipelines
from benchmarks.costs import Cost, print_row, rate_of, time_loop


def free_model(num_games: int, record: str, python: str) -> tuple[Cost, Cost]:
    return pipelines.run_free_model(num_games, f"--record={record}", python=python)


def serve_free_model(python: str) -> Cost:
    return pipelines.serve(150_000, pipelines.free_player(), "--record=compact", python=python)


_FULL, _COMPACT = ("--players=random",), ("--players=random", "--record=compact")
# Rows that come from one run share an entry.
ROWS = {
    (
        "`run`, a free model that is not counted, compact records",
        "The embedded server alone, with that model",
    ): partial(free_model, 2000, "compact"),
    ("`run`, a free model that is not counted, full records",): partial(free_model, 1000, "full"),
    ("`serve`, a free model and its server, compact records",): serve_free_model,
    ("`make_batch`, compact records",): partial(pipelines.decode, "compact"),
    ("`run`, random players, full records",): partial(pipelines.run, 1000, *_FULL),
    ("`serve`, random players, full records",): partial(pipelines.serve, 100_000, *_FULL),
    ("`run`, random players, compact records",): partial(pipelines.run, 3000, *_COMPACT),
    ("`serve`, random players, compact records",): partial(pipelines.serve, 250_000, *_COMPACT),
    ("`run`, `model-1`",): partial(pipelines.run, 512, pipelines.FIRST_MODEL),
    ("`serve`, `model-1`",): partial(pipelines.serve, 30_000, pipelines.FIRST_MODEL),
}


def cache_bytecode(python: str) -> None:
    """An install that has none compiles its libraries in every process, which takes seconds."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    pipelines.run(2, pipelines.FIRST_MODEL, python=python)
    pipelines.serve(1, "--players=random", python=python)


def print_ratio(title: str, ours: list[Cost], theirs: list[Cost], peer: list[Cost]) -> None:
    ratios = [rate_of([a]) / rate_of([b]) for a, b in zip(ours, theirs, strict=True)]
    error = statistics.stdev(ratios) / len(ratios) ** 0.5
    rates = rate_of(ours), rate_of(theirs), rate_of(peer)
    print_row(title, *(f"{it:,.0f}" for it in rates), f"{rates[0] / rates[1]:.2f}", f"{error:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the Python of the other install")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--only", default="", help="the rows whose title has this text")
    arguments = parser.parse_args()
    for python in (sys.executable, arguments.other):
        cache_bytecode(python)
    print("| phases a CPU-second | this | the other | MILA loop | ratio | standard error |")
    print("|---|--:|--:|--:|--:|--:|")
    for titles in (titles for titles in ROWS if arguments.only in " ".join(titles)):
        ours, theirs, peer = [], [], []
        for number in range(arguments.rounds):
            turns = [(ours, sys.executable), (theirs, arguments.other)]
            for runs, python in turns[:: 1 if number % 2 else -1]:
                costs = ROWS[titles](python=python)
                runs.append([costs] if isinstance(costs, Cost) else costs)
            peer.append(time_loop(loops.mila, seconds=0.5))
        for row, title in enumerate(titles):
            print_ratio(title, [it[row] for it in ours], [it[row] for it in theirs], peer)


if __name__ == "__main__":
    main()
