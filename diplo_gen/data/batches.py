"""Saved games as arrays to train on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import power_named
from diplo_gen.engine import _core
from diplo_gen.engine.features import WAIVE_ID
from diplo_gen.engine.maps import load_map, recorded_map
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE
from diplo_gen.protos.codecs import inflate_in_pieces
from diplo_gen.protos.framing import starts_like_zlib
from diplo_gen.protos.game_pb2 import SavedGame


class HasZlib(Protocol):
    @property
    def zlib(self) -> bytes: ...


@dataclass(frozen=True)
class Batch:
    """NumPy arrays with one row for each phase, in the order played.

    T is the number of rows, N the most candidates in a row, and K the most choices in a row. A
    candidate is a legal order, and a choice is one order that was drawn. An axis of 7 is the
    powers, from Austria to Turkey. A power that is not the learner's has no choices, and zeros
    elsewhere.

    The model's inputs, which `inputs` gives as a dict:
      board_state        uint8    [T, 81, 35]  The position.
      prev_orders_state  uint8    [T, 81, 40]  The latest movement phase.
      phase              int32    [T, 3]       Season, type, and years since 1901.
      builds_due         int32    [T, 7]       Negative for removals.
      candidates         int32    [T, N]       Ids in `order_vocabulary()`.
      candidate_counts   int32    [T]          How many of them are real.

    What was drawn:
      choices            int32    [T, K]  The order's index among the candidates.
      orders             int32    [T, K]  Its id.
      choice_powers      int8     [T, K]  Whose order it is. -1 is padding.
      log_probs          float32  [T, K]  Under the policy that played. 0 without `has_policy`.
      may_waive          bool     [T, K]  Whether WAIVE could have been drawn.
      first_choice       int8     [T, N]  The first choice that could have drawn this candidate.
      last_choice        int8     [T, N]  The last one. `options()` expands these three.
      search_policy      float32  [T, N]  The chance that a search plays it. 0 without a search.

    For each power:
      is_learner         bool     [T, 7]  The learner plays it.
      mask               bool     [T, 7]  It is the learner's and gave orders: a transition.
      has_policy         bool     [T, 7]  Its `log_probs` were recorded.
      has_search         bool     [T, 7]  A search chose its orders.
      search_values      float32  [T, 7]  The position's value, as that search saw it.
      temperatures       float32  [T, 7]  At which its orders were drawn.
      values             float32  [T, 7]  The position's value, as recorded in play.
      next_values        float32  [T, 7]  That of the position reached. 0 after the game's end.
      rewards            float32  [T, 7]  For this phase.
      returns            float32  [T, 7]  By the run's `advantage_fn`.
      versions           int64    [T, 7]  Of the model that was asked. -1 if none was.

    For each row:
      game_ix            int32    [T]  Which of the items given to `make_batch` it is from.
      done               bool     [T]  The game ended with this phase.
    """

    board_state: NDArray[np.uint8]
    prev_orders_state: NDArray[np.uint8]
    phase: NDArray[np.int32]
    builds_due: NDArray[np.int32]
    candidates: NDArray[np.int32]
    candidate_counts: NDArray[np.int32]
    choices: NDArray[np.int32]
    orders: NDArray[np.int32]
    choice_powers: NDArray[np.int8]
    log_probs: NDArray[np.float32]
    may_waive: NDArray[np.bool_]
    first_choice: NDArray[np.int8]
    last_choice: NDArray[np.int8]
    search_policy: NDArray[np.float32]
    is_learner: NDArray[np.bool_]
    mask: NDArray[np.bool_]
    has_policy: NDArray[np.bool_]
    has_search: NDArray[np.bool_]
    search_values: NDArray[np.float32]
    temperatures: NDArray[np.float32]
    values: NDArray[np.float32]
    next_values: NDArray[np.float32]
    rewards: NDArray[np.float32]
    returns: NDArray[np.float32]
    versions: NDArray[np.int64]
    game_ix: NDArray[np.int32]
    done: NDArray[np.bool_]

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
    names = {recorded_map(_core.map_name_of(game).decode(errors="replace")) for game in games}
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
