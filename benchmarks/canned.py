"""A player that makes its worker send one recorded game over and over, at almost no cost."""

import dataclasses

from diplo_gen.data.store.layout import game_id_of
from diplo_gen.generator import worker
from diplo_gen.play.episode.episode import play_game
from diplo_gen.play.players.seating import make_seating


class _Recording(list):
    async def wait_for_turn(self):
        pass

    async def deliver(self, make_item):
        self.append(make_item())


class Canned:
    def __init__(self):
        self._items = _Recording()
        worker.play_game = self._send_again

    def get_orders(self, turn):
        raise AssertionError("the worker should not be playing")

    async def _send_again(self, setup, request, batchers, outlet):
        if not self._items:
            bots = dataclasses.replace(setup, seating=make_seating(["random"], setup.hparams))
            await play_game(bots, request, {}, self._items)
        number = request.game_number
        names = {"game_number": number, "game_id": game_id_of(setup.run_id, number)}
        for item in self._items:
            await outlet.deliver(lambda item=item: item._replace(**names))
