"""Measures the aggregator alone, and calculates the sizing table of docs/scaling.md from it.

python -m benchmarks.aggregator [--seconds N] [more flags for diplo-gen serve]
"""

import argparse
import math
import time
from typing import NamedTuple

from benchmarks.costs import cpu_of, print_row
from benchmarks.pipelines import Server, read_quota, serving
from diplo_gen import Game, GameStream, ReplayClient, model_inputs

_QUOTA = 1 << 18
_RATES = (10_000, 100_000, 1_000_000)
_BATCH_SIZE = 64
_HEADROOM = 0.7  # the share of its ceiling that an aggregator is planned for


class Ceiling(NamedTuple):
    per_cpu_second: float  # phases, for the server's process alone
    per_second: float  # with the disk's waits, and whatever else the machine is doing
    stored_bytes: float  # a phase; as many come from the workers
    streamed_bytes: float


def measure(record: str, seconds: float, flags: list[str]) -> Ceiling:
    """`serve` as with a model, cutting every 32 phases, and one consumer that parses nothing."""
    own = ["--players=benchmarks.canned:Canned", f"--record={record}"]
    with serving(
        *own, "--max-disk-gb=2", f"--nb-transitions-per-update={_QUOTA}", *flags
    ) as server:
        return _consume(server, seconds)


def _consume(server: Server, seconds: float) -> Ceiling:
    def update() -> tuple[int, int]:
        counts = read_quota(stream, _QUOTA)
        stream.commit()
        stream.new_version()
        return counts

    def clocks() -> tuple[int, float, float]:
        return replay.stats()["total_phases"], cpu_of(server.process), time.monotonic()

    with GameStream(server.address) as stream, ReplayClient(server.address) as replay:
        transitions, streamed = update()  # and the server warms up
        before = clocks()
        while time.monotonic() < before[2] + seconds:
            update()
        phases, cpu_seconds, elapsed = (b - a for a, b in zip(before, clocks(), strict=True))
        stats, (game,) = replay.stats(), replay.sample(1)
    streamed *= stats["total_transitions"] / stats["total_phases"] / transitions
    complete = len(game.zlib) / (len(game.game.phases) - 1)
    return Ceiling(phases / cpu_seconds, phases / elapsed, streamed + complete, streamed)


def bytes_a_board() -> float:
    """To the model and back, in a batch of positions from all through dumbbots' games."""
    games = [Game() for _ in range(_BATCH_SIZE)]
    for seed, game in enumerate(games):
        game.play_out("dumbbot", seed, last_year=1901 + seed % 12)
    inputs = model_inputs([game for game in games if not game.is_game_done])
    logits_and_values = inputs["candidates"][0].nbytes + 7 * 4
    return sum(array[0].nbytes for array in inputs.values()) + logits_and_values


def print_tables(ceilings: dict[str, Ceiling], worker_rate: int, model_rate: int) -> None:
    def needed(title: str, each: float) -> None:
        print_row(title, *(f"{math.ceil(rate / each):,}" for rate in _RATES))

    def traffic(title: str, nb_bytes: float) -> None:
        print_row(title, *(f"{rate * nb_bytes * 8 / 1e9:,.2f}" for rate in _RATES))

    print(
        "| records | phases a CPU-second, A | phases a second | bytes a phase stored, S |", end=""
    )
    print(" streamed, C |\n|---|--:|--:|--:|--:|")
    for record, ceiling in ceilings.items():
        print_row(record, *(f"{round(figure, -1):,.0f}" for figure in ceiling))
    board = bytes_a_board()
    print(f"\nW = {worker_rate:,}, M = {model_rate:,}, B = {round(board, -2):,.0f}\n")
    print_row("phases a second, R", *(f"{rate:,}" for rate in _RATES))
    print("|---|--:|--:|--:|")
    needed("Workers, R / W", worker_rate)
    needed("Model servers, R / M", model_rate)
    traffic("Gbit/s between workers and model servers, 8 R B", board)
    for record, ceiling in ceilings.items():
        needed(f"Aggregators, {record} records, R / {_HEADROOM} A", _HEADROOM * ceiling[0])
        traffic(f"Gbit/s into them and onto disk, {record}, 8 R S", ceiling.stored_bytes)
        traffic(f"Gbit/s to each consumer, {record}, 8 R C", ceiling.streamed_bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seconds", type=float, default=20, help="for each kind of record")
    parser.add_argument("--worker-rate", type=int, default=19_000, help="W, phases a second")
    parser.add_argument("--model-rate", type=int, default=20_000, help="M, boards a second")
    arguments, flags = parser.parse_known_args()
    ceilings = {record: measure(record, arguments.seconds, flags) for record in ("full", "compact")}
    print_tables(ceilings, arguments.worker_rate, arguments.model_rate)


if __name__ == "__main__":
    main()
