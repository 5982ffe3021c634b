"""How boards become a request, and its reply their answers: in the core, or by an adapter."""

import inspect
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from diplo_gen.base.errors import InputError
from diplo_gen.base.plugins import require_method
from diplo_gen.base.returned import Method
from diplo_gen.config.hparams import HParams
from diplo_gen.engine import _core
from diplo_gen.models.inference.answer_checks import (
    AnswerError,
    check_decision,
    check_outputs,
    read_origin,
)
from diplo_gen.models.inference.asks import Answer, Ask, Decisions, Origin, Policy
from diplo_gen.models.inference.backend import Prediction
from diplo_gen.models.inference.interfaces import (
    Adapter,
    Evaluation,
    Query,
    Signature,
    Tensors,
)
from diplo_gen.models.inference.memory import (
    MEMORY,
    NEXT_MEMORY,
    add_memory,
    check_next_memory,
    declared_size,
    stack_memories,
)
from diplo_gen.models.inference.native_adapter import (
    NATIVE_SIGNATURE,
    SAMPLE_ORDERS,
    refuse_dipnet_settings,
)
from diplo_gen.models.inference.returned import checked_answer, checked_inputs
from diplo_gen.protos.memory_spans import Memory
from diplo_gen.protos.serving_pb2 import SignatureDef


class Exchange(NamedTuple):
    """One request, and the way to read its reply."""

    signature: Signature
    inputs: Tensors
    read: Callable[[Tensors, Origin], Mapping[int, Policy]]
    memory: Memory | None = None  # among the inputs, if the model is recurrent

    def take(self, prediction: Prediction, line: int = 0) -> dict[int, Answer]:
        """The answers, by row. A row has none if the core has played its game on instead.

        Raises AnswerError for a bad reply, and then no game has changed.
        """
        check_outputs(self.signature, prediction.outputs)
        origin = read_origin(prediction, line)
        if self.memory is None:
            policies = self.read(prediction.outputs, origin)
            return {row: Answer(policy, origin) for row, policy in policies.items()}
        next_memory = prediction.outputs[NEXT_MEMORY]
        check_next_memory(next_memory, self.memory)
        # A view would keep the whole request or reply for as long as one game needs its row.
        return {
            row: Answer(policy, origin, self.memory[row].copy(), next_memory[row].copy())
            for row, policy in self.read(prediction.outputs, origin).items()
        }


class Codec(Protocol):
    @property
    def signature(self) -> Signature: ...

    @property
    def draws_sets(self) -> bool:
        """It is `sample_orders`."""

    @property
    def memory_size(self) -> int: ...

    def begin(self, asks: Sequence[Ask]) -> Exchange: ...


class CoreCodec(NamedTuple):
    """One of our signatures. It takes one call into the core to build, and one to read."""

    signature: Signature
    build: Callable[[Sequence[_core.Question]], Tensors]
    take: Callable[..., Mapping[int, Policy]]  # It has the outputs in the signature's order.
    draws_sets: bool = False
    memory_size: int = 0

    def begin(self, asks: Sequence[Ask]) -> Exchange:
        questions = [ask.question for ask in asks]

        def read(outputs: Tensors, origin: Origin) -> Mapping[int, Policy]:
            arrays = [outputs[name] for name in self.signature.outputs if name != NEXT_MEMORY]
            # A game's coroutine keeps its memory, so the core must not play such a game on.
            origin_key = None if self.memory_size else hash(origin)
            try:
                return self.take(questions, *arrays, origin.version, origin_key, time.monotonic())
            except InputError as error:
                raise AnswerError(str(error)) from None

        inputs = self.build(questions)
        if not self.memory_size:
            return Exchange(self.signature, inputs, read)
        memory = stack_memories([ask.memory for ask in asks], self.memory_size)
        return Exchange(self.signature, {**inputs, MEMORY: memory}, read, memory)


LOGITS = CoreCodec(NATIVE_SIGNATURE, _core.logit_inputs, _core.take_logits)
DRAWN_ORDERS = CoreCodec(SAMPLE_ORDERS, _core.sampling_inputs, _core.take_orders, draws_sets=True)


class AdapterCodec:
    draws_sets = False
    memory_size = 0

    def __init__(self, adapter: Adapter, hparams: HParams) -> None:
        self._builder = require_method(adapter.builder(hparams), "request builder", "build")
        self._decoder = require_method(adapter.decoder(hparams), "reply decoder", "decode")
        if not isinstance(signature := getattr(self._builder, "signature", None), Signature):
            raise Method(self._builder, "signature").mistake(signature, "a Signature")
        self.signature = signature
        self._shows_inputs = "inputs" in inspect.signature(self._decoder.decode).parameters

    def begin(self, asks: Sequence[Ask]) -> Exchange:
        queries = [Query(*ask.query) for ask in asks]  # A copy has a generator of its own.
        built = self._builder.build(queries)
        inputs = checked_inputs(Method(self._builder, "build"), built, self.signature)

        def read(outputs: Tensors, origin: Origin) -> dict[int, Policy]:
            # A reply's arrays are read-only, and a decoder may work in place.
            outputs = {name: array.copy() for name, array in outputs.items()}
            more = {"inputs": inputs} if self._shows_inputs else {}
            decoded = self._decoder.decode(queries, outputs, **more)
            method = Method(self._decoder, "decode")
            try:
                answers = method.items(decoded, "a list with an answer for each query", len(asks))
                return {
                    row: _as_policy(method, asks[row], answers[row]) for row in range(len(asks))
                }
            except InputError as error:  # The model's reply may be the cause.
                raise AnswerError(str(error)) from None

        return Exchange(self.signature, inputs, read)


def _as_policy(method: Method, ask: Ask, answer: object) -> Policy:
    decoded = checked_answer(method, answer, ask.query.game)
    if isinstance(decoded, Evaluation):
        try:
            return ask.question.read_logits(*decoded)
        except InputError as error:
            raise InputError(f"{error}, by way of {method}") from None
    for decision in decoded.values():
        check_decision(decision)
    return Decisions(decoded, ask.query.powers)


def make_codecs(adapter: Adapter | None, hparams: HParams) -> Sequence[Codec]:
    """Those that a model may be asked through, the best first.

    Raises InputError for hparams that they cannot honour.
    """
    if adapter and hparams.fixed_shapes:
        raise InputError(
            "hparam fixed_shapes pads the requests of our own two signatures, and an adapter's "
            "may have any tensors: leave it out, and pad in the request builder"
        )
    if adapter:
        return [AdapterCodec(adapter, hparams)]
    refuse_dipnet_settings(hparams)
    return [LOGITS] if hparams.adapter == "native" else [DRAWN_ORDERS, LOGITS]


def pick_codec(
    codecs: Sequence[Codec], signature_names: Collection[str], memory_size: int = 0
) -> Codec:
    """The first whose signature the model has, whether or not that fits.

    An adapter's request has what its builder builds, and so no memory.
    """
    codec = next((codec for codec in codecs if codec.signature.name in signature_names), codecs[-1])
    if not isinstance(codec, CoreCodec):
        return codec
    signature = add_memory(codec.signature, memory_size)
    return codec._replace(signature=signature, memory_size=memory_size)


def fit_codec(
    codecs: Sequence[Codec], served: Mapping[str, SignatureDef], hparams: HParams
) -> Codec:
    """With the memory that the version declares. Raises AnswerError if that cannot be kept."""
    codec = pick_codec(codecs, served)
    if not isinstance(codec, CoreCodec):
        return codec
    memory_size = declared_size(served, codec.signature.name, hparams.max_nb_years)
    return pick_codec(codecs, served, memory_size)
