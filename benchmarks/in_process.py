"""What a learner runs in its own process: the environments, and `make_batch`."""

import functools
import tempfile
from pathlib import Path

import diplo_gen
from benchmarks import pipelines
from benchmarks.costs import Cost, time_loop

_PHASES_A_GAME = 104  # of random players, to 1935
_GAMES_A_QUOTA = 50


def vector_env(threads: int) -> Cost:
    """A game's length of steps, with the choices, inputs, rewards and games that start again."""
    env = _warmed_up(threads)
    return time_loop(lambda _: _step_on(env), seconds=0.01)


@functools.cache
def _warmed_up(threads: int) -> "diplo_gen.VectorEnv":
    env = diplo_gen.VectorEnv(1024, threads=threads, seed=1)
    env.reset()
    _step_on(env)
    return env


def _step_on(env: "diplo_gen.VectorEnv") -> int:
    for _ in range(_PHASES_A_GAME):
        _kept_as_a_learner_would = env.step(env.random_choices())
    return _PHASES_A_GAME * env.nb_games


def pettingzoo() -> Cost:
    """The manual's loop, which samples each action from its mask."""
    from diplo_gen.env import parallel_env

    env = parallel_env()

    def play(seed: int) -> int:
        observations, _ = env.reset(seed=seed)
        phases = set()
        while env.agents:
            phases.add(observations["FRANCE"]["observation"]["phase"].tobytes())
            actions = {
                power: env.action_space(power).sample(seen["action_mask"])
                for power, seen in observations.items()
            }
            observations, *_ = env.step(actions)
        return len(phases)

    play(0)  # The first game fills caches.
    return time_loop(play)


def decode(record: str) -> Cost:
    """`make_batch`, from the zlib streams of about one quota."""
    games = _zlib_games(record)
    diplo_gen.make_batch(games)  # A process's first memory costs more, on a virtual machine much.
    return time_loop(lambda _: len(diplo_gen.make_batch(games)))


@functools.cache
def _zlib_games(record: str) -> list[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        pipelines.run(_GAMES_A_QUOTA, "--players=random", f"--record={record}", out=Path(folder))
        return [diplo_gen.proto_to_zlib(game) for game in diplo_gen.read_games(folder)]
