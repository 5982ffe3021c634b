"""Loops in one process. Each takes a seed and returns the number of phases. Games go to 1935."""

import asyncio
import functools
import random

import diplomacy

import diplo_gen


def python_loop(game: diplomacy.Game | diplo_gen.Game, seed: int) -> int:
    """The MILA loop: list the legal orders, give a random one for each location, process."""
    choose = random.Random(seed).choice
    nb_phases = 0
    while not game.is_game_done and int(game.get_current_phase()[1:5]) <= 1935:
        possible_orders = game.get_all_possible_orders()
        for power_name in game.powers:
            locations = game.get_orderable_locations(power_name)
            orders = [choose(possible_orders[loc]) for loc in locations if possible_orders[loc]]
            game.set_orders(power_name, orders)
        game.process()
        nb_phases += 1
    return nb_phases


def mila(seed: int) -> int:
    return python_loop(diplomacy.Game(), seed)


def ours_from_python(seed: int) -> int:
    return python_loop(diplo_gen.Game(), seed)


def random_in_core(seed: int) -> int:
    return diplo_gen.Game().play_out("random", seed)


def dumbbots_in_core(seed: int) -> int:
    return diplo_gen.Game().play_out("dumbbot", seed)


@functools.cache
def zlib_games(record: str) -> list[bytes]:
    async def play(number: int) -> bytes:
        hparams = {"seed": 1, "record": record}
        return await diplo_gen.generate_trajectory(
            ["random"], None, None, hparams=hparams, output_format="zlib", game_number=number
        )

    return [asyncio.run(play(number)) for number in range(64)]


def decode(games: list[bytes], seed: int) -> int:
    """From zlib streams to a training batch of about one quota."""
    return len(diplo_gen.make_batch(random.Random(seed).sample(games, 50)))
