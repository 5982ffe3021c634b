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
from diplo_gen.models.inference.native_adapter import (
    NATIVE_SIGNATURE,
    SAMPLE_ORDERS,
    refuse_dipnet_settings,
)
from diplo_gen.models.inference.returned import checked_answer, checked_inputs


class Exchange(NamedTuple):
    """One request, and the way to read its reply."""

    signature: Signature
    inputs: Tensors
    read: Callable[[Tensors, Origin], Mapping[int, Policy]]

    def take(self, prediction: Prediction, line: int = 0) -> dict[int, Answer]:
        """The answers, by row. A row has none if the core has played its game on instead.

        Raises AnswerError for a bad reply, and then no game has changed.
        """
        check_outputs(self.signature, prediction.outputs)
        origin = read_origin(prediction, line)
        policies = self.read(prediction.outputs, origin)
        return {row: Answer(policy, origin) for row, policy in policies.items()}


class Codec(Protocol):
    @property
    def signature(self) -> Signature: ...

    def begin(self, asks: Sequence[Ask]) -> Exchange: ...


class CoreCodec(NamedTuple):
    """One of our signatures. It takes one call into the core to build, and one to read."""

    signature: Signature
    build: Callable[[Sequence[_core.Question]], Tensors]
    take: Callable[..., Mapping[int, Policy]]  # It has the outputs in the signature's order.

    def begin(self, asks: Sequence[Ask]) -> Exchange:
        questions = [ask.question for ask in asks]

        def read(outputs: Tensors, origin: Origin) -> Mapping[int, Policy]:
            arrays = [outputs[name] for name in self.signature.outputs]
            try:
                return self.take(questions, *arrays, origin.version, hash(origin), time.monotonic())
            except InputError as error:
                raise AnswerError(str(error)) from None

        return Exchange(self.signature, self.build(questions), read)


LOGITS = CoreCodec(NATIVE_SIGNATURE, _core.logit_inputs, _core.take_logits)
DRAWN_ORDERS = CoreCodec(SAMPLE_ORDERS, _core.sampling_inputs, _core.take_orders)


class AdapterCodec:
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


def pick_codec(codecs: Sequence[Codec], signature_names: Collection[str]) -> Codec:
    """The first whose signature the model has, whether or not that fits."""
    return next((codec for codec in codecs if codec.signature.name in signature_names), codecs[-1])
