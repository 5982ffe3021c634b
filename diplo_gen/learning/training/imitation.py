"""Learning the orders of recorded games, before self-play."""

import itertools
import logging
import random
from collections.abc import Iterator

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path
from diplo_gen.base.progress import games_bar
from diplo_gen.config.hparams import POWERS
from diplo_gen.data.batches import Batch, make_batch
from diplo_gen.data.game_files.reading import read_games
from diplo_gen.engine.maps import recorded_map
from diplo_gen.learning.training.metrics import Means
from diplo_gen.learning.training.plan import Plan
from diplo_gen.learning.training.trainer import Trainer

log = logging.getLogger(__name__)

_SHUFFLED_GAMES = 64


def imitate(trainer: Trainer, plan: Plan) -> float:
    """One step a game. Returns the last pass's mean loss: minus the log-probability of an order."""
    shuffler = random.Random(plan.hparams.seed)
    for epoch in range(1, plan.settings.imitate_epochs + 1):
        figures, batches = Means(), iter(games_bar(_batches(plan)))
        while some := list(itertools.islice(batches, _SHUFFLED_GAMES)):
            shuffler.shuffle(some)
            for batch in some:
                figures.add(trainer.imitate(batch))
        if "loss" not in figures.means():
            raise InputError(f"imitate: no game on the map {plan.hparams.map} has orders to learn")
        log.info("imitation, pass %d: loss %.3f", epoch, figures.means()["loss"])
    return figures.means()["loss"]


def _batches(plan: Plan) -> Iterator[Batch]:
    for path in plan.settings.imitate:
        for game in read_games(user_path(path)):
            if recorded_map(game.map) == plan.hparams.map:
                yield make_batch([game], game.assigned_powers or POWERS)
