"""What passes between games, adapters and models, and the check that a model fits an adapter."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.hparams import HParams
from diplo_gen.engine.game import Game
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import data_type, numpy_dtype

UNNAMED = ""  # in place of a signature's name, in a protocol that has none


class TensorSpec(NamedTuple):
    """One input or output of a `Signature`.

    Attributes:
        dtype: NumPy's name for it, or "string".
        shape: With None where the size varies.
    """

    dtype: str
    shape: tuple[int | None, ...]


@dataclass(frozen=True)
class Signature:
    """What an adapter needs of a model. Each version is checked against it.

    Attributes:
        name: The signature's, in the SavedModel.
        inputs: By name.
        outputs: By name. The model may have more.
    """

    name: str
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]


def declare_signature(
    inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]
) -> pb.SignatureDef:
    """As a server describes a model that has these tensors."""
    signature = pb.SignatureDef()
    for infos, specs in ((signature.inputs, inputs), (signature.outputs, outputs)):
        for name, spec in specs.items():
            infos[name].dtype = data_type(numpy_dtype(spec.dtype))
            for size in spec.shape:
                infos[name].tensor_shape.dim.add(size=-1 if size is None else size)
    return signature


def find_misfit(wanted: Signature, served: Mapping[str, pb.SignatureDef]) -> str | None:
    """The first difference, if there is one."""
    is_unnamed = UNNAMED in served
    if wanted.name not in served and not is_unnamed:
        offered = ", ".join(sorted(name for name in served if not name.startswith("__"))) or "none"
        return f"it has no signature {wanted.name!r}; it has {offered}"
    found = served[UNNAMED if is_unnamed else wanted.name]
    problem = _find_difference("input", wanted.inputs, found.inputs, is_unnamed)
    if not problem and (extra := sorted(set(found.inputs) - {*wanted.inputs, *found.defaults})):
        problem = f"it wants the input {extra[0]!r}, which the adapter does not send"
    return problem or _find_difference("output", wanted.outputs, found.outputs, is_unnamed)


def _find_difference(
    kind: str,
    wanted: Mapping[str, TensorSpec],
    found: Mapping[str, pb.TensorInfo],
    is_unnamed: bool,
) -> str | None:
    if wanted and not found:
        return f"its metadata lists no {kind}s; it should list {', '.join(wanted)}"
    for name, spec in wanted.items():
        if name not in found:
            return f"it has no {kind} {name!r}, only {', '.join(sorted(found))}"
        info = found[name]
        if info.dtype not in pb.DataType.values() or numpy_dtype(info.dtype) != numpy_dtype(
            spec.dtype
        ):
            return f"its {kind} {name!r} is not of type {spec.dtype}"
        shape = [dim.size if dim.size >= 0 else None for dim in info.tensor_shape.dim]
        spellings = [spec.shape]
        if is_unnamed:
            # Such a server may want a column for a number a board, and may not report the batch.
            if kind == "input" and len(spec.shape) == 1:
                spellings.append((*spec.shape, 1))
            spellings += [spelling[1:] for spelling in spellings]
        fits = any(_shape_fits(shape, spelling) for spelling in spellings)
        if not fits and not info.tensor_shape.unknown_rank:
            return f"its {kind} {name!r} has the shape {shape}, not {list(spec.shape)}"
    return None


def _shape_fits(declared: Sequence[int | None], wanted: Sequence[int | None]) -> bool:
    return len(declared) == len(wanted) and all(
        size in (None, needed) for size, needed in zip(declared, wanted, strict=True)
    )


Tensors = Mapping[str, NDArray[Any]]


class _QueryFields(NamedTuple):
    game: Game
    powers: tuple[str, ...]
    temperature: float
    player_seeds: Mapping[str, int]
    key: str = ""


class Query(_QueryFields):
    """One board, and the powers on it that this model plays.

    Attributes:
        game: The game in play itself: read it, and do not keep or change it.
        powers: Their names.
        temperature: The hparam.
        player_seeds: By power. They are 0 without `set_player_seed` or `dropout_rate`.
        key: Names the run's seed and the game, and so is the same in all its phases.
    """

    @functools.cached_property
    def random(self) -> Random:
        """For an adapter's own draws. It is new in each phase, and a seed repeats it."""
        state = self.game.get_state()
        return Random(f"{self.key}/{state['name']}/{state['zobrist_hash']}/{self.powers}")


class Evaluation(NamedTuple):
    """A model's view of a board, from which the worker draws the orders.

    Attributes:
        logits: float32 [N], one for each candidate of `model_inputs`. More are ignored.
        values: float32 [7], from Austria to Turkey.
    """

    logits: NDArray[np.float32]
    values: NDArray[np.float32]


@dataclass(frozen=True)
class Decision:
    """One power's orders, and what else its player has to record.

    Attributes:
        orders: Texts. One that is not legal is dropped.
        log_probs: One for each order, or none.
        value: What it expects to earn from here on, by the run's reward and gamma. Without one, the
            rewards take its place in the returns.
        draw_prob: From 0 to 1. With `auto_draw`, it is averaged into its chance of voting for a
            draw.
        next_memory: float32 [7, H], which `choose_orders` gives of a recurrent model. That of your
            own player or adapter is not read.
    """

    orders: Sequence[str]
    log_probs: Sequence[float] = ()
    value: float | None = None
    draw_prob: float = 0.0
    next_memory: NDArray[np.float32] | None = field(default=None, compare=False, repr=False)


class RequestBuilder(Protocol):
    """The half of an `Adapter` that makes requests."""

    @property
    def signature(self) -> Signature:
        """What it sends, and what its decoder reads."""

    def build(self, queries: Sequence[Query]) -> Tensors:
        """Makes one request.

        Args:
            queries: Up to `batch_size` boards.

        Returns:
            An array for each input of the signature, by name.
        """


class ReplyDecoder(Protocol):
    """The half of an `Adapter` that reads replies."""

    def decode(
        self, queries: Sequence[Query], outputs: Tensors
    ) -> Sequence[Evaluation | Mapping[str, Decision]]:
        """Reads one reply. If it has a parameter `inputs`, it is given the request's arrays too.

        Args:
            queries: Those of the request.
            outputs: The model's arrays, by name.

        Returns:
            For each query an `Evaluation` or, if the model draws its own orders, a dict with a
            `Decision` for each of the query's powers.
        """


class Adapter(NamedTuple):
    """Speaks a signature of your own.

    Each half is made from the hparams, and should raise InputError for one that it cannot honour.

    Attributes:
        builder: The class that makes requests.
        decoder: The class that reads replies.
    """

    builder: Callable[[HParams], RequestBuilder]
    decoder: Callable[[HParams], ReplyDecoder]
