"""Saved games as arrays to train on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import power_named
from diplo_gen.engine import _core
from diplo_gen.engine.features import WAIVE_ID
from diplo_gen.engine.maps import load_map
from diplo_gen.inference.native import NATIVE_SIGNATURE
from diplo_gen.protos.codecs import inflate_in_pieces
from diplo_gen.protos.framing import starts_like_zlib
from diplo_gen.protos.game_pb2 import SavedGame


class HasZlib(Protocol):
    @property
    def zlib(self) -> bytes: ...


@dataclass(frozen=True)
class Batch:
    """One row a phase, in the order played. N is the most candidates in a row, K the most choices.

    Of powers that are not the learner's there are no choices, and all else is zero.
    """

    # The inputs of the native signature.
    board_state: NDArray[np.uint8]  # [T, 81, 35]
    prev_orders_state: NDArray[np.uint8]  # [T, 81, 40]
    phase: NDArray[np.int32]  # [T, 3]
    builds_due: NDArray[np.int32]  # [T, 7]
    candidates: NDArray[np.int32]  # [T, N] order ids
    candidate_counts: NDArray[np.int32]  # [T]

    # [T, K]: one entry for each order that was drawn.
    choices: NDArray[np.int32]  # its index among the candidates
    orders: NDArray[np.int32]  # its id
    choice_powers: NDArray[np.int8]  # whose it is; -1 is padding
    log_probs: NDArray[np.float32]  # under the policy that played; 0 without `has_policy`
    may_waive: NDArray[np.bool_]  # whether WAIVE could have been drawn
    # [T, N]: a candidate could have been drawn by the choices from the first to the last.
    first_choice: NDArray[np.int8]
    last_choice: NDArray[np.int8]
    # [T, N]: the probability that the searches' distributions play a candidate; 0 without a search.
    search_policy: NDArray[np.float32]

    # [T, 7]
    is_learner: NDArray[np.bool_]
    mask: NDArray[np.bool_]  # the learner's transitions: where it gave orders
    has_policy: NDArray[np.bool_]
    has_search: NDArray[np.bool_]
    search_values: NDArray[np.float32]  # of the position, as the search saw it
    temperatures: NDArray[np.float32]
    values: NDArray[np.float32]
    next_values: NDArray[np.float32]  # of the position reached; 0 after the game's end
    rewards: NDArray[np.float32]
    returns: NDArray[np.float32]
    versions: NDArray[np.int64]  # -1 where no model was asked

    # [T]
    game_ix: NDArray[np.int32]  # which of the items given the row is from
    done: NDArray[np.bool_]  # whether the game ended with this phase

    def __len__(self) -> int:
        return len(self.done)

    @property
    def inputs(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in NATIVE_SIGNATURE.inputs}

    def options(self) -> NDArray[np.bool_]:
        """[T, K, N]: the candidates that each choice was drawn from, for a masked softmax."""
        choice = np.arange(self.choices.shape[1], dtype=np.int8)[:, None]
        is_open = (self.first_choice[:, None] <= choice) & (choice <= self.last_choice[:, None])
        is_open |= self.may_waive[:, :, None] & (self.candidates == WAIVE_ID)[:, None]
        return is_open


def make_batch(
    items: Iterable[HasZlib | SavedGame | bytes], powers: Sequence[str] | None = None
) -> Batch:
    """From stream items, SavedGames or their bytes, plain or zlib, all on one map.

    Of a partial game only the new phases become rows. `powers` overrides the games' own
    `learner_powers`; a game that has none, as DipNet's, is all the learner's.
    """
    games = [_as_bytes(item) for item in items]
    names = {_core.map_name_of(game).decode(errors="replace") or "standard" for game in games}
    if len(names) > 1:
        raise InputError(f"a batch is of games on one map, not {' and '.join(sorted(names))}")
    game_map = load_map(*names)
    wanted = [powers] if isinstance(powers, str) else powers or ()
    mask = game_map.mask_of(tuple({power_named(power, game_map.powers) for power in wanted}))
    return Batch(**_core.decode_batch(game_map.core, games, mask))


def _as_bytes(item: HasZlib | SavedGame | bytes) -> bytes:
    if isinstance(item, bytes):
        return _core.trim_game(inflate_in_pieces(item)) if starts_like_zlib(item) else item
    if isinstance(item, SavedGame):
        return item.SerializeToString()
    if not hasattr(item, "zlib"):
        raise InputError(
            f"a batch is made of stream items or saved games, not {type(item).__name__}"
        )
    return _as_bytes(item.zlib)
