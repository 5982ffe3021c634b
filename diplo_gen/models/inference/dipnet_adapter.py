"""The adapter for DipNet's signatures: a row for each power, and the model draws the orders."""

import functools
import math
from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import RunError
from diplo_gen.config.hparams import POWERS, HParams
from diplo_gen.engine.features import WAIVE_ID, model_inputs, order_table
from diplo_gen.engine.game import Game
from diplo_gen.engine.maps import load_map
from diplo_gen.models.inference.interfaces import (
    Adapter,
    Decision,
    Query,
    Signature,
    Tensors,
    TensorSpec,
)

NB_ORDERS = 13_042  # DipNet's vocabulary, with which ours begins
_GO_ID = 1
_CANDIDATES_PER_STEP = 240
_BEAM_WIDTH = 10

_INTS, _FLOATS = TensorSpec("int32", (None,)), TensorSpec("float32", (None,))
_INPUTS = {
    "request_id": TensorSpec("string", (None,)),
    "player_seed": _INTS,
    "board_state": TensorSpec("uint8", (None, 81, 35)),
    "prev_orders_state": TensorSpec("uint8", (None, 1, 81, 40)),
    "board_alignments": TensorSpec("uint8", (None, None)),
    "candidates": TensorSpec("int32", (None, None)),
    "decoder_inputs": TensorSpec("int32", (None, None)),
    "decoder_lengths": _INTS,
    "decoder_type": TensorSpec("uint8", (None,)),
    "current_power": _INTS,
    "current_season": _INTS,
    **dict.fromkeys(("temperature", "noise", "dropout_rate"), _FLOATS),
    **dict.fromkeys(("draw_target", "value_target"), _FLOATS),
}
_ASSESSMENTS = {"002_draw_prob": _FLOATS, "003_state_value": _FLOATS}
SAMPLING_SIGNATURE = Signature(
    "policy_evaluate_with_state_value",
    _INPUTS,
    {
        "000_selected_tokens": TensorSpec("int32", (None, None)),
        "001_log_probs": TensorSpec("float32", (None, None)),
        **_ASSESSMENTS,
    },
)
BEAM_SIGNATURE = Signature(
    "policy_beam_search_with_state_value",
    _INPUTS,
    {
        "000_beam_tokens": TensorSpec("int32", (None, _BEAM_WIDTH, None)),
        "001_beam_log_probs": TensorSpec("float32", (None, _BEAM_WIDTH)),
        **_ASSESSMENTS,
    },
)


class _DecoderStep(NamedTuple):
    alignment: NDArray[np.bool_]  # the rows that the decoder attends to
    candidates: NDArray[np.int32]


class DipNetRequestBuilder:
    def __init__(self, hparams: HParams) -> None:
        self.signature = BEAM_SIGNATURE if hparams.use_beam else SAMPLING_SIGNATURE
        self._constants = {
            "request_id": b"",
            "decoder_type": 0 if hparams.use_beam else 2,
            "noise": hparams.noise,
            "dropout_rate": hparams.dropout_rate,
            "draw_target": 0,
            "value_target": 0,
        }

    def build(self, queries: Sequence[Query]) -> Tensors:
        native = model_inputs([query.game for query in queries])
        rows = [(board, power) for board, query in enumerate(queries) for power in query.powers]
        boards = [board for board, _ in rows]
        steps = [_list_steps(queries[board], power, native, board) for board, power in rows]
        shape = len(rows), max(map(len, steps))
        alignments = np.zeros((*shape, len(load_map().locs)), np.uint8)
        candidates = np.zeros((*shape, _CANDIDATES_PER_STEP), np.int32)
        for row, own in enumerate(steps):
            for index, step in enumerate(own):
                alignments[row, index] = step.alignment
                ids = step.candidates[:_CANDIDATES_PER_STEP]
                candidates[row, index, : len(ids)] = ids
        columns: dict[str, Any] = {
            "player_seed": [queries[board].player_seeds[power] for board, power in rows],
            "board_state": native["board_state"][boards],
            "prev_orders_state": native["prev_orders_state"][boards, None],
            "board_alignments": alignments.reshape(len(rows), -1),
            "candidates": candidates.reshape(len(rows), -1),
            "decoder_inputs": [[_GO_ID]] * len(rows),
            "decoder_lengths": list(map(len, steps)),
            "current_power": [POWERS.index(power) for _, power in rows],
            "current_season": native["phase"][boards, 0],
            "temperature": [queries[board].temperature for board in boards],
            **{name: [value] * len(rows) for name, value in self._constants.items()},
        }
        return {
            name: np.asarray(columns[name], object if spec.dtype == "string" else spec.dtype)
            for name, spec in _INPUTS.items()
        }


def _list_steps(query: Query, power: str, native: Tensors, board: int) -> list[_DecoderStep]:
    """A power with nothing to order gets one step all the same, for the sake of its value."""
    province_of_row, province_of_order = _provinces()
    ids = native["candidates"][board, : native["candidate_counts"][board]]
    ids = ids[ids < NB_ORDERS]
    provinces = province_of_order[ids]
    own = sorted(map(load_map().locs.index, query.game.get_orderable_locations(power)))
    due = int(native["builds_due"][board, POWERS.index(power)])
    if own and not due:
        return [_DecoderStep(province_of_row == row, ids[provinces == row]) for row in own]
    joined = ids[np.isin(provinces, own)]
    step = _DecoderStep(
        np.isin(province_of_row, own), joined if due < 0 else np.append(joined, WAIVE_ID)
    )
    return [step] * (abs(due) or 1)


@functools.cache
def _provinces() -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The row of the province that each row is in, and that each order's unit is in, or -1."""
    locs = load_map().locs
    of_row = np.array([locs.index(loc[:3]) for loc in locs])
    units = order_table()[:, 2]
    return of_row, np.where(units < 0, -1, of_row[units])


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
