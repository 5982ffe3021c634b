"""Whole commands, with the CPU time and the memory of every process that they start."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.costs import Cost, cpu_of, cpu_of_children
from diplo_gen import GameStream, ReplayClient, as_hparams

COMMAND = [sys.executable, "-m", "diplo_gen"]
# A later flag wins. With two workers, start-up and memory do not depend on the machine's cores.
_USUAL_FLAGS = "--seed=1", "--workers=2"
_POLL_SECONDS = 0.1
_NB_UPDATES = 5


class Server(NamedTuple):
    process: psutil.Process
    address: str
    url: str

    def cpu_seconds(self) -> float:
        """With its workers and its model server."""
        return sum_over(self.process, cpu_of)


def children(parent: psutil.Process, package: str) -> list[psutil.Process]:
    return [child for child in parent.children() if f"diplo_gen.{package}" in child.cmdline()]


def sum_over(command: psutil.Process, measure: Callable[[psutil.Process], float]) -> float:
    """Over the command and all that it has started. Raises psutil.Error if one has just ended."""
    return sum(map(measure, (command, *command.children(recursive=True))))


def _memory_of(process: psutil.Process) -> int:
    return process.memory_info().rss


def cache_bytecode() -> None:
    """An install that has none compiles its libraries in every process, which takes seconds."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    run(1, "--max-nb-years=1")


def run_command(
    *words: object, watch: Callable[[psutil.Process], object] = lambda command: None
) -> tuple[str, Cost]:
    """Its output, and its cost from start to finish, without a count of phases.

    `watch` is called now and then while it runs. Raises RuntimeError if it fails.
    """
    with tempfile.TemporaryFile("w+") as output:
        cpu_before, start, memory = cpu_of_children(), time.monotonic(), 0
        arguments = [*COMMAND, *map(str, words)]
        with psutil.Popen(arguments, stdout=output, stderr=subprocess.STDOUT) as command:
            while command.poll() is None:
                with contextlib.suppress(psutil.Error):
                    memory = max(memory, int(sum_over(command, _memory_of)))
                    watch(command)
                time.sleep(_POLL_SECONDS)
        cost = Cost(0, cpu_of_children() - cpu_before, time.monotonic() - start, memory)
        output.seek(0)
        text = output.read()
    if command.returncode:
        raise RuntimeError(text)
    return text, cost


def run(num_games: int, *flags: str, out: Path | None = None) -> Cost:
    """`diplo-gen run`, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        words = "run", f"--num-games={num_games}", "--out", out or folder, *_USUAL_FLAGS, *flags
        summary, cost = run_command(*words)
    return cost._replace(nb_phases=int(re.search(r"phases: +(\d+)", summary)[1]))


def reanalyse(num_games: int, *flags: str) -> Cost:
    """`diplo-gen reanalyse` of the games that `run` plays with the same flags."""
    with tempfile.TemporaryDirectory() as played, tempfile.TemporaryDirectory() as folder:
        nb_phases = run(num_games, *flags, out=Path(played)).nb_phases
        _, cost = run_command("reanalyse", played, "--out", folder, *_USUAL_FLAGS, *flags)
    return cost._replace(nb_phases=nb_phases)


def train() -> Cost:
    """Play and learning, from the first update to the last but one. The last ends the processes."""
    from diplo_gen.data.store.run_folder import RunFolder

    marks: list[tuple[int, float]] = []  # the transitions learnt from, and the CPU time so far
    with tempfile.TemporaryDirectory() as folder:
        metrics = Path(folder, "learner/metrics.jsonl")

        def mark_update(command: psutil.Process) -> None:
            lines = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
            if len(marks) < len(lines) < _NB_UPDATES:
                marks.append((json.loads(lines[-1])["transitions"], sum_over(command, cpu_of)))

        flags = "--init=model", f"--versions={_NB_UPDATES}", "--eval-every=0", "--http-port=0"
        _, whole = run_command("train", "--out", folder, *_USUAL_FLAGS, *flags, watch=mark_update)
        with RunFolder(Path(folder)) as played:
            totals = played.index.totals
    (first, cpu_at_first), *_, (last, cpu_at_last) = marks
    nb_phases = round((last - first) * totals.phases / totals.transitions)
    return Cost(nb_phases, cpu_at_last - cpu_at_first, memory=whole.memory)


@contextlib.contextmanager
def serving(*flags: str, out: Path | None = None) -> Iterator[Server]:
    """`diplo-gen serve` on free ports."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["serve", "--out", out or folder, "--port=0", "--http-port=0", *_USUAL_FLAGS]
        process = psutil.Popen(
            [*COMMAND, *words, *flags], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        try:
            _, _, address, _, _, url, *_ = process.stdout.readline().split()
            yield Server(process, address, url)
        finally:
            process.terminate()
            process.communicate()


def read_quota(stream: GameStream, quota: int) -> tuple[int, int]:
    """Parses nothing. Returns the transitions and the bytes."""
    nb_transitions = nb_bytes = 0
    while nb_transitions < quota:
        item = next(stream)
        nb_transitions, nb_bytes = nb_transitions + item.nb_transitions, nb_bytes + len(item.zlib)
    return nb_transitions, nb_bytes


def serve(nb_phases: int, *flags: str) -> Cost:
    """`diplo-gen serve` after its first quota, for a reader that commits and releases each one."""
    quota = as_hparams(None).nb_transitions_per_update
    with (
        serving(*flags) as server,
        GameStream(server.address) as stream,
        ReplayClient(server.address) as replay,
    ):
        read_quota(stream, quota)
        cpu_before, start = server.cpu_seconds(), time.monotonic()
        nb_before = nb_played = replay.stats()["total_phases"]
        while nb_played < nb_before + nb_phases:
            stream.commit()
            stream.new_version()
            read_quota(stream, quota)
            nb_played = replay.stats()["total_phases"]
        cpu_seconds, seconds = server.cpu_seconds() - cpu_before, time.monotonic() - start
        memory = int(sum_over(server.process, _memory_of))
    return Cost(nb_played - nb_before, cpu_seconds, seconds, memory)


def fill_with_short_games(path: Path, num_games: int) -> list[Cost]:
    """The costs of playing compact two-year games, and of importing them into `path`."""
    with tempfile.TemporaryDirectory() as played:
        flags = "--players=random", "--record=compact", "--max-nb-years=2"
        playing = run(num_games, *flags, out=Path(played))
        _, importing = run_command("import", played, "--out", path)
    return [playing, importing._replace(nb_phases=playing.nb_phases)]
