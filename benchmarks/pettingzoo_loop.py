"""Random games in the PettingZoo environment of any release.

python benchmarks/pettingzoo_loop.py SEED

It prints the phases, the CPU-seconds of the manual's loop, and those of the same steps alone.
"""

import json
import sys
import time

from diplo_gen.env import parallel_env

NB_GAMES = 4


def manuals_loop(env, seed: int) -> list[dict[str, int]]:
    """Returns each step's actions."""
    observations, _ = env.reset(seed=seed)
    steps = []
    while env.agents:
        actions = {
            power: env.action_space(power).sample(seen["action_mask"])
            for power, seen in observations.items()
        }
        steps.append(actions)
        observations, *_ = env.step(actions)
    return steps


def count_phases(env, seed: int, steps: list[dict[str, int]]) -> int:
    env.reset(seed=seed)
    phases = set()
    for actions in steps:
        phases.add(env.game.get_current_phase())
        env.step(actions)
    return len(phases)


def main() -> None:
    env = parallel_env()
    first_seed = NB_GAMES * int(sys.argv[1])
    for slot, power in enumerate(env.possible_agents):
        env.action_space(power).seed(7 * first_seed + slot)
    manuals_loop(env, first_seed)  # The first game fills caches.
    start = time.process_time()
    games = {seed: manuals_loop(env, seed) for seed in range(first_seed, first_seed + NB_GAMES)}
    middle = time.process_time()
    for seed, steps in games.items():
        env.reset(seed=seed)
        for actions in steps:
            _kept_as_an_agent_would = env.step(actions)
    end = time.process_time()
    nb_phases = sum(count_phases(env, seed, steps) for seed, steps in games.items())
    print(json.dumps([nb_phases, middle - start, end - middle]))


if __name__ == "__main__":
    main()
