"""The environments that play in the caller's process, in turns with the MILA loop.

python -m benchmarks.vector_env [--other OTHER/bin/python] [--rounds N]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import loops
from benchmarks.costs import Cost, print_row, rate_of, time_loop
from diplo_gen import VectorEnv

NB_GAMES = 1024
PHASES_A_GAME = 104  # of random players, to 1935
PETTINGZOO_LOOP = Path(__file__).with_name("pettingzoo_loop.py")


def time_steps(env: VectorEnv, nb_steps: int) -> Cost:
    """With the choices, the inputs, the rewards and the games that start again."""
    cpu_start, start = time.process_time(), time.perf_counter()
    for _ in range(nb_steps):
        _kept_as_a_learner_would = env.step(env.random_choices())
    seconds = time.perf_counter() - start
    return Cost(nb_steps * env.nb_games, time.process_time() - cpu_start, seconds)


def warmed_up(threads: int) -> VectorEnv:
    env = VectorEnv(NB_GAMES, threads=threads, seed=1)
    env.reset()
    time_steps(env, PHASES_A_GAME)
    return env


def time_pettingzoo(python: str, seed: int) -> list[Cost]:
    # With -P, that Python imports its own install, whatever the working folder holds.
    output = subprocess.check_output([python, "-P", PETTINGZOO_LOOP, str(seed)])
    nb_phases, *times = json.loads(output)
    return [Cost(nb_phases, cpu_seconds) for cpu_seconds in times]


def compare(title: str, ours: list[Cost], base: list[Cost]) -> None:
    ratios = [rate_of([mine]) / rate_of([other]) for mine, other in zip(ours, base, strict=True)]
    error = statistics.stdev(ratios) / len(ratios) ** 0.5
    rates = f"{rate_of(ours):,.0f}", f"{rate_of(base):,.0f}"
    print_row(title, *rates, f"{rate_of(ours) / rate_of(base):.2f}", f"{error:.2f}")


def by_the_clock(costs: list[Cost]) -> list[Cost]:
    return [Cost(cost.nb_phases, cost.seconds) for cost in costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--other", help="the Python of another install, such as a release")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a standard error takes two rounds")
    one_thread, two_threads = warmed_up(1), warmed_up(2)
    one, two, peer, ours, theirs = [], [], [], [], []
    for number in range(arguments.rounds):
        one.append(time_steps(one_thread, PHASES_A_GAME))
        two.append(time_steps(two_threads, PHASES_A_GAME))
        peer.append(time_loop(loops.mila))
        ours.append(time_pettingzoo(sys.executable, number))
        if arguments.other:
            theirs.append(time_pettingzoo(arguments.other, number))
    print("| phases a CPU-second | this | against | ratio | standard error |")
    print("|---|--:|--:|--:|--:|")
    compare(f"`VectorEnv({NB_GAMES})`, against the MILA loop", one, peer)
    compare("Two threads against one, by the clock", by_the_clock(two), by_the_clock(one))
    for place, title in enumerate(["PettingZoo, the manual's loop", "PettingZoo, `step` alone"]):
        costs = [both[place] for both in ours]
        compare(f"{title}, against the MILA loop", costs, peer)
        if theirs:
            compare(f"{title}, against the other install", costs, [both[place] for both in theirs])


if __name__ == "__main__":
    main()
