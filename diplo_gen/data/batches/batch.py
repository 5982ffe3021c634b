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
    """Q stretches of L phases, each of one game and in the order played.

    Attributes:
        arrays: Those of a `Batch` by name, with [Q, L] in the place of [T].
        mask: bool [Q, L]. It is False where a stretch is over, and repeats its last row.
    """

    arrays: dict[str, NDArray[Any]]
    mask: NDArray[np.bool_]

    def at(self, step: int) -> "Batch":
        """Takes one phase of each stretch, for its `inputs` or `steps()`.

        To replay a recurrent model, give it the `memory` of step 0, and then its own `next_memory`.

        Args:
            step: From 0 to L - 1.

        Returns:
            Q rows, of which `mask[:, step]` says which are real.
        """
        return Batch(**{name: array[:, step] for name, array in self.arrays.items()})


@dataclass(frozen=True)
class Batch:
    """NumPy arrays with one row for each phase, in the order played. `make_batch` makes it.

    T is the number of rows, N the most candidates in a row, K the most choices in a row, and M the
    most sets of orders that a search weighed. A candidate is a legal order, and a choice is one
    order that was drawn. An axis of 7 is the powers, from Austria to Turkey. A power that is not
    the learner's has no choices, and zeros from `mask` to `is_cut_short`. The arrays from `gamma`
    to `reward_id` say what a row's returns mean, and are -1 if its game does not say.

    A number, a slice, a mask or an array of rows indexes it, and gives a `Batch`.

    Attributes:
        board_state: uint8 [T, 81, 35]. The position.
        prev_orders_state: uint8 [T, 81, 40]. The latest movement phase.
        phase: int32 [T, 3]. Season, type, and years since 1901.
        builds_due: int32 [T, 7]. Negative for removals.
        candidates: int32 [T, N]. Ids in `order_vocabulary()`.
        candidate_counts: int32 [T]. How many of them are real.
        memory: float32 [T, 7, H]. What the learner's model was given, if it is recurrent, and else
            H is 0. The first seat's model has all seven rows, and any other only its own powers'.
            A narrower memory than the batch's widest is padded with zeros.
        choices: int32 [T, K]. The order's index among the candidates.
        orders: int32 [T, K]. Its id.
        choice_powers: int8 [T, K]. Whose order it is. -1 is padding.
        log_probs: float32 [T, K]. Under the policy that played. 0 without `has_policy`.
        may_waive: bool [T, K]. Whether WAIVE could have been drawn.
        candidate_powers: int8 [T, N]. Who may give this candidate. -1 for WAIVE and padding.
        first_choice: int8 [T, N]. The first choice that could have drawn this candidate.
        last_choice: int8 [T, N]. The last one. `options()` expands these three.
        search_policy: float32 [T, N]. The chance that a search plays it. 0 without a search.
        search_choices: int32 [T, M, K]. `choices` for each of the M sets that a search weighed.
        search_probs: float32 [T, M, 7]. The chance that a power's search plays that set. It is 0
            in a reanalysed phase in which the power left out some of its orders.
        is_on_map: bool [T, 7]. The map has it.
        is_learner: bool [T, 7]. The learner plays it.
        is_alive: bool [T, 7]. It has a unit or a centre. Train values where it does.
        mask: bool [T, 7]. It is the learner's and gave orders: a transition.
        has_policy: bool [T, 7]. Its `log_probs` were recorded.
        has_search: bool [T, 7]. It has a search's targets.
        search_values: float32 [T, 7]. Its value of the position, of the same kind as `values`.
        temperatures: float32 [T, 7]. At which its orders were drawn. 1 if no policy drew them.
        values: float32 [T, 7]. The position's value, as its player gave it, or else 0.
        has_value: bool [T, 7]. That is a value of this row's reward and gamma.
        next_values: float32 [T, 7]. That of the position reached. 0 after the game's end.
        has_next_value: bool [T, 7]. As `has_value`. Bootstrap only where it holds.
        rewards: float32 [T, 7]. For this phase, without `penalty_per_phase`.
        returns: float32 [T, 7]. By the run's `advantage_fn`.
        is_cut_short: bool [T, 7]. They lack what comes after the partial game.
        versions: int64 [T, 7]. Of the model that was asked. -1 if none was.
        game_ix: int32 [T]. Which of the items given to `make_batch` it is from.
        game_ids: str [T]. Its game's id.
        game_keys: int64 [T]. Tells games apart, even those that share an id.
        phase_ix: int32 [T]. Its place in the whole game, from 0.
        done: bool [T]. The game ended with this phase.
        gamma: float32 [T]. The discount.
        lambda_: float32 [T]. The run's hparam.
        c_bar: float32 [T]. The run's hparam.
        p_bar: float32 [T]. The run's hparam.
        penalty_per_phase: float32 [T]. The run's hparam.
        reward_id: int32 [T]. For a model to declare. Below -1 for a user's own reward.
        is_searched: bool [T, 7]. A search chose its orders. It is `has_search`, unless reanalysed.
    """

    board_state: NDArray[np.uint8]
    prev_orders_state: NDArray[np.uint8]
    phase: NDArray[np.int32]
    builds_due: NDArray[np.int32]
    candidates: NDArray[np.int32]
    candidate_counts: NDArray[np.int32]
    memory: NDArray[np.float32]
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
    is_searched: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.done)

    def __getitem__(self, rows: int | slice | ArrayLike) -> "Batch":
        if not isinstance(rows, slice):
            rows = np.arange(len(self))[np.atleast_1d(rows) if np.size(rows) else []]
        return Batch(**{name: array[rows] for name, array in self.as_dict().items()})

    def as_dict(self) -> dict[str, NDArray[Any]]:
        """Returns the arrays by name, without copying them."""
        return {it.name: getattr(self, it.name) for it in fields(self)}

    @staticmethod
    def join(batches: Iterable["Batch"]) -> "Batch":
        """Puts batches one after another, padded to the widest.

        Args:
            batches: At least one, all of one map.

        Returns:
            A batch of all their rows. Its `game_ix` counts on through them.

        Raises:
            InputError: There are none, or they are of different maps.
        """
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
        """Cuts it into smaller batches.

        Args:
            size: The rows of each. The last may be short.
            shuffle: Whether the rows come in random order.
            seed: Decides that order.

        Returns:
            An iterator that gives every row once.

        Raises:
            InputError: The size is no whole number from 1 up.
        """
        size = as_whole("size", size, least=1)
        starts = range(0, len(self), size)
        if not shuffle:
            return (self[start : start + size] for start in starts)
        order = np.random.default_rng(as_plain(seed)).permutation(len(self))
        return (self[order[start : start + size]] for start in starts)

    def sequences(self, length: int, stride: int | None = None) -> Sequences:
        """Arranges the rows as stretches, for recurrent and n-step learners.

        The rows of a game are put in order, whichever partial games they came in. A stretch ends
        where the game does, or where the batch lacks its next phase. Rows that were drawn twice are
        in two stretches.

        Args:
            length: L, the phases of a stretch.
            stride: A stretch starts every so many phases. It is `length` unless given.

        Returns:
            The arrays as [Q, L, ...], and a mask of the real rows.

        Raises:
            InputError: Either is no whole number from 1 up.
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
        """The inputs of the native signature by name, exactly as the model saw them.

        As in `steps()`, `memory` is among them unless H is 0.
        """
        return self._inputs_with_memory(NATIVE_SIGNATURE.inputs)

    def _inputs_with_memory(self, names: Iterable[str]) -> dict[str, NDArray[Any]]:
        inputs = {name: getattr(self, name) for name in names}
        return inputs | {"memory": self.memory} if self.memory.shape[2] else inputs

    def options(self) -> NDArray[np.bool_]:
        """Says which candidates each choice was drawn from, for a masked softmax.

        Returns:
            A mask, bool [T, K, N].
        """
        choice = np.arange(self.choices.shape[1], dtype=np.int8)[:, None]
        is_open = (self.first_choice[:, None] <= choice) & (choice <= self.last_choice[:, None])
        is_open |= self.may_waive[:, :, None] & (self.candidates == WAIVE_ID)[:, None]
        return is_open

    def flat(self) -> dict[str, NDArray[Any]]:
        """Lists the choices and their options without padding, for a softmax by segments.

        Logits are numbered row after row, the real candidates only.

        Returns:
            Arrays by name, over the C choices or over the O pairs of a choice and one of its
            options.

            - `chosen`, int32 [C]: The logit of the order that was drawn.
            - `seats`, int32 [C]: 7 * row + power.
            - `log_probs`, float32 [C]: As recorded.
            - `temperatures`, float32 [C]: 1 unless `is_sampled`.
            - `is_sampled`, float32 [C]: 1 if it was drawn from the recorded policy, without a
              search.
            - `has_search`, float32 [C]: 1 if it has a search's targets.
            - `option_choices`, int32 [O]: The choice.
            - `option_candidates`, int32 [O]: The option's logit.
            - `option_search_policy`, float32 [O]: Its `search_policy`.
        """
        return forms.flatten(self.as_dict())

    def steps(self, of_search: bool = False) -> dict[str, NDArray[Any]]:
        """Arranges the choices as the steps of `sample_orders`, for teacher forcing.

        Args:
            of_search: Gives the R = M sets that searches weighed, with their probabilities as
                weights, in the place of the R = 1 that was played.

        Returns:
            The inputs of `sample_orders` but `uniforms`, and what was drawn. `temperature` is that
            of the recorded draws, and 1 in a row without any, as in imported, searched or greedy
            games. Seats of a row that drew at different temperatures are in different sets.

            - `choices`, int32 [T, R, 7, S]: As a model gives them. A step that the learner did not
              decide has what happens without an order.
            - `log_probs`, float32 [T, R, 7, S]: As recorded.
            - `weights`, float32 [T, R, 7, S]: 1 for each step that the learner decided, and else 0.
            - `is_sampled`, float32 [T, R, 7]: 1 where the recorded policy drew the orders. Only
              there do `log_probs` give a ratio.
        """
        return self._inputs_with_memory(BOARD_INPUTS) | forms.as_steps(self.as_dict(), of_search)

    def vtrace(
        self, values: ArrayLike, log_ratios: ArrayLike | None = None, **settings: float
    ) -> VTraceTargets:
        """Computes V-trace's targets (Espeholt et al., 2018) for the learner's present network.

        The rows may be in any order. Each bootstraps from the first of these that exists: the
        present value of its next phase, if that is in the batch; its `next_values`, if
        `has_next_value`; its recorded `returns`.

        Args:
            values: The present values, [T, 7].
            log_ratios: Of the present policy over the recorded one, summed over a power's orders,
                [T, 7]. They are 0 unless given.
            **settings: The hparams `gamma`, `lambda_`, `c_bar`, `p_bar` and `penalty_per_phase`. By
                default they are those of each row's game.

        Returns:
            The advantages, and the values to learn.

        Raises:
            InputError: A shape or a setting is wrong; a game states no gamma and none is given; or
                a row would have to bootstrap from a recorded number of another gamma or penalty.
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
