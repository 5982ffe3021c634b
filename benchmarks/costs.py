"""Counting CPU time, in turns with the MILA loop."""

import itertools
import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import psutil

from benchmarks import loops

_seeds = itertools.count()


class Cost(NamedTuple):
    nb_phases: int
    cpu_seconds: float  # of every process that is counted
    seconds: float = 0.0  # by the clock
    memory: int = 0  # the most bytes that those processes had resident together


class Row(NamedTuple):
    title: str
    take_turn: Callable[[], Cost]
    peer: str = ""  # the title of an earlier row of its group, to compare it with as well
    by_the_clock: bool = False  # The two are compared by elapsed time, and not by CPU time.
    is_headline: bool = False  # The README shows it.


class Group(NamedTuple):
    """Rows that take turns with each other and with the MILA loop, as a machine's speed drifts."""

    rows: list[Row]
    nb_rounds: int = 2


class Result(NamedTuple):
    row: Row
    rate: float  # phases a CPU-second
    mila_rate: float  # in the same turns
    against_peer: float | None  # its speed, as a multiple of the peer's
    memory: int


class OtherPrograms:
    """How busy the machine was with other work, which spoils the figures by the clock."""

    def __init__(self) -> None:
        self._start = self._read_clocks()

    def share(self) -> float:
        """Of all the cores' time, since this was made."""
        total, used = self._read_clocks()
        total_before, used_before = self._start
        return max(0.0, (used - used_before) / (total - total_before))

    @staticmethod
    def _read_clocks() -> tuple[float, float]:
        times = psutil.cpu_times()
        busy = times.user + times.nice + times.system
        total = time.monotonic() * psutil.cpu_count()
        return total, busy - time.process_time() - cpu_of_children()


def measure(group: Group, nb_rounds: int) -> list[Result]:
    costs: dict[str, list[Cost]] = {row.title: [] for row in group.rows}
    mila = [time_loop(loops.mila)]
    for number in range(nb_rounds):
        # Every other round goes backward, so that a steady drift favours no row.
        for row in group.rows[:: -1 if number % 2 else 1]:
            costs[row.title].append(row.take_turn())
            mila.append(time_loop(loops.mila))
    results = []
    for row in group.rows:
        turns = costs[row.title]
        speed_of = clock_rate_of if row.by_the_clock else rate_of
        against_peer = speed_of(turns) / speed_of(costs[row.peer]) if row.peer else None
        memory = max(cost.memory for cost in turns)
        results.append(Result(row, rate_of(turns), rate_of(mila), against_peer, memory))
    return results


def time_loop(play: Callable[[int], int], seconds: float = 0.5) -> Cost:
    """Calls `play` with new seeds for so much CPU time. It returns its number of phases."""
    nb_phases = 0
    cpu_start, start = time.process_time(), time.perf_counter()
    while time.process_time() - cpu_start < seconds:
        nb_phases += play(next(_seeds))
    return Cost(nb_phases, time.process_time() - cpu_start, time.perf_counter() - start)


def rate_of(costs: Sequence[Cost]) -> float:
    return sum(cost.nb_phases for cost in costs) / sum(cost.cpu_seconds for cost in costs)


def clock_rate_of(costs: Sequence[Cost]) -> float:
    return sum(cost.nb_phases for cost in costs) / sum(cost.seconds for cost in costs)


def format_row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def print_row(*cells: object) -> None:
    print(format_row(*cells), flush=True)


def cpu_of(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def cpu_of_children() -> float:
    """Of those that have ended, and of all that they waited for in turn."""
    times = os.times()
    return times.children_user + times.children_system
