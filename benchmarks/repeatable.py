"""What `repeatable` costs: `python -m benchmarks.repeatable serve|train [FLAGS]`.

It takes turns with the same command without `repeatable`, which also plays one quota ahead. The
learner of `serve` takes no time, so there play alone is measured. Only the clock shows how long
processes wait for each other, and that needs a quiet machine.
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.costs import OtherPrograms, cpu_of
from benchmarks.pipelines import run_command, serving, sum_over
from diplo_gen import GameStream, publish_version
from diplo_gen.models.model_folders import BUNDLED, NEWEST_BUNDLED

_NB_UNMEASURED = 5  # updates, in which the games in play grow to their number


class Mark(NamedTuple):
    """How far a command has come, after an update."""

    nb_transitions: int
    seconds: float
    cpu_seconds: float


def serve(folder: Path, nb_updates: int, model: Path, *flags: str) -> list[Mark]:
    def publish(version: int) -> None:
        with publish_version(folder, version, keep=3) as staging:
            shutil.copytree(model, staging, dirs_exist_ok=True)

    publish(1)
    marks, nb_read = [], 0
    with (
        serving(f"--players=model:{folder}", "--update-phases=32", *flags) as server,
        GameStream(server.address) as stream,
    ):
        for version in range(2, nb_updates + 2):
            nb_read += sum(item.nb_transitions for item in stream.read_quota())
            marks.append(Mark(nb_read, time.monotonic(), server.cpu_seconds()))
            publish(version)
            stream.commit()
            stream.new_version(version)
    return marks


def train(folder: Path, nb_updates: int, model: Path, *flags: str) -> list[Mark]:
    """It makes one more update, since the last ends the processes."""
    metrics, marks = folder / "learner/metrics.jsonl", list[Mark]()

    def mark_update(command: psutil.Process) -> None:
        lines = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
        if len(marks) < len(lines) <= nb_updates:
            nb_read = json.loads(lines[-1])["transitions"]
            mark = Mark(nb_read, time.monotonic(), sum_over(command, cpu_of))
            marks.extend([mark] * (len(lines) - len(marks)))

    words = "--seed=1", f"--init={model}", f"--versions={nb_updates + 1}", "--eval-every=0"
    run_command("train", "--out", folder, *words, "--http-port=0", *flags, watch=mark_update)
    return marks


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.repeatable", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("command", choices=["serve", "train"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=15, help="that are measured in a turn")
    parser.add_argument("--model", type=Path, default=BUNDLED[NEWEST_BUNDLED], metavar="VERSION")
    given, flags = parser.parse_known_args()
    play, others = {"serve": serve, "train": train}[given.command], OtherPrograms()
    totals = {False: np.zeros(3), True: np.zeros(3)}
    for number in range(given.rounds):
        # Every other round goes backward, so that a steady drift favours neither.
        for is_repeatable in sorted(totals, reverse=bool(number % 2)):
            own = f"--repeatable={is_repeatable}", "--quotas-ahead=1", *flags
            with tempfile.TemporaryDirectory() as scratch:
                marks = play(
                    Path(scratch, "run"), _NB_UNMEASURED + given.updates, given.model, *own
                )
            spent = np.subtract(marks[-1], marks[_NB_UNMEASURED - 1])
            totals[is_repeatable] += spent
            rate, cpu_rate = spent[0] / spent[1:]
            print(
                f"repeatable {is_repeatable}: {rate:,.0f} transitions a second, "
                f"{cpu_rate:,.0f} a CPU-second",
                flush=True,
            )
    usual, repeatable = (spent[0] / spent[1:] for spent in totals.values())
    share, cpu_share = repeatable / usual
    print(
        f"With repeatable, {given.command} keeps {share:.0%} of its throughput by the clock, and "
        f"{cpu_share:.0%} by CPU time. Other programs had {others.share():.0%} of the machine."
    )


if __name__ == "__main__":
    main()
