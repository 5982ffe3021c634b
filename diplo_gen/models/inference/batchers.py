"""Takes each board of an event loop's games to the version that is pinned for its model."""

import asyncio
from collections.abc import Callable, Sequence

from diplo_gen.engine import _core
from diplo_gen.models.inference.asks import Answer
from diplo_gen.models.inference.batcher import BatchCounts, Batcher, WaitingAsk
from diplo_gen.models.inference.codecs import Codec, pick_codec
from diplo_gen.models.inference.fixed_shapes import Shape
from diplo_gen.models.inference.interfaces import Query
from diplo_gen.models.inference.kernel_backend import KernelAddress
from diplo_gen.models.inference.pins import ModelRef, Pin, Pins, Trouble
from diplo_gen.protos.memory_spans import Memory


class Batchers:
    """Owns a `Batcher` for each pin. It chooses no version itself.

    When a pin goes, its boards move to the next, so no game fails. Those of a model without any
    pin wait for one. If it `needs_same_bits` in any batch, only the kernel gets several boards at
    once: other runtimes round differently as a request's shape changes.
    """

    def __init__(
        self,
        codecs: Sequence[Codec],
        batch_size: int,
        on_trouble: Callable[[Trouble], object] | None = None,
        shapes: Sequence[Shape] = (),
        needs_same_bits: bool = False,
    ) -> None:
        self._shapes = shapes
        self._needs_same_bits = needs_same_bits
        self._codecs, self._batch_size, self._on_trouble = codecs, batch_size, on_trouble
        self.pins: Pins = {}
        self.counts = BatchCounts()
        self._loop = asyncio.get_running_loop()
        self._by_pin: dict[Pin, Batcher] = {}
        self._by_model: dict[ModelRef, Batcher] = {}
        self._unpinned: list[WaitingAsk] = []
        self._closing: set[asyncio.Task[None]] = set()
        self._is_paused = False
        self._failure: BaseException | None = None

    @property
    def troubles(self) -> list[Trouble]:
        return [batcher.trouble for batcher in self._by_pin.values() if batcher.trouble]

    def ask(
        self, model: ModelRef, query: Query, question: _core.Question, memory: Memory | None = None
    ) -> asyncio.Future[Answer]:
        """Never blocks. If the model names a version that is not pinned, the nearest answers."""
        ask = WaitingAsk(query, question, memory, model, self._loop.create_future())
        self._submit(ask)
        return ask.answer

    def set_pins(self, pins: Pins) -> None:
        self.pins, self._by_model = pins, {}
        asks, self._unpinned = self._unpinned, []
        wanted = {pin for by_version in pins.values() for pin in by_version.values()}
        for pin in self._by_pin.keys() - wanted:
            batcher = self._by_pin.pop(pin)
            asks += batcher.stop()
            closing = self._loop.create_task(batcher.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
        for ask in asks:
            self._submit(ask)

    def set_paused(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        for batcher in self._by_pin.values():
            batcher.set_paused(is_paused)

    def fail(self, error: BaseException) -> None:
        """No more pins will come. Every board gets this error, now and from now on."""
        self._failure = error
        self.set_pins({})

    async def close(self) -> None:
        self.set_pins({})
        await asyncio.gather(*self._closing)

    def _submit(self, ask: WaitingAsk) -> None:
        if batcher := self._by_model.get(ask.model) or self._find_batcher(ask.model):
            batcher.submit(ask)
        elif not self._failure:
            self._unpinned.append(ask)
        elif not ask.answer.done():
            ask.answer.set_exception(self._failure)

    def _find_batcher(self, model: ModelRef) -> Batcher | None:
        pins = self.pins.get(model._replace(version=None))
        if not pins:
            return None
        wanted = max(pins) if model.version is None else model.version
        pin = pins[min(pins, key=lambda version: abs(version - wanted))]
        if pin not in self._by_pin:
            codec = pick_codec(self._codecs, [pin.signature_name], pin.memory_size)
            is_in_kernel = isinstance(pin.endpoint.address, KernelAddress)
            size = 1 if self._needs_same_bits and not is_in_kernel else self._batch_size
            self._by_pin[pin] = Batcher(
                pin, codec, size, self.counts, self._on_trouble, self._shapes
            )
            self._by_pin[pin].set_paused(self._is_paused)
        self._by_model[model] = self._by_pin[pin]
        return self._by_pin[pin]
