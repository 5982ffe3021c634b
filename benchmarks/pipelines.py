"""Whole commands, with the CPU time of every process that they start."""

import contextlib
import functools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.costs import Cost, cpu_of, cpu_of_children
from diplo_gen import GameStream, ReplayClient, as_hparams

MODULE = ["-P", "-m", "diplo_gen"]  # -P keeps the checkout from hiding another install.
_START_SECONDS = 10  # by when a command has all its processes
COMMAND = [sys.executable, *MODULE]
FIRST_MODEL = "--players=model-1"


class Server(NamedTuple):
    process: psutil.Process
    address: str
    url: str

    def cpu_seconds(self) -> float:
        """With its workers and its model server."""
        return sum(map(cpu_of, (self.process, *self.process.children(recursive=True))))


def children(parent: psutil.Process, package: str) -> list[psutil.Process]:
    return [child for child in parent.children() if f"diplo_gen.{package}" in child.cmdline()]


def run(num_games: int, *flags: str, out: Path | None = None, python: str = sys.executable) -> Cost:
    """`diplo-gen run` from start to finish, start-up included."""
    return _run(num_games, flags, out, python)[0]


def _run(num_games: int, flags: Sequence[str], out: Path | None, python: str) -> tuple[Cost, float]:
    """The whole cost, and the embedded model server's CPU seconds when it was last seen."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        words = ["run", f"--num-games={num_games}", "--out", out or folder, "--seed=1", *flags]
        cpu_before, start = cpu_of_children(), time.monotonic()
        command = psutil.Popen(
            [python, *MODULE, *words], stdout=subprocess.PIPE, stderr=errors, text=True
        )
        largest, of_server = 0, 0.0
        while (summary := _output_if_over(command)) is None:
            with contextlib.suppress(psutil.Error):
                if time.monotonic() < start + _START_SECONDS:
                    everyone, workers = command.children(), children(command, "generator")
                for child in everyone:
                    if child in workers:
                        largest = max(largest, child.memory_info().rss)
                    else:
                        of_server = cpu_of(child)
        seconds, found = time.monotonic() - start, re.search(r"phases: +(\d+)", summary)
        if command.returncode or not found:
            errors.seek(0)
            raise RuntimeError(errors.read().decode())
    return Cost(int(found[1]), cpu_of_children() - cpu_before, seconds, largest), of_server


def _output_if_over(command: psutil.Popen) -> str | None:
    try:
        return command.communicate(timeout=0.1)[0]
    except subprocess.TimeoutExpired:
        return None


@contextlib.contextmanager
def serving(*flags: str, out: Path | None = None, python: str = sys.executable) -> Iterator[Server]:
    """`diplo-gen serve` on free ports."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["serve", "--out", out or folder, "--port=0", "--http-port=0", "--seed=1", *flags]
        process = psutil.Popen(
            [python, *MODULE, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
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


def serve(nb_phases: int, *flags: str, python: str = sys.executable) -> Cost:
    """`diplo-gen serve` and one consumer, which commits and releases after each quota."""
    quota = as_hparams(None).nb_transitions_per_update
    with tempfile.TemporaryDirectory() as folder:  # Deleting it is not counted.
        cpu_before = cpu_of_children() + time.process_time()
        with (
            serving(*flags, out=Path(folder), python=python) as server,
            GameStream(server.address) as stream,
            ReplayClient(server.address) as replay,
        ):
            while (nb_played := replay.stats()["total_phases"]) < nb_phases:
                read_quota(stream, quota)
                stream.commit()
                stream.new_version()
        return Cost(nb_played, cpu_of_children() + time.process_time() - cpu_before)


def _reported_cost(*words: object) -> Cost:
    nb_phases, cpu_seconds = subprocess.check_output(words, stderr=subprocess.DEVNULL).split()
    return Cost(int(nb_phases), float(cpu_seconds))


def decode(record: str, python: str = sys.executable) -> Cost:
    """`make_batch`, from the zlib streams of about one quota."""
    with tempfile.TemporaryDirectory() as folder:
        run(50, "--players=random", f"--record={record}", out=Path(folder), python=python)
        return _reported_cost(python, "-P", Path(__file__).with_name("decoding.py"), folder)


@functools.cache
def _free_models() -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory()
    words = [sys.executable, "-m", "benchmarks.free_model", folder.name]
    subprocess.run(words, check=True, capture_output=True)
    return folder


def free_player(signature: str = "serving_default") -> str:
    return f"--players=model:{Path(_free_models().name, signature)}"


def run_free_model(
    num_games: int, *flags: str, signature: str = "serving_default", python: str = sys.executable
) -> tuple[Cost, Cost]:
    """The cost of `run` without its model server, and that of the server less its start-up."""
    flags = (free_player(signature), *flags)
    whole, of_server = _run(num_games, flags, None, python)
    start_up = _run(1, flags, None, python)[1]
    rest = whole._replace(cpu_seconds=whole.cpu_seconds - of_server)
    return rest, Cost(whole.nb_phases, of_server - start_up)


def fill_with_short_games(path: Path, num_games: int) -> list[Cost]:
    """The costs of playing compact two-year games, and of importing them into `path`."""
    with tempfile.TemporaryDirectory() as played:
        flags = "--players=random", "--record=compact", "--max-nb-years=2"
        cost = run(num_games, *flags, out=Path(played))
        before = cpu_of_children()
        subprocess.run([*COMMAND, "import", played, "--out", path], check=True, capture_output=True)
    return [cost, Cost(cost.nb_phases, cpu_of_children() - before)]
