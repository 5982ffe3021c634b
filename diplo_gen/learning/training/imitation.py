"""Learning the orders of recorded games, before self-play: those of each game's learner."""

import contextlib
import logging

from diplo_gen.base.errors import InputError
from diplo_gen.base.progress import games_bar
from diplo_gen.data.batches.dataset import GameDataset
from diplo_gen.learning.training.metrics import Means
from diplo_gen.learning.training.plan import Plan
from diplo_gen.learning.training.trainer import Figures, Trainer

log = logging.getLogger(__name__)

_ROWS_A_STEP = 64
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 500
_MOST_SPLITS = 30


def imitate(trainer: Trainer, plan: Plan) -> Figures:
    """Returns the last pass's figures. A loss is minus the log-probability of an order."""
    seed = plan.hparams.seed or 0
    held_out, games = _hold_out(GameDataset(plan.settings.imitate, map=plan.hparams.map), seed)
    for epoch in range(1, plan.settings.imitate_epochs + 1):
        means, nb_steps = Means(), games.nb_phases // _ROWS_A_STEP + 1
        batches = games.batches(_ROWS_A_STEP, True, seed + epoch)
        for batch in games_bar(batches, total=nb_steps, unit="step"):
            means.add(trainer.imitate(batch))
        if "loss" not in means.means():
            raise InputError(f"imitate: no game on the map {plan.hparams.map} has orders to learn")
        figures = {"loss": means.means()["loss"]}
        tried = (trainer.imitate(batch, is_learning=False) for batch in held_out.batches(256))
        judged = list(filter(None, tried))
        for name in ("loss", "accuracy") if judged else ():
            total = sum(own[name] * own["orders"] for own in judged)
            figures[f"held_out_{name}"] = total / sum(own["orders"] for own in judged)
        shown = ", ".join(
            f"{name.replace('_out_', '-out ')} {it:.3f}" for name, it in figures.items()
        )
        log.info("imitation, pass %d: %s", epoch, shown)
    return figures


def _hold_out(games: GameDataset, seed: int) -> tuple[GameDataset, GameDataset]:
    """A split of few games may leave a side empty, and is then drawn again."""
    count = min(max(1, _HELD_OUT_SHARE * len(games)), _MOST_HELD_OUT)
    for attempt in range(_MOST_SPLITS if len(games) > 1 else 0):
        with contextlib.suppress(InputError):
            return games.split(count / len(games), seed + attempt)
    return games[:0], games
