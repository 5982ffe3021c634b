"""Whole commands with the bundled model, in turns with an install that runs it in TensorFlow.

python -m benchmarks.kernel OTHER/bin/python [--rounds N] [--only [run] [search] [train]]

The other install is release 5e0ede2, whose `model` has the weights of `model-2`.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks import pipelines
from benchmarks.compare import cache_bytecode
from benchmarks.costs import cpu_of, cpu_of_children, print_row
from diplo_gen.models.model_folders import BUNDLED

Figures = dict[str, float]

_POLL_SECONDS = 0.02


def player_of(python: str, kind: str = "model") -> str:
    """`model-2`, as that install names it."""
    if python != sys.executable:
        return kind
    return "model-2" if kind == "model" else f"{kind}:{BUNDLED['model-2']}"


@contextlib.contextmanager
def started(python: str, *words: str) -> Iterator[tuple[psutil.Popen, Path]]:
    """A command and its folder. The block should last until the command has ended."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        words = python, *pipelines.MODULE, *words, "--seed=1", "--out", folder
        with psutil.Popen(words, stdout=output, stderr=subprocess.STDOUT) as command:
            yield command, Path(folder)
        if command.returncode:
            output.seek(0)
            raise RuntimeError(output.read().decode())


def sum_over(command: psutil.Popen, measure: Callable[[psutil.Process], float]) -> float:
    """Over the command and all that it has started. 0 if one of them has just ended."""
    with contextlib.suppress(psutil.Error):
        return sum(map(measure, (command, *command.children(recursive=True))))
    return 0


def run(python: str, num_games: int = 384) -> Figures:
    words = "run", f"--num-games={num_games}", "--workers=2", f"--players={player_of(python)}"
    cpu_before, start, first_game, memory = cpu_of_children(), time.monotonic(), 0.0, 0.0
    with started(python, *words) as (command, folder):
        while command.poll() is None:
            time.sleep(10 * _POLL_SECONDS if first_game else _POLL_SECONDS)
            if first_game:
                memory = max(memory, sum_over(command, lambda each: each.memory_info().rss))
            elif any(file.stat().st_size for file in folder.glob("games/*")):
                first_game = time.monotonic() - start
                memory = sum_over(command, lambda each: each.memory_info().rss)
    title = f"`run`, {num_games:,} games"
    return {
        f"{title}: CPU-seconds, start-up included": cpu_of_children() - cpu_before,
        f"{title}: peak memory of all processes, MB": memory / 1e6,
        f"{title}: seconds to the first finished game": first_game,
    }


def search(python: str) -> Figures:
    seats = ",".join([player_of(python, "search"), player_of(python)])
    whole = pipelines.run(28, f"--players={seats}", "--record=compact", python=python)
    start_up = pipelines.run(1, f"--players={player_of(python)}", "--max-nb-years=1", python=python)
    seconds = (whole.cpu_seconds - start_up.cpu_seconds) / whole.nb_phases
    return {"One `search` among six `model`: CPU-ms a phase, after start-up": 1e3 * seconds}


def train(python: str) -> Figures:
    """From the first update's line to the last but one's. The last ends the processes."""
    init = "bundled" if python != sys.executable else "model-2"
    words = "train", f"--init={init}", "--versions=6", "--eval-every=0", "--http-port=0"
    marks: list[tuple[int, float]] = []
    with started(python, *words) as (command, folder):
        metrics = folder / "learner/metrics.jsonl"
        while command.poll() is None:
            time.sleep(_POLL_SECONDS)
            lines = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
            if len(lines) > len(marks):
                marks.append((json.loads(lines[-1])["transitions"], sum_over(command, cpu_of)))
    (first, cpu_at_first), (last, cpu_at_last) = marks[0], marks[4]
    seconds = (cpu_at_last - cpu_at_first) / (last - first)
    return {"`train`: CPU-µs a transition, after start-up": 1e6 * seconds}


ROWS: dict[str, Callable[[str], Figures]] = {"run": run, "search": search, "train": train}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", help="the Python of the other install")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", nargs="*", choices=ROWS, default=list(ROWS))
    arguments = parser.parse_args()
    pythons = sys.executable, arguments.other
    for python in pythons:
        cache_bytecode(python)
    print("| | the kernel | TensorFlow | ratio |\n|---|--:|--:|--:|")
    for name in arguments.only:
        rounds: dict[str, list[Figures]] = {python: [] for python in pythons}
        for number in range(arguments.rounds):
            for python in pythons[:: 1 if number % 2 else -1]:
                rounds[python].append(ROWS[name](python))
        for title in rounds[sys.executable][0]:
            ours, theirs = (
                statistics.fmean(figures[title] for figures in rounds[python]) for python in pythons
            )
            print_row(title, f"{ours:,.1f}", f"{theirs:,.1f}", f"{theirs / ours:.1f}")
    for title, figure in run(sys.executable, 3840).items():
        print_row(title, f"{figure:,.1f}", "", "")


if __name__ == "__main__":
    main()
