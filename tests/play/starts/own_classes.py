"""Start strategies and environments that the tests name as module:Class."""

from diplo_gen import Game


class Autumn:
    def __init__(self, hparams, year=1901, **others):
        self.year, self.map = year, hparams.map
        Autumn.others = others

    def draw(self, random, version):
        game = Game(self.map)
        game.set_state(game.get_state() | {"name": f"F{self.year + version}M"})
        return game


class GivesText(Autumn):
    def draw(self, random, version):
        return "S1901M"


class EndsIn1903:
    def __init__(self, hparams):
        pass

    def reset(self, game):
        game.set_state(game.get_state())

    async def step(self, game, orders):
        return "enough" if "1903" in game.get_current_phase() else None
