"""Prints each row's phases a CPU-second, as a multiple of the MILA loop's in the same run.

python -m benchmarks [ROW ...]
"""

import argparse
import itertools
import platform
import time
from collections.abc import Callable
from functools import partial

from benchmarks import loops, pipelines
from benchmarks.pipelines import Cost

_RANDOM = ("--players", "random")
_COMPACT = (*_RANDOM, "--record", "compact")
_seeds = itertools.count()


def time_loop(play_game: Callable[[int], int], seconds: float = 4) -> Cost:
    play_game(next(_seeds))  # Whatever it sets up is not timed.
    nb_phases, cpu_start, wall_start = 0, time.process_time(), time.monotonic()
    while time.process_time() - cpu_start < seconds:
        nb_phases += play_game(next(_seeds))
    return Cost(nb_phases, time.process_time() - cpu_start, time.monotonic() - wall_start)


ROWS: dict[str, tuple[str, Callable[[], Cost]]] = {
    "core": ("Random playouts inside the core", lambda: time_loop(loops.random_in_core)),
    "dumbbot": ("Seven dumbbots inside the core", lambda: time_loop(loops.dumbbots_in_core)),
    "python": ("The MILA loop on `diplo_gen.Game`", lambda: time_loop(loops.ours_from_python)),
    "full": ("`run`, random players, full records", lambda: pipelines.run(3000, *_RANDOM)),
    "serve-full": ("`serve` and a consumer, the same", lambda: pipelines.serve(310_000, *_RANDOM)),
    "decode-full": ("`make_batch`, full records", lambda: time_loop(partial(loops.decode, "full"))),
    "compact": ("`run`, random players, compact records", lambda: pipelines.run(6000, *_COMPACT)),
    "serve-compact": (
        "`serve` and a consumer, the same",
        lambda: pipelines.serve(620_000, *_COMPACT),
    ),
    "decode-compact": (
        "`make_batch`, compact records",
        lambda: time_loop(partial(loops.decode, "compact")),
    ),
    "model": ("`run`, the bundled model, full records", lambda: pipelines.run(1024)),
    "serve-model": ("`serve` and a consumer, the same", lambda: pipelines.serve(100_000)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := set(names) - set(ROWS):
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}")

    print(f"{platform.machine()}, Python {platform.python_version()}\n")
    print("| row | phases a CPU-second | MILA loop | multiple | phases a second | |")
    print("|---|--:|--:|--:|--:|---|")
    # The machine's speed drifts, so the peer runs just before and just after each row.
    before = time_loop(loops.mila)
    for name in names:
        title, measure = ROWS[name]
        cost, after = measure(), time_loop(loops.mila)
        peer = (before.nb_phases + after.nb_phases) / (before.cpu_seconds + after.cpu_seconds)
        rate = cost.nb_phases / cost.cpu_seconds
        print(
            f"| {title} | {rate:,.0f} | {peer:.0f} | {rate / peer:,.1f} "
            f"| {cost.nb_phases / cost.wall_seconds:,.0f} | {cost.note} |",
            flush=True,
        )
        before = after


if __name__ == "__main__":
    main()
