"""Measures that tell recipes apart long before a match can, from games not yet learnt from."""

import copy
import itertools
import random
from collections.abc import Iterable, Sequence

import numpy as np

from diplo_gen.config.hparams import POWERS, HParams
from diplo_gen.data.batches.batch import Batch
from diplo_gen.data.store.item import final_centers, score_of
from diplo_gen.data.targets.rewards import DoneReason, choose_reward_fn
from diplo_gen.engine.features import model_inputs, order_vocabulary, sampling_inputs
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import FIRST_YEAR, load_map
from diplo_gen.learning.training.losses import stakes_of
from diplo_gen.learning.training.trainables import Trainable
from diplo_gen.learning.training.trainer import Figures, Trainer
from diplo_gen.protos.game_pb2 import SavedGame, State

SIGNAL_TRANSITIONS = 1024  # The share grows with a minibatch, so it is always of this size.
_POSITIONS, _POSITIONS_A_REQUEST = 512, 64


def scores_by_power(games: Sequence[SavedGame]) -> Figures:
    """The mean sum-of-squares score, over those of the games that have ended."""
    endings = [final_centers(game) for game in games if game.done_reason]
    return {
        f"score/{power.lower()}": sum(score_of(power, each) for each in endings) / len(endings)
        for power in (load_map(games[0].map).powers if endings else ())
    }


def signal_share(trainer: Trainer, minibatches: Iterable[Batch]) -> Figures:
    """The squared length of the policy's mean gradient, over the mean one of a minibatch's.

    Products of different minibatches' gradients estimate the first, since their noise cancels.
    """
    total, squares, count = np.zeros(1), 0.0, 0
    for gradient in map(trainer.policy_gradient, minibatches):
        total = total + gradient
        squares += float(gradient @ gradient)
        count += 1
    if count < 2 or not squares > 0:
        return {}
    return {"signal_share": (float(total @ total) - squares) / ((count - 1) * squares)}


def critic_errors(
    network: Trainable, games: Sequence[SavedGame], hparams: HParams, seed: int
) -> Figures:
    """Of the one-step error in movement phases, where the network plays every power.

    The error's mean square has two parts. Luck differs between two draws of all the orders. The
    rest, the mean product of their errors, is the critic's disagreement with its own next values.
    """
    positions = _movement_positions(games, hparams, random.Random(seed))
    if not positions:
        return {}
    firsts = range(0, len(positions), _POSITIONS_A_REQUEST)
    errors = np.concatenate(
        [
            _errors_of_two_draws(
                network, positions[first : first + _POSITIONS_A_REQUEST], hparams, seed + first
            )
            for first in firsts
        ]
    )
    return {
        "critic/squared_error": float(np.mean(errors**2)),
        "critic/inconsistency": float(np.mean(errors[:, 0] * errors[:, 1])),
    }


def _movement_positions(
    games: Sequence[SavedGame], hparams: HParams, draws: random.Random
) -> list[Game]:
    """Each has the movement phase before it in its record, and cannot reach the year limit."""
    last_year, pairs = FIRST_YEAR + hparams.max_nb_years - 1, []
    for game in games:
        movements = [phase for phase in game.phases[:-1] if phase.name.endswith("M")]
        pairs += [
            (previous, phase)
            for previous, phase in itertools.pairwise(movements)
            if phase.name != f"F{last_year}M"
        ]
    positions = []
    for previous, phase in draws.sample(pairs, min(len(pairs), _POSITIONS)):
        positions.append(Game(hparams.map))
        positions[-1].set_state(phase.state, previous)
    return positions


def _errors_of_two_draws(
    network: Trainable, positions: Sequence[Game], hparams: HParams, seed: int
) -> np.ndarray:
    """[living powers, 2], in the stakes of a `size_exponent` of 1."""
    temperatures = [hparams.temperature] * 2
    inputs = model_inputs(positions) | sampling_inputs(positions, temperatures, seed)
    choices, values = network.draw(inputs)
    options = np.take_along_axis(
        inputs["options"][:, None, None], inputs["step_starts"][:, None] + choices, axis=3
    )
    reward_fn, texts = choose_reward_fn(None, hparams), order_vocabulary()
    errors = np.zeros((*values.shape, 2))
    for draw in range(2):
        reached = list(map(copy.deepcopy, positions))
        for row, game in enumerate(reached):
            slots = {power: POWERS.index(power) for power in game.powers}
            before = _state_of(game)
            for power, slot in slots.items():
                ids = options[row, draw, slot, : inputs["step_counts"][row, slot]]
                game.set_orders(power, [texts[order] for order in ids])
            game.process()
            after, reason = _state_of(game), DoneReason.GAME_ENGINE if game.is_game_done else None
            for power, slot in slots.items():
                reward = reward_fn.get_reward(before, after, power, game.is_game_done, reason)
                errors[row, slot, draw] = reward - hparams.penalty_per_phase
        _, next_values = network.draw(model_inputs(reached) | sampling_inputs(reached))
        has_future = _living(reached) & [[not game.is_game_done] for game in reached]
        errors[:, :, draw] += hparams.gamma * next_values * has_future - values
    errors /= stakes_of(inputs, 1)[:, :, None]
    return np.asarray(errors[_living(positions)])


def _state_of(game: Game) -> State:
    return State.FromString(core_of(game).state_bytes(False))


def _living(games: Sequence[Game]) -> np.ndarray:
    masks = np.array([core_of(game).alive() for game in games])
    return np.array(masks[:, None] >> np.arange(len(POWERS)) & 1, bool)
