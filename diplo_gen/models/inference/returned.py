"""Checks a Decision where it comes from a user's player or decoder."""

from diplo_gen.base.errors import InputError
from diplo_gen.base.returned import Method
from diplo_gen.engine.game import Game, core_of
from diplo_gen.models.inference.interfaces import Decision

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
