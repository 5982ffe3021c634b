"""Finds what is wrong with a model's answers before any game plays on them."""

from collections.abc import Iterable

from diplo_gen.base.errors import RunError
from diplo_gen.models.inference.asks import Origin
from diplo_gen.models.inference.backend import Prediction
from diplo_gen.models.inference.interfaces import Decision, Signature, Tensors

NB_REWARDS = 11
DECLARED_OUTPUTS = ("gamma", "reward_id", "penalty_per_phase", "digest")  # each of shape [B]
_LARGEST = 1e20  # Sums of larger values would overflow the floats of a saved game.


class AnswerError(RunError):
    """A version gives answers that no game can use."""


def check_outputs(signature: Signature, outputs: Tensors) -> None:
    """Raises AnswerError if they are not what the adapter is about to read."""
    for name, spec in signature.outputs.items():
        if name not in outputs:
            raise AnswerError(f"it has no output {name!r}, only {', '.join(sorted(outputs)):.200}")
        if spec.dtype != "string" and outputs[name].dtype != spec.dtype:
            raise AnswerError(f"its output {name!r} is not of type {spec.dtype}")
        if outputs[name].ndim != len(spec.shape):
            shape = list(outputs[name].shape)
            raise AnswerError(f"its output {name!r} has the shape {shape}, not {list(spec.shape)}")


def read_origin(prediction: Prediction, line: int) -> Origin:
    """With the outputs in which a model may say what its values mean, and which weights it has.

    A model's own `digest` goes before the server's, since it is the same on any server.
    """
    outputs, version, files_digest = prediction
    gamma, reward_id, penalty, own_digest = (
        _first_number(outputs, name) for name in DECLARED_OUTPUTS
    )
    if gamma is not None and not 0 <= gamma <= 1:
        raise AnswerError(f"its output 'gamma' is {gamma}, not 0 to 1")
    if reward_id is not None and not (-(2**31) <= reward_id < NB_REWARDS and reward_id % 1 == 0):
        raise AnswerError(f"its output 'reward_id' is {reward_id}, which no reward has")
    if penalty is not None and not _is_modest([penalty]):
        raise AnswerError("its output 'penalty_per_phase' is not finite")
    digest = f"{own_digest % 2**64:016x}" if isinstance(own_digest, int) else files_digest
    reward_id = None if reward_id is None else int(reward_id)
    return Origin(version, line, digest, files_digest, gamma, reward_id, penalty)


def _first_number(outputs: Tensors, name: str) -> float | None:
    if name not in outputs:
        return None
    if outputs[name].dtype.kind not in "iuf" or not outputs[name].size:
        raise AnswerError(f"its output {name!r} should have a number for each board")
    number: float = outputs[name].item(0)
    return number


def check_decision(decision: Decision) -> None:
    if not _is_modest([*decision.log_probs, decision.value or 0, decision.draw_prob]):
        raise AnswerError("its values or log-probabilities are not finite")


def _is_modest(numbers: Iterable[float]) -> bool:
    return all(abs(number) < _LARGEST for number in numbers)
