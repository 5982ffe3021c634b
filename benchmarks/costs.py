"""Counting CPU time."""

import itertools
import os
import time
from collections.abc import Callable
from typing import NamedTuple

import psutil

_seeds = itertools.count()


class Cost(NamedTuple):
    nb_phases: int
    cpu_seconds: float
    seconds: float = 0.0
    largest_worker: int = 0  # bytes


def time_loop(play_game: Callable[[int], int], seconds: float = 1.5) -> Cost:
    nb_phases, cpu_start = 0, time.process_time()
    while time.process_time() - cpu_start < seconds:
        nb_phases += play_game(next(_seeds))
    return Cost(nb_phases, time.process_time() - cpu_start)


def rate_of(costs: list[Cost]) -> float:
    return sum(cost.nb_phases for cost in costs) / sum(cost.cpu_seconds for cost in costs)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def cpu_of(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def cpu_of_children() -> float:
    """Of those that have ended, and of all that they waited for in turn."""
    times = os.times()
    return times.children_user + times.children_system
