"""Prints phases a CPU-second, as multiples of the MILA loop's in the same run.

python -m benchmarks [GROUP ...]
"""

import argparse
import itertools
import platform
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks import loops, pipelines
from benchmarks.costs import Cost, print_row, rate_of, time_loop


class Group(NamedTuple):
    """Rows that take turns with each other and with the peer, since a machine's speed drifts."""

    rows: dict[str, Callable[[], Cost]]
    nb_rounds: int = 3


def pipeline_rows(
    title: str, num_games: int, *flags: str, phases_a_game: int = 104
) -> dict[str, Callable[[], Cost]]:
    return {
        f"`run`, {title}": partial(pipelines.run, num_games, *flags),
        f"`serve`, {title}": partial(pipelines.serve, num_games * phases_a_game, *flags),
    }


def random_group(record: str, num_games: int) -> Group:
    flags = ("--players", "random", "--record", record)
    rows = pipeline_rows(f"random players, {record} records", num_games, *flags)
    return Group(rows | {f"`make_batch`, {record} records": partial(pipelines.decode, record)})


def run_free_model(signature: str) -> Cost:
    return pipelines.run_free_model(2000, "--record=compact", signature=signature)[0]


GROUPS = {
    "engine": Group(
        {
            "Random playouts inside the core": partial(time_loop, loops.random_in_core),
            "Seven dumbbots inside the core": partial(time_loop, loops.dumbbots_in_core),
            "The MILA loop on `diplo_gen.Game`": partial(time_loop, loops.ours_from_python),
            "The MILA loop on `diplo_gen.mila.Game`": partial(time_loop, loops.mila_on_ours),
        }
    ),
    "full": random_group("full", 1500),
    "compact": random_group("compact", 4000),
    "model": Group(
        pipeline_rows("`model-1`, full records", 1000, pipelines.FIRST_MODEL, phases_a_game=84)
        | {"`run`, `model`, full records": partial(pipelines.run, 1000)},
        nb_rounds=2,
    ),
    "signatures": Group(
        {
            f"`run`, a free model that is not counted, `{name}`": partial(run_free_model, name)
            for name in ("serving_default", "sample_orders")
        }
    ),
    "workers": Group(
        {
            f"`run`, random players, {title}": partial(
                pipelines.run, 5000, "--players=random", f"--workers={count}"
            )
            for count, title in ((1, "one worker"), (2, "two workers"))
        },
        nb_rounds=2,
    ),
}


def measure(group: Group) -> None:
    costs: dict[str, list[Cost]] = {title: [] for title in group.rows}
    peer = [time_loop(loops.mila)]
    for _, (title, row) in itertools.product(range(group.nb_rounds), group.rows.items()):
        costs[title].append(row())
        peer.append(time_loop(loops.mila))
    first = next(iter(costs.values()))
    for title, own in costs.items():
        figures = f"{rate_of(own):,.0f}", f"{rate_of(peer):.0f}"
        print_row(
            title, *figures, f"{rate_of(own) / rate_of(peer):,.1f}", remark(title, own, first)
        )


def remark(title: str, own: list[Cost], first: list[Cost]) -> str:
    """Compares a row with the first of its group."""
    if own is first or not first[0].seconds:
        largest = max(cost.largest_worker for cost in own)
        return f"largest worker {largest / 1e6:.0f} MB" if largest else ""
    if title.endswith("workers"):
        one, two = (sum(cost.seconds for cost in costs) for costs in (first, own))
        return f"{one / two:.2f} times as fast as one, by the clock"
    return f"{rate_of(own) / rate_of(first):.0%} of the group's first row"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}")
    names = parser.parse_args().groups or list(GROUPS)
    if unknown := set(names) - set(GROUPS):
        parser.error(f"unknown groups: {', '.join(sorted(unknown))}")
    print(f"{platform.machine()}, Python {platform.python_version()}\n")
    print("| | phases a CPU-second | MILA loop | multiple | |")
    print("|---|--:|--:|--:|---|")
    for name in names:
        measure(GROUPS[name])


if __name__ == "__main__":
    main()
