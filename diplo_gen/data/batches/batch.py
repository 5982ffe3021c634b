"""`Batch`: phases as the rows of NumPy arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.base.numbers import as_plain, as_whole
from diplo_gen.data.batches import forms
from diplo_gen.data.batches.order import find_stretches
from diplo_gen.data.batches.vtrace import VTraceTargets, find_vtrace_targets
from diplo_gen.engine.features import WAIVE_ID
from diplo_gen.models.inference.native_adapter import BOARD_INPUTS, NATIVE_SIGNATURE

_PADDED_WITH_MINUS_ONE = ("candidate_powers", "choice_powers", "last_choice")


class Sequences(NamedTuple):
    """Q stretches of L phases, each of one game and in the order played."""

    arrays: dict[str, NDArray[Any]]  # Batch's, with [Q, L] in the place of [T]
    mask: NDArray[np.bool_]  # [Q, L]: False where a stretch is over, and repeats its last row


@dataclass(frozen=True)
class Batch:
    """NumPy arrays with one row for each phase, in the order played.

    T is the number of rows, N the most candidates in a row, and K the most choices in a row. A
    candidate is a legal order, and a choice is one order that was drawn. An axis of 7 is the
    powers, from Austria to Turkey. A power that is not the learner's has no choices, and zeros
    from `mask` on.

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
      candidate_powers   int8     [T, N]  Who may give this candidate. -1 for WAIVE and padding.
      first_choice       int8     [T, N]  The first choice that could have drawn this candidate.
      last_choice        int8     [T, N]  The last one. `options()` expands these three.
      search_policy      float32  [T, N]  The chance that a search plays it. 0 without a search.
      search_choices     int32    [T, M, K]  `choices` for each of the M sets that a search weighed.
      search_probs       float32  [T, M, 7]  The chance that a power's search plays that set.

    For each power:
      is_on_map          bool     [T, 7]  The map has it.
      is_learner         bool     [T, 7]  The learner plays it.
      is_alive           bool     [T, 7]  It has a unit or a centre. Train values where it does.
      mask               bool     [T, 7]  It is the learner's and gave orders: a transition.
      has_policy         bool     [T, 7]  Its `log_probs` were recorded.
      has_search         bool     [T, 7]  A search chose its orders.
      search_values      float32  [T, 7]  Its value of the position, of the same kind as `values`.
      temperatures       float32  [T, 7]  At which its orders were drawn. 1 if no policy drew them.
      values             float32  [T, 7]  The position's value, as its player gave it, or else 0.
      has_value          bool     [T, 7]  That is a value of this row's reward and gamma.
      next_values        float32  [T, 7]  That of the position reached. 0 after the game's end.
      has_next_value     bool     [T, 7]  As `has_value`. Bootstrap only where it holds.
      rewards            float32  [T, 7]  For this phase, without `penalty_per_phase`.
      returns            float32  [T, 7]  By the run's `advantage_fn`.
      is_cut_short       bool     [T, 7]  They lack what comes after the partial game.
      versions           int64    [T, 7]  Of the model that was asked. -1 if none was.

    For each row:
      game_ix            int32    [T]  Which of the items given to `make_batch` it is from.
      game_ids           str      [T]  Its game's id.
      game_keys          int64    [T]  Tells games apart, even those that share an id.
      phase_ix           int32    [T]  Its place in the whole game, from 0.
      done               bool     [T]  The game ended with this phase.

    What each row's returns mean. All are -1 if its game does not say:
      gamma              float32  [T]  The discount.
      lambda_            float32  [T]  The run's hparam.
      c_bar              float32  [T]  The run's hparam.
      p_bar              float32  [T]  The run's hparam.
      penalty_per_phase  float32  [T]  The run's hparam.
      reward_id          int32    [T]  For a model to declare. Below -1 for a user's own reward.

    A number, a slice, a mask or an array of rows indexes it, and gives a Batch.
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
    candidate_powers: NDArray[np.int8]
    first_choice: NDArray[np.int8]
    last_choice: NDArray[np.int8]
    search_policy: NDArray[np.float32]
    search_choices: NDArray[np.int32]
    search_probs: NDArray[np.float32]
    is_on_map: NDArray[np.bool_]
    is_learner: NDArray[np.bool_]
    is_alive: NDArray[np.bool_]
    mask: NDArray[np.bool_]
    has_policy: NDArray[np.bool_]
    has_search: NDArray[np.bool_]
    search_values: NDArray[np.float32]
    temperatures: NDArray[np.float32]
    values: NDArray[np.float32]
    has_value: NDArray[np.bool_]
    next_values: NDArray[np.float32]
    has_next_value: NDArray[np.bool_]
    rewards: NDArray[np.float32]
    returns: NDArray[np.float32]
    is_cut_short: NDArray[np.bool_]
    versions: NDArray[np.int64]
    game_ix: NDArray[np.int32]
    game_ids: NDArray[np.str_]
    game_keys: NDArray[np.int64]
    phase_ix: NDArray[np.int32]
    done: NDArray[np.bool_]
    gamma: NDArray[np.float32]
    lambda_: NDArray[np.float32]
    c_bar: NDArray[np.float32]
    p_bar: NDArray[np.float32]
    penalty_per_phase: NDArray[np.float32]
    reward_id: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.done)

    def __getitem__(self, rows: int | slice | ArrayLike) -> "Batch":
        if not isinstance(rows, slice):
            rows = np.arange(len(self))[np.atleast_1d(rows) if np.size(rows) else []]
        return Batch(**{name: array[rows] for name, array in self.as_dict().items()})

    def as_dict(self) -> dict[str, NDArray[Any]]:
        return {it.name: getattr(self, it.name) for it in fields(self)}

    @staticmethod
    def join(batches: Iterable["Batch"]) -> "Batch":
        """Their rows, one batch after another. `game_ix` counts on through them."""
        parts = [batch.as_dict() for batch in batches]
        if not parts:
            raise InputError("there are no batches to join")
        maps = {bytes(it["is_on_map"][0]) for it in parts if len(it["is_on_map"])}
        if len(maps) > 1:
            raise InputError("batches of different maps cannot be joined")
        first = 0
        for part in parts:
            part["game_ix"] = part["game_ix"] + np.int32(first)
            first = max(first, int(part["game_ix"].max(initial=-1)) + 1)
        return Batch(**{name: _stacked(name, [it[name] for it in parts]) for name in parts[0]})

    def minibatches(
        self, size: int, shuffle: bool = False, seed: int | None = None
    ) -> Iterator["Batch"]:
        """Every row once. The last may be short."""
        size = as_whole("size", size, least=1)
        starts = range(0, len(self), size)
        if not shuffle:
            return (self[start : start + size] for start in starts)
        order = np.random.default_rng(as_plain(seed)).permutation(len(self))
        return (self[order[start : start + size]] for start in starts)

    def sequences(self, length: int, stride: int | None = None) -> Sequences:
        """A stretch starts every `stride` phases, which is `length` unless given.

        The rows of a game are put in order, whichever partial games they came in. A stretch ends
        where the game does, or where the batch lacks its next phase. Rows that were drawn twice
        are in two stretches.
        """
        stride = (
            as_whole("length", length, least=1)
            if stride is None
            else as_whole("stride", stride, least=1)
        )
        rows, mask = find_stretches(
            self.game_keys, self.phase_ix, as_whole("length", length, least=1), stride
        )
        return Sequences({name: array[rows] for name, array in self.as_dict().items()}, mask)

    @property
    def inputs(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in NATIVE_SIGNATURE.inputs}

    def options(self) -> NDArray[np.bool_]:
        """[T, K, N]: the candidates that each choice was drawn from, for a masked softmax."""
        choice = np.arange(self.choices.shape[1], dtype=np.int8)[:, None]
        is_open = (self.first_choice[:, None] <= choice) & (choice <= self.last_choice[:, None])
        is_open |= self.may_waive[:, :, None] & (self.candidates == WAIVE_ID)[:, None]
        return is_open

    def flat(self) -> dict[str, NDArray[Any]]:
        """The choices and their options without padding, for a softmax by segments.

        Logits are numbered row after row, the real candidates only. There are C choices and O
        pairs of a choice and one of its options:
          chosen                [C]  The logit of the order that was drawn.
          seats                 [C]  7 * row + power.
          log_probs             [C]  As recorded.
          temperatures          [C]  1 unless `is_sampled`.
          is_sampled            [C]  1 if it was drawn from the recorded policy, without a search.
          has_search            [C]  1 if a search chose it.
          option_choices        [O]  The choice.
          option_candidates     [O]  The option's logit.
          option_search_policy  [O]  Its `search_policy`.
        """
        return forms.flatten(self.as_dict())

    def steps(self, of_search: bool = False) -> dict[str, NDArray[Any]]:
        """For teacher forcing: the inputs of `sample_orders` but `uniforms`, and what was drawn.

        `choices` and `log_probs` are as the model gave them, [T, 1, 7, S], and `weights` is 1 for
        each step that the learner decided. Any other step has weight 0, and what happens without an
        order as its choice. `of_search` gives the M sets that searches weighed in the place of the
        one played, [T, M, 7, S], with their probabilities as weights.

        `is_sampled`, [T, 1, 7], is 1 where the recorded policy drew the orders: only there do
        `log_probs` give a ratio. `temperature` is that of those draws, and 1 in a row without any.
        """
        arrays = self.as_dict()
        return {name: arrays[name] for name in BOARD_INPUTS} | forms.as_steps(arrays, of_search)

    def vtrace(
        self, values: ArrayLike, log_ratios: ArrayLike | None = None, **settings: float
    ) -> VTraceTargets:
        """V-trace's `advantages` and `values` to learn, each [T, 7], from the learner's present
        values.

        `log_ratios` are of its present policy over the recorded one, summed over a power's orders.
        The settings are the hparams `gamma`, `lambda_`, `c_bar`, `p_bar` and `penalty_per_phase`,
        by default those of each row's game. The rows may be in any order. One whose next phase is
        not in the batch bootstraps from `next_values`, or without such a value from its `returns`.
        A power that is out, or is not the learner's, has no advantage.

        Raises InputError if a game does not state its gamma and none is given, or if it would have
        to bootstrap from a number of another gamma.
        """
        return find_vtrace_targets(self.as_dict(), values, log_ratios, settings)


def _stacked(name: str, arrays: list[NDArray[Any]]) -> NDArray[Any]:
    if len({array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    widths = np.max([array.shape[1:] for array in arrays], axis=0)
    padding = -1 if name in _PADDED_WITH_MINUS_ONE else 0
    joined, start = np.full((sum(map(len, arrays)), *widths), padding, arrays[0].dtype), 0
    for array in arrays:
        joined[(slice(start, start + len(array)), *map(slice, array.shape[1:]))] = array
        start += len(array)
    return joined
