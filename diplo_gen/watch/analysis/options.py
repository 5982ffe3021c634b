"""What else a recorded order could have been, and how likely each option was."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.hparams import POWERS
from diplo_gen.data.batches.batch import Batch
from diplo_gen.data.batches.make_batch import make_batch
from diplo_gen.engine.maps import load_map, recorded_map
from diplo_gen.models.kernel import _kernel
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.watch.analysis.played_weights import PlayedWeights, UnknownPolicyError

_TOLERANCE = 1e-3  # TensorFlow may have played, which agrees with the kernel within 1e-4.

_Floats = NDArray[np.float64]


class Option(NamedTuple):
    text: str
    probability: float | None
    is_chosen: bool


class Options(NamedTuple):
    """Of one power's phase."""

    steps: list[list[Option]]  # for each unit, build or removal, in the order drawn
    basis: str  # what the probabilities are, or why there are none


class _DrawnStep(NamedTuple):
    orders: NDArray[Any]  # ids
    is_open: NDArray[np.bool_]  # In winter a province can be chosen only once.
    choice: int
    log_prob: float  # as recorded


def options_of(game: SavedGame, phase_ix: int, power: str, weights: PlayedWeights) -> Options:
    """A record has only the drawn orders' probabilities, so the model is asked for the others.

    Raises InputError if the game is not one that a batch can be made of.
    """
    game_map = load_map(recorded_map(game.map))
    batch = make_batch([game.SerializeToString()], [power])
    row = batch[batch.phase_ix == game.first_phase_ix + phase_ix]
    slot = POWERS.index(power)
    if not row.mask[:, slot].any():
        return Options([], "The record has no choice of this power in this phase.")
    inputs = row.inputs | row.steps()
    inputs["is_scored"] = (inputs["weights"] > 0) & (np.arange(len(POWERS)) == slot)[:, None]
    steps = _list_steps(inputs, slot)
    try:
        network = weights.network_of(game, phase_ix, power)
        is_players = not game.HasField("reanalysis")
        recorded_value = game.phases[phase_ix].state_value.get(power) if is_players else None
        logits = _ask(network, inputs, steps, slot, recorded_value)
        log_probs, basis = _as_played(logits, steps, row, slot)
        probabilities = [np.exp(step).tolist() for step in log_probs]
    except UnknownPolicyError as error:
        probabilities = [[None] * len(step.orders) for step in steps]
        basis = f"The options' probabilities cannot be shown: {error}"
    texts = game_map.order_texts
    options = [
        [
            Option(texts[step.orders[place]], shares[place], place == step.choice)
            for place in np.flatnonzero(step.is_open).tolist()
        ]
        for step, shares in zip(steps, probabilities, strict=True)
    ]
    return Options(options, basis)


def _list_steps(inputs: dict[str, NDArray[Any]], slot: int) -> list[_DrawnStep]:
    steps: list[_DrawnStep] = []
    taken: list[int] = []
    for place in range(inputs["step_counts"][0, slot]):
        start = int(inputs["step_starts"][0, slot, place])
        span = slice(start, start + int(inputs["step_sizes"][0, slot, place]))
        provinces = inputs["option_provinces"][0, span]
        choice, log_prob = (inputs[name][0, 0, slot, place] for name in ("choices", "log_probs"))
        if inputs["is_scored"][0, 0, slot, place]:
            is_open = (provinces < 0) | ~np.isin(provinces, taken)
            steps.append(
                _DrawnStep(inputs["options"][0, span], is_open, int(choice), float(log_prob))
            )
        taken.append(provinces[choice])
    return steps


def _ask(
    network: _kernel.Network,
    inputs: dict[str, NDArray[Any]],
    steps: list[_DrawnStep],
    slot: int,
    recorded_value: float | None,
) -> list[_Floats]:
    """Each step's logits, given the orders that were drawn before it."""
    try:
        logits, values, _ = network.offer(inputs)
    except ValueError:
        raise UnknownPolicyError("the model cannot read this position.") from None
    _require_agreement(np.isfinite(logits).all())
    if recorded_value is not None:
        _require_agreement(np.isclose(values[0, slot], recorded_value, _TOLERANCE, _TOLERANCE))
    return np.split(logits.astype(float), np.cumsum([len(step.orders) for step in steps])[:-1])


def _as_played(
    logits: list[_Floats], steps: list[_DrawnStep], row: Batch, slot: int
) -> tuple[list[_Floats], str]:
    """The log-probabilities, once they are seen to explain the record, and what they are."""
    temperature = float(row.temperatures[0, slot])
    is_sampled = temperature > 0 and not row.is_searched[0, slot]
    scaled = [(step - step.max()) / (temperature if is_sampled else 1) for step in logits]
    log_probs = [step - np.log(np.exp(step).sum()) for step in scaled]
    chosen = np.array([own[step.choice] for own, step in zip(log_probs, steps, strict=True)])
    given = "given the power's earlier orders"
    if row.is_searched[0, slot]:
        return log_probs, f"The model's own probabilities, {given}. The search then chose."
    if not is_sampled:
        _require_agreement(np.allclose(chosen, [step.max() for step in log_probs], 0, _TOLERANCE))
        return log_probs, f"At temperature 1, {given}. It played at 0, and took the likeliest."
    recorded = [step.log_prob for step in steps]
    _require_agreement(np.allclose(chosen, recorded, 0, _TOLERANCE / min(temperature, 1)))
    return log_probs, f"As it was drawn: at temperature {temperature:g}, {given}."


def _require_agreement(agrees: bool | np.bool_) -> None:
    if not agrees:
        raise UnknownPolicyError(
            "weights with the recorded digest are here, but they do not give the probabilities "
            "and the value that the record has."
        )


class Candidate(NamedTuple):
    orders: list[str]
    probability: float  # before the temperature
    is_chosen: bool


def search_candidates(game: SavedGame, phase_ix: int, power: str) -> list[Candidate]:
    """The sets of orders that the power's search weighed, if it searched."""
    phase, texts = game.phases[phase_ix], load_map(recorded_map(game.map)).order_texts
    if power not in phase.search:
        return []
    played = sorted(phase.policy[power].tokens) if power in phase.policy else None
    return [
        Candidate(
            [texts[token] for token in entry.tokens if 0 <= token < len(texts)],
            entry.probability,
            sorted(entry.tokens) == played,
        )
        for entry in phase.search[power].order_sets
    ]
