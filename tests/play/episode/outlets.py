"""Plays a game as a worker does, and again as the worker that takes it over."""

import dataclasses

from diplo_gen import SavedGame, as_hparams, proto_to_zlib, zlib_to_proto
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.play.episode.episode import play_game
from diplo_gen.play.episode.own_models import shared_models
from diplo_gen.play.starts.requests import GameRequest
from tests.games import POWERS, run


class KeepingOutlet:
    def __init__(self):
        self.items = []

    async def wait_for_turn(self):
        pass

    async def deliver(self, make_item):
        self.items.append(make_item().zlib)


def play_and_resume(hparams, in_between=lambda: None, rewrite=lambda partial: partial):
    """The complete game, and the one that goes on from its first partial."""
    hparams = as_hparams({"seed": 1, "max_nb_years": 2, "update_phases": 3} | hparams)
    setup, request = RunSpec("run", hparams).make_setup(), GameRequest(0, tuple(POWERS))

    async def play(request):
        outlet = KeepingOutlet()
        async with shared_models(setup) as (_, batchers):
            await play_game(setup, request, batchers, outlet)
        return outlet.items

    first = run(play(request))
    in_between()
    delivered = proto_to_zlib(rewrite(zlib_to_proto(first[0], SavedGame)))
    second = run(play(dataclasses.replace(request, delivered=(delivered,))))
    return zlib_to_proto(first[-1], SavedGame), zlib_to_proto(second[-1], SavedGame)
