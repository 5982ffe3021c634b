"""How boards become a request, and its reply their answers: in the core, or by an adapter."""

import inspect
import time
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.config.hparams import HParams
from diplo_gen.engine import _core
from diplo_gen.models.inference.answer_checks import check_answers
from diplo_gen.models.inference.asks import Ask, Drawn
from diplo_gen.models.inference.interfaces import (
    Adapter,
    Answer,
    Evaluation,
    Query,
    Signature,
    Tensors,
)
from diplo_gen.models.inference.native_adapter import (
    NATIVE_ADAPTER,
    NATIVE_SIGNATURE,
    SAMPLE_ORDERS,
)

Taken = Sequence[Answer | Drawn | int]


class Exchange(Protocol):
    """One request."""

    inputs: Tensors

    def take(self, outputs: Tensors, version: int) -> Taken:
        """One for each ask. It raises RunError for a bad answer, and then no game has changed."""


class Codec(Protocol):
    @property
    def signature(self) -> Signature: ...

    def __call__(self, asks: Sequence[Ask]) -> Exchange: ...


class Logits:
    """The core draws from the logits, and plays on each game that waits for nothing else."""

    signature = NATIVE_SIGNATURE

    def __init__(self, asks: Sequence[Ask]) -> None:
        self._questions = [ask.question for ask in asks]
        self.inputs: Tensors = _core.logit_inputs(self._questions)

    def take(self, outputs: Tensors, version: int) -> Taken:
        logits, values = outputs["logits"], outputs["values"]
        try:
            progress = _core.take_logits(self._questions, logits, values, version, time.monotonic())
        except InputError as error:
            raise RunError(str(error)) from None
        return [
            Evaluation(logits[row], values[row]) if own < 0 else own
            for row, own in enumerate(progress)
        ]


class DrawnOrders:
    """As `Logits`, but the core only checks what the model has drawn."""

    signature = SAMPLE_ORDERS

    def __init__(self, asks: Sequence[Ask]) -> None:
        self._questions = [ask.question for ask in asks]
        self.inputs: Tensors = _core.sampling_inputs(self._questions)

    def take(self, outputs: Tensors, version: int) -> Taken:
        drawn, values = (outputs["choices"], outputs["log_probs"]), outputs["values"]
        try:
            taken = _core.take_orders(self._questions, *drawn, values, version, time.monotonic())
        except InputError as error:
            raise RunError(str(error)) from None
        return [
            own if isinstance(own, int) else Drawn(own, values[row])
            for row, own in enumerate(taken)
        ]


class AdapterCodec:
    def __init__(self, adapter: Adapter, hparams: HParams) -> None:
        self.builder, self.decoder = adapter.builder(hparams), adapter.decoder(hparams)
        self.signature = self.builder.signature
        self.shows_inputs = "inputs" in inspect.signature(self.decoder.decode).parameters

    def __call__(self, asks: Sequence[Ask]) -> Exchange:
        # A copy has a generator of its own.
        return _AdapterExchange(self, [Query(*ask.query) for ask in asks])


class _AdapterExchange:
    def __init__(self, codec: AdapterCodec, queries: Sequence[Query]) -> None:
        self._codec, self._queries = codec, queries
        self.inputs = codec.builder.build(queries)

    def take(self, outputs: Tensors, version: int) -> Taken:
        # A reply's arrays are read-only, and a decoder may work in place.
        outputs = {name: array.copy() for name, array in outputs.items()}
        more = {"inputs": self.inputs} if self._codec.shows_inputs else {}
        answers = self._codec.decoder.decode(self._queries, outputs, **more)
        check_answers(self._queries, outputs, answers)
        return answers


def make_codecs(adapter: Adapter | None, hparams: HParams) -> Sequence[Codec]:
    """Those that a model may be asked through, the best first. Without an adapter, our two.

    Raises InputError for hparams that they cannot honour.
    """
    if adapter not in (None, NATIVE_ADAPTER):
        assert adapter is not None
        return [AdapterCodec(adapter, hparams)]
    NATIVE_ADAPTER.builder(hparams)
    return [Logits] if adapter else [DrawnOrders, Logits]


def pick_codec(codecs: Sequence[Codec], served: Mapping[str, Any]) -> Codec:
    """The first whose signature the model has, whether or not that fits."""
    return next((codec for codec in codecs if codec.signature.name in served), codecs[-1])
