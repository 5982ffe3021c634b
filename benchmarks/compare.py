"""Runs the table's rows on this install and on another, in turns, to judge a change."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.costs import Cost, print_row, rate_of
from benchmarks.pages import ROOT
from benchmarks.rows import select

_ONE_TURN = """
import json, sys
from benchmarks import pipelines, rows
pipelines.cache_bytecode()
(row,) = (row for group in rows.GROUPS for row in group.rows if row.title == sys.argv[1])
print(json.dumps(row.take_turn()))
"""


def take_turn(python: str, title: str) -> Cost:
    """In a folder that has these benchmarks, and no diplo_gen to hide the one that is installed."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("benchmarks", "tests"):
            Path(folder, name).symlink_to(ROOT / name)
        words = python, "-c", _ONE_TURN, title
        environment = dict(os.environ)
        if python != sys.executable:
            environment.pop("PYTHONPATH", None)  # It could make this install play for both.
        done = subprocess.run(
            words, cwd=folder, env=environment, capture_output=True, text=True, check=True
        )
    return Cost(*json.loads(done.stdout.splitlines()[-1]))


def compare(title: str, other: str, nb_rounds: int) -> list[str]:
    """The cells of that row."""
    ours: list[Cost] = []
    theirs: list[Cost] = []
    turns = (ours, sys.executable), (theirs, other)
    for number in range(nb_rounds):
        for costs, python in turns[:: 1 if number % 2 else -1]:
            costs.append(take_turn(python, title))
    ratios = [rate_of([new]) / rate_of([old]) for new, old in zip(ours, theirs, strict=True)]
    error = statistics.stdev(ratios) / nb_rounds**0.5
    rates = rate_of(ours), rate_of(theirs)
    return [*(f"{rate:,.0f}" for rate in rates), f"{rates[0] / rates[1]:.2f}", f"{error:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("other", type=Path, help="the other install's bin/python")
    parser.add_argument("--rounds", type=int, default=4, metavar="N", help="2 or more")
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose title has this")
    arguments = parser.parse_args()
    if not arguments.other.is_file():
        parser.error(f"there is no file {arguments.other}")
    if arguments.rounds < 2:
        parser.error("a standard error takes two rounds")
    print("| phases a CPU-second | this | the other | ratio | standard error |")
    print("|---|--:|--:|--:|--:|")
    for row in (row for group in select(arguments.only) for row in group.rows):
        try:
            cells = compare(row.title, str(arguments.other.absolute()), arguments.rounds)
        except subprocess.CalledProcessError as error:
            reason = error.stderr.strip().rpartition("\n")[2]
            cells = [f"{error.cmd[0]} cannot run it: {reason}", "", "", ""]
        print_row(row.title, *cells)


if __name__ == "__main__":
    main()
