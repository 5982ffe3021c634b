"""Whole commands, with the CPU time of every process that they start."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import psutil

from diplo_gen import GameStream, ReplayClient, as_hparams

COMMAND = [sys.executable, "-m", "diplo_gen"]


class Cost(NamedTuple):
    nb_phases: int
    cpu_seconds: float
    note: str = ""


def cpu_of_children() -> float:
    """Of those that have ended, and of all that they waited for in turn."""
    times = os.times()
    return times.children_user + times.children_system


def run(num_games: int, *flags: str) -> Cost:
    """`diplo-gen run` from start to finish, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["run", "--num-games", str(num_games), "--out", folder, "--seed", "1", *flags]
        cpu_before = cpu_of_children()
        command = psutil.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        largest = 0
        while command.poll() is None:
            largest = max(largest, _largest_worker(command))
            time.sleep(0.1)
        summary, errors = (text.decode() for text in command.communicate())
    found = re.search(r"phases: +(\d+)", summary)
    if command.returncode or not found:
        raise RuntimeError(errors)
    note = f"largest worker {largest / 1e6:.0f} MB"
    return Cost(int(found[1]), cpu_of_children() - cpu_before, note)


def _largest_worker(command: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        workers = [p for p in command.children() if "diplo_gen.generator" in p.cmdline()]
        return max((worker.memory_info().rss for worker in workers), default=0)
    return 0


def serve(nb_phases: int, *flags: str) -> Cost:
    """`diplo-gen serve` and one consumer, which commits and releases after each quota."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["serve", "--out", folder, "--port=0", "--http-port=0", "--seed=1", *flags]
        cpu_before = cpu_of_children() + time.process_time()
        server = subprocess.Popen(
            [*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        try:
            address = server.stdout.readline().split()[2]
            nb_played = _consume(address, nb_phases)
        finally:
            server.terminate()
            server.communicate()
        cpu_seconds = cpu_of_children() + time.process_time() - cpu_before
        return Cost(nb_played, cpu_seconds)


def _consume(address: str, nb_phases: int) -> int:
    quota = as_hparams(None).nb_transitions_per_update
    with GameStream(address) as stream, ReplayClient(address) as replay:
        while (nb_played := replay.stats()["total_phases"]) < nb_phases:
            pending = 0
            while pending < quota:
                pending += next(stream).nb_transitions
            stream.commit()
            stream.new_version()
    return nb_played
