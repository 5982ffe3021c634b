"""Play and learning take turns here, in one batch at a time, so the run is the same every time."""

import asyncio

import numpy as np
import pytest

from diplo_gen import as_hparams, generate_trajectory, make_batch
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.data.store.item import final_centers, score_of
from diplo_gen.learning.training.plan import TRAINING_HPARAMS
from diplo_gen.learning.training.trainables import InKernel
from diplo_gen.learning.training.trainer import Trainer
from diplo_gen.models.kernel.weights import Weights
from diplo_gen.models.network.network import Network
from tests.games import run

pytestmark = pytest.mark.slow


def test_self_play_clearly_raises_the_score_against_random(fake):
    hparams = as_hparams(TRAINING_HPARAMS | {"seed": 1, "max_nb_years": 3, "serving": fake.address})
    trainer = Trainer(InKernel(Network(1)), LearnerSettings(), hparams)

    def serve(inputs):
        kernel = Weights(False, 16, 3, 0, trainer.learner.weights(), 1).compiled()
        return dict(zip(("logits", "values"), kernel.score(inputs), strict=True))

    fake.model = serve

    async def play(players, numbers):
        games = (
            generate_trajectory(players, None, None, None, hparams, game_number=n) for n in numbers
        )
        return await asyncio.gather(*games)

    def score():
        games = run(play(["model", "random"], range(10**6, 10**6 + 64)))
        return np.mean([score_of(game.assigned_powers[0], final_centers(game)) for game in games])

    before = score()
    for update in range(12):
        games = run(play(["model"], range(30 * update, 30 * update + 30)))
        for first in range(0, 30, 3):
            trainer.reinforce(make_batch(games[first : first + 3]))
    after = score()
    print(f"the score went from {before} to {after}")
    assert before < 0.2
    assert after > before + 0.1
