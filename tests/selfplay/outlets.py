"""Plays a game as a worker does, and again as the worker that takes it over."""

import dataclasses

from diplo_gen import SavedGame, as_hparams, zlib_to_proto
from diplo_gen.generator.job import Job
from diplo_gen.selfplay.episode import play_game
from diplo_gen.selfplay.table import Ticket, open_batchers
from tests.games import POWERS, run


class KeepingOutlet:
    def __init__(self):
        self.items = []

    async def wait_for_turn(self):
        pass

    async def deliver(self, make_item):
        self.items.append(make_item().zlib)


def play_and_resume(hparams, in_between=lambda: None):
    """The complete game, and the one that goes on from its first partial."""
    hparams = as_hparams({"seed": 1, "max_nb_years": 2, "update_phases": 3} | hparams)
    table, ticket = Job("run", hparams).make_table(), Ticket(0, tuple(POWERS))

    async def play(ticket):
        outlet = KeepingOutlet()
        async with open_batchers(table) as batchers:
            await play_game(table, ticket, batchers, outlet)
        return outlet.items

    first = run(play(ticket))
    in_between()
    second = run(play(dataclasses.replace(ticket, delivered=(first[0],))))
    return zlib_to_proto(first[-1], SavedGame), zlib_to_proto(second[-1], SavedGame)
