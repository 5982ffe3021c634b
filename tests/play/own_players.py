"""Players that the tests name as module:Class."""

import asyncio
import os
import sys

from diplo_gen import Decision


class OwnRandom:
    name = "own_random"

    def get_orders(self, turn):
        legal = turn.game.get_all_possible_orders()
        locs = turn.game.get_orderable_locations(turn.power_name)
        return [turn.random.choice(legal[loc]) for loc in locs]


class Holds:
    def get_orders(self, turn):
        return [f"{unit} H" for unit in turn.game.get_state()["units"][turn.power_name]]


class Throws(OwnRandom):
    def get_orders(self, turn):
        if turn.game.get_current_phase() == "F1902M":
            raise KeyError("no plan")
        return super().get_orders(turn)


class Crashes:
    def get_orders(self, turn):
        os._exit(1)


class ReportsTensorFlow:
    """Its value says whether its process has loaded TensorFlow."""

    def get_orders(self, turn):
        return Decision([], value=100 + any(name.startswith("tensorflow") for name in sys.modules))


class CrashesInOneGame(OwnRandom):
    async def get_orders(self, turn):
        if turn.key.startswith("1/2/"):
            await asyncio.sleep(0.3)  # Other games get on meanwhile.
            os._exit(1)
        return super().get_orders(turn)


class Exits:
    def get_orders(self, turn):
        sys.exit("bad checkpoint")


class Sleeps:
    async def get_orders(self, turn):
        await asyncio.Event().wait()
