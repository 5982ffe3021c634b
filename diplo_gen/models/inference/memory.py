"""The input `memory` and the output `next_memory`, which either of our signatures may have.

Both are float32 [B, 7, H], and the model declares H. A model has one [7, H] in a game, for all the
seats that it plays there, and shares it with no other model. It starts as zeros, also in a game
that starts from a recorded position. The model is asked once in every phase, even if its powers
have no orders or are out, and all seven rows of `next_memory` are its next phase's `memory`.

A new version goes on from the state that the last one left, and so does the one that takes a bad
version's place. It starts from zeros if it has another H, or if it too fails on that state.

A search asks about each position with the `next_memory` of the one before it, and the game keeps
only that of the root. So `next_memory` should follow from the position and `memory` alone: the
orders that the model draws need not be those that are played.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from diplo_gen.base.errors import InputError
from diplo_gen.base.numbers import as_whole
from diplo_gen.config.hparams import POWERS
from diplo_gen.engine.maps import FIRST_YEAR
from diplo_gen.models.inference.answer_checks import AnswerError
from diplo_gen.models.inference.interfaces import UNNAMED, Signature, TensorSpec
from diplo_gen.protos.memory_spans import LARGEST_MEMORY_SIZE, Memory
from diplo_gen.protos.serving_pb2 import SignatureDef

MEMORY, NEXT_MEMORY = "memory", "next_memory"

# A year stores at most 5 phases of 13 rows, so this is 39 MB of the 64 MiB that a game may have.
_MOST_SIZE_TIMES_YEARS = 150_000


def add_memory(signature: Signature, size: int) -> Signature:
    """With a memory of that H, or as it is for 0. Raises InputError for any other number."""
    size = as_whole("memory_size", size, most=LARGEST_MEMORY_SIZE)
    if not size:
        return signature
    spec = TensorSpec("float32", (None, len(POWERS), size))
    inputs = {**signature.inputs, MEMORY: spec}
    return Signature(signature.name, inputs, {**signature.outputs, NEXT_MEMORY: spec})


@contextlib.contextmanager
def explaining_missing_memory() -> Iterator[None]:
    """Around the tracing of a user's network, which may look for an input that it was not given."""
    try:
        yield
    except KeyError as error:
        if error.args != (MEMORY,):
            raise
        hint = "give export_program its H as memory_size"
        raise InputError(f"the network reads the input {MEMORY!r}: {hint}") from error


def declared_size(
    served: Mapping[str, SignatureDef], signature_name: str, max_nb_years: int
) -> int:
    """A version's H, or 0 if it takes no memory.

    Raises AnswerError if its metadata does not say, or if its games could not be stored.
    """
    signature = served.get(UNNAMED, served.get(signature_name))
    if signature is None or MEMORY not in signature.inputs:
        return 0
    tensors = filter(None, (signature.inputs[MEMORY], signature.outputs.get(NEXT_MEMORY)))
    last_axes = [axis.size for tensor in tensors for axis in tensor.tensor_shape.dim[-1:]]
    size = next((length for length in last_axes if length > 0), None)
    if size is None:
        raise AnswerError(f"its input {MEMORY!r} should be declared as [B, 7, H] with a fixed H")
    largest = min(LARGEST_MEMORY_SIZE, _MOST_SIZE_TIMES_YEARS // max_nb_years)
    if size > largest:
        raise AnswerError(
            f"its input {MEMORY!r} has an H of {size}, and a game of {max_nb_years} years "
            f"(max_nb_years) has room for {largest}"
        )
    return size


def stack_memories(memories: Sequence[Memory | None], size: int) -> Memory:
    """A request's input. A board has zeros if it has no state yet, or one of another H."""
    stacked = np.zeros((len(memories), len(POWERS), size), np.float32)
    for row, memory in enumerate(memories):
        if memory is not None and memory.shape[1] == size:
            stacked[row] = memory
    return stacked


def check_next_memory(next_memory: Memory, memory: Memory) -> None:
    """Raises AnswerError unless it can be given back. Both are of a whole request."""
    if next_memory.shape != memory.shape:
        shapes = f"{list(next_memory.shape)}, not {list(memory.shape)}"
        raise AnswerError(f"its output {NEXT_MEMORY!r} has the shape {shapes}")
    if not np.isfinite(next_memory).all():
        raise AnswerError(f"its output {NEXT_MEMORY!r} is not finite")


def given_memory(given: ArrayLike | None) -> Memory | None:
    """A user's state of one game. Raises InputError unless it is [7, H] and finite."""
    if given is None:
        return None
    wanted = "a memory should be finite numbers of the shape [7, H], as next_memory is"
    try:
        memory = np.array(given, np.float32)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(wanted) from None
    if memory.ndim != 2 or len(memory) != len(POWERS) or not np.isfinite(memory).all():
        raise InputError(f"{wanted}; this one has the shape {list(memory.shape)}")
    return memory


def require_fitting_memory(given: Memory | None, size: int, phase_name: str) -> None:
    """For a position that is asked about outside its game, of a player whose H is `size`.

    Raises InputError if the answer would rest on another state than the caller means.
    """
    if given is None and size and phase_name != f"S{FIRST_YEAR}M":
        raise InputError(
            f"the model has a memory, and a position in {phase_name} does not say what is in it: "
            f"give the next_memory of the phase before, or numpy.zeros((7, {size})) to start there"
        )
    if given is not None and given.shape[1] != size:
        has = f"a memory of the shape [7, {size}]" if size else "no memory"
        raise InputError(f"the player has {has}, and is given one of {list(given.shape)}")
