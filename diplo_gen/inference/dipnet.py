"""The adapter for DipNet's signatures, whose model draws its own orders."""

import math
from collections.abc import Sequence
from random import Random

from diplo_gen.config.errors import RunError
from diplo_gen.config.hparams import HParams
from diplo_gen.engine.features import WAIVE_ID
from diplo_gen.engine.game import Game
from diplo_gen.engine.maps import load_map
from diplo_gen.inference.adapter import Adapter, Decision, Query, Tensors
from diplo_gen.inference.dipnet_requests import NB_ORDERS, DipNetRequestBuilder


class DipNetReplyDecoder:
    def __init__(self, hparams: HParams) -> None:
        self._uses_beams = hparams.use_beam

    def decode(self, queries: Sequence[Query], outputs: Tensors) -> list[dict[str, Decision]]:
        nb_rows = sum(len(query.powers) for query in queries)
        if wrong := [name for name, array in outputs.items() if array.shape[:1] != (nb_rows,)]:
            raise RunError(f"the model's output {wrong[0]} does not have the {nb_rows} rows asked")
        rows = iter(range(nb_rows))
        return [
            {power: self._decide(query, power, outputs, next(rows)) for power in query.powers}
            for query in queries
        ]

    def _decide(self, query: Query, power: str, outputs: Tensors, row: int) -> Decision:
        nb_steps = _count_steps(query.game, power)
        if self._uses_beams:
            scores = outputs["001_beam_log_probs"][row]
            random = Random(f"{query.key}/{query.game.get_current_phase()}/{power}/beam")
            beam = _draw_beam(scores.tolist(), query.temperature, random)
            orders = _read_orders(outputs["000_beam_tokens"][row, beam, :nb_steps].tolist())
            log_probs = [float(scores[beam]) / len(orders) for _ in orders]
        else:
            orders = _read_orders(outputs["000_selected_tokens"][row, :nb_steps].tolist())
            log_probs = outputs["001_log_probs"][row, list(orders)].tolist()
        value, draw_prob = outputs["003_state_value"][row], outputs["002_draw_prob"][row]
        return Decision(list(orders.values()), log_probs, float(value), float(draw_prob))


def _count_steps(game: Game, power: str) -> int:
    """A reply is as wide as the longest row of the request."""
    if game.get_current_phase().endswith("A"):
        return abs(int(game.get_state()["builds"][power]["count"]))
    return len(game.get_orderable_locations(power))


def _draw_beam(log_probs: Sequence[float], temperature: float, random: Random) -> int:
    best = max(log_probs)
    if temperature == 0:
        return log_probs.index(best)
    weights = [math.exp((log_prob - best) / temperature) for log_prob in log_probs]
    return random.choices(range(len(weights)), weights)[0]


def _read_orders(tokens: Sequence[int]) -> dict[int, str]:
    """By step. Markers are no orders, and only the first order for a province counts."""
    orders, provinces = {}, set()
    for step, token in enumerate(tokens):
        if not 0 <= token < NB_ORDERS:
            raise RunError(f"the model chose the id {token}, which DipNet's vocabulary lacks")
        order = load_map().order_texts[token]
        if token == WAIVE_ID or (token > WAIVE_ID and order[2:5] not in provinces):
            orders[step] = order
            provinces.add(order[2:5])
    return orders


DIPNET_ADAPTER = Adapter(DipNetRequestBuilder, DipNetReplyDecoder)
