"""Loops in one process. Each takes a seed and returns the number of phases. Games go to 1935."""

import random

import diplomacy

import diplo_gen
import diplo_gen.mila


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


def mila_on_ours(seed: int) -> int:
    return python_loop(diplo_gen.mila.Game(), seed)


def ours_from_python(seed: int) -> int:
    return python_loop(diplo_gen.Game(), seed)


def random_in_core(seed: int) -> int:
    return diplo_gen.Game().play_out("random", seed)


def dumbbots_in_core(seed: int) -> int:
    return diplo_gen.Game().play_out("dumbbot", seed)
