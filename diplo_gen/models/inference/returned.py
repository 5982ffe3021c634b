"""Checks what users' players and adapters return. Each message names the method."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.base.returned import Method
from diplo_gen.config.hparams import POWERS
from diplo_gen.engine.game import Game, core_of
from diplo_gen.models.inference.interfaces import Decision, Evaluation, Signature, Tensors

_ROUNDING = 1e-3  # by which a probability may be above 1


def checked_decision(method: Method, decision: Decision, game: Game) -> Decision:
    """The same, in Python's own types. An order may be illegal, but it must be readable."""
    orders = method.items(decision.orders, "a list of orders")
    for order in orders:
        if not isinstance(order, str):
            raise method.mistake(order, "each order as a text")
        if not core_of(game).is_order(order):
            try:
                core_of(game).copy().set_orders(next(iter(game.powers)), [order])
            except InputError as error:  # It says which word is at fault.
                raise InputError(f"{method}: {error}") from None
    given = method.items(decision.log_probs, "a list as log_probs")
    if given and len(given) != len(orders):
        counts = f"{len(orders)} or none, not {len(given)}"
        raise InputError(f"{method} should return one log-probability for each order: {counts}")
    log_probs = [method.number(number, "a log-probability") for number in given]
    if max(log_probs, default=0) > _ROUNDING:
        raise InputError(f"{method} gave a log-probability above 0: {max(log_probs):g}")
    draw_prob = method.number(decision.draw_prob, "draw_prob")
    if not 0 <= draw_prob <= 1 + _ROUNDING:
        raise method.mistake(draw_prob, "a draw_prob from 0 to 1")
    value = None if decision.value is None else method.number(decision.value, "the value")
    return Decision(orders, log_probs, value, draw_prob)


def checked_inputs(method: Method, inputs: Any, signature: Signature) -> Tensors:
    """What a request builder has built, as arrays that fit its own signature."""
    if not isinstance(inputs, Mapping):
        raise method.mistake(inputs, "a dict of arrays by name")
    if inputs.keys() != signature.inputs.keys():
        raise method.mistake(list(inputs), f"the inputs of its signature, {list(signature.inputs)}")
    arrays = {}
    for name, spec in signature.inputs.items():
        try:
            array = arrays[name] = np.asarray(inputs[name])
        except (TypeError, ValueError, RuntimeError):
            raise method.mistake(inputs[name], f"an array as {name!r}") from None
        if spec.dtype != "string" and array.dtype != spec.dtype:
            raise InputError(f"{method} should return {name!r} as {spec.dtype}, not {array.dtype}")
        sizes = zip(spec.shape, array.shape, strict=False)
        if array.ndim != len(spec.shape) or any(want not in (None, size) for want, size in sizes):
            raise method.mistake(array.shape, f"{name!r} with the shape {spec.shape}")
    return arrays


def checked_answer(method: Method, answer: Any, game: Game) -> Evaluation | dict[str, Decision]:
    """What a reply decoder has made of one board."""
    if isinstance(answer, Evaluation):
        try:
            return Evaluation(*(np.asarray(part, np.float32) for part in answer))
        except (TypeError, ValueError, RuntimeError):
            raise method.mistake(answer, "an Evaluation of numbers") from None
    if not isinstance(answer, Mapping):
        raise method.mistake(answer, "an Evaluation, or a dict of Decisions, for each query")
    for power, decision in answer.items():
        if power not in POWERS:
            raise method.mistake(power, "its Decisions under names such as 'FRANCE'")
        if not isinstance(decision, Decision):
            raise method.mistake(decision, f"a Decision for {power}")
    return {power: checked_decision(method, decision, game) for power, decision in answer.items()}
