"""What passes between games, adapters and models, and the check that a model fits an adapter."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
    dtype: str
    shape: tuple[int | None, ...]  # None where the size varies


@dataclass(frozen=True)
class Signature:
    name: str
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]  # the model may have more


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
    game: Game  # the game in play itself: read it, and do not keep or change it
    powers: tuple[str, ...]
    temperature: float
    player_seeds: Mapping[str, int]
    key: str = ""  # names the run's seed and the game, and so is the same in all its phases


class Query(_QueryFields):
    """One board, and the powers on it that this model plays."""

    @functools.cached_property
    def random(self) -> Random:
        """For an adapter's own draws. It is new in each phase, and a seed repeats it."""
        state = self.game.get_state()
        return Random(f"{self.key}/{state['name']}/{state['zobrist_hash']}/{self.powers}")


class Evaluation(NamedTuple):
    """A model's view of a board, from which the worker draws the orders."""

    logits: NDArray[np.float32]  # one for each candidate of `model_inputs`; more are ignored
    values: NDArray[np.float32]  # one for each of the seven powers


@dataclass(frozen=True)
class Decision:
    """One power's orders, and what else its player has to record."""

    orders: Sequence[str]
    log_probs: Sequence[float] = ()  # one for each order, or none
    value: float | None = None  # what it expects to earn from here, by the run's reward and gamma
    draw_prob: float = 0.0


class RequestBuilder(Protocol):
    @property
    def signature(self) -> Signature: ...

    def build(self, queries: Sequence[Query]) -> Tensors:
        """The inputs of one request."""


class ReplyDecoder(Protocol):
    def decode(
        self, queries: Sequence[Query], outputs: Tensors
    ) -> Sequence[Evaluation | Mapping[str, Decision]]:
        """One answer for each query. With a parameter `inputs`, it is given the request's too."""


class Adapter(NamedTuple):
    """The two constructors. Either should refuse hparams that it cannot honour."""

    builder: Callable[[HParams], RequestBuilder]
    decoder: Callable[[HParams], ReplyDecoder]
