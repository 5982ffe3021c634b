"""Finds what is wrong with a model's answers before any game plays on them."""

from collections.abc import Sequence

import numpy as np

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.config.hparams import POWERS
from diplo_gen.engine import _core
from diplo_gen.engine.game import core_of
from diplo_gen.models.inference.asks import Origin
from diplo_gen.models.inference.interfaces import Answer, Evaluation, Query, Signature, Tensors

NB_REWARDS = 11
_LARGEST = 1e20  # Sums of larger values would overflow the floats of a saved game.


def check_outputs(signature: Signature, outputs: Tensors) -> None:
    """Raises RunError if they are not what the adapter is about to read."""
    for name, spec in signature.outputs.items():
        if name not in outputs:
            raise RunError(f"it has no output {name!r}, only {', '.join(sorted(outputs)):.200}")
        if spec.dtype != "string" and outputs[name].dtype != spec.dtype:
            raise RunError(f"its output {name!r} is not of type {spec.dtype}")
        if outputs[name].ndim != len(spec.shape):
            shape = list(outputs[name].shape)
            raise RunError(f"its output {name!r} has the shape {shape}, not {list(spec.shape)}")


def read_origin(outputs: Tensors, version: int, files_digest: str) -> Origin:
    """With the outputs in which a model may say what its values mean, and which weights it has.

    A model's own `digest` goes before the server's, since it is the same on any server.
    """
    gamma, reward_id, penalty, own_digest = (
        _first_number(outputs, name)
        for name in ("gamma", "reward_id", "penalty_per_phase", "digest")
    )
    if gamma is not None and not 0 <= gamma <= 1:
        raise RunError(f"its output 'gamma' is {gamma}, not 0 to 1")
    if reward_id is not None and not (-(2**31) <= reward_id < NB_REWARDS and reward_id % 1 == 0):
        raise RunError(f"its output 'reward_id' is {reward_id}, which no reward has")
    if penalty is not None and not _is_modest([penalty]):
        raise RunError("its output 'penalty_per_phase' is not finite")
    digest = f"{own_digest % 2**64:016x}" if isinstance(own_digest, int) else files_digest
    reward_id = None if reward_id is None else int(reward_id)
    return Origin(version, digest, files_digest, gamma, reward_id, penalty)


def _first_number(outputs: Tensors, name: str) -> float | None:
    if name not in outputs:
        return None
    if outputs[name].dtype.kind not in "iuf" or not outputs[name].size:
        raise RunError(f"its output {name!r} should have a number for each board")
    number: float = outputs[name].item(0)
    return number


def check_answers(queries: Sequence[Query], outputs: Tensors, answers: Sequence[Answer]) -> None:
    """Raises RunError with the first fault."""
    if len(answers) != len(queries):
        raise RunError(f"it gave {len(answers)} answers to {len(queries)} boards")
    # Padding may hold any number, so a doubt about the whole only leads to a closer look.
    is_plainly_finite = all(_is_modest(it) for it in outputs.values() if it.dtype.kind == "f")
    for query, answer in zip(queries, answers, strict=True):
        if isinstance(answer, Evaluation):
            game = core_of(query.game)
            count = game.nb_candidates()
            if len(answer.logits) < count:
                raise RunError(f"it gave {len(answer.logits)} logits for {count} candidates")
            if len(answer.values) != len(POWERS):
                raise RunError(f"it gave {len(answer.values)} values for a board, not seven")
            if not is_plainly_finite:
                _check_numbers(game, answer)
        elif not is_plainly_finite:
            for own in answer.values():
                if not _is_modest([*own.log_probs, own.value or 0, own.draw_prob]):
                    raise RunError("its values or log-probabilities are not finite")


def _check_numbers(game: _core.Game, answer: Evaluation) -> None:
    if not _is_modest(answer.values):
        raise RunError("its values are not finite")
    if not np.isfinite(answer.logits[: game.nb_candidates()]).all():
        try:  # Minus infinity is allowed so long as each unit is left an order, which a draw shows.
            _core.Branches(game, answer.logits, 1, 1.0, 0)
        except InputError:
            raise RunError("its logits are not finite") from None


def _is_modest(numbers: Sequence[float] | np.ndarray) -> bool:
    return bool(np.abs(numbers).max(initial=0) < _LARGEST)
