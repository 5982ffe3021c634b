"""Merges the boards that wait for one version of a model into a few requests."""

import asyncio
import functools
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from diplo_gen.base.errors import RunError
from diplo_gen.base.wording import counted
from diplo_gen.engine import _core
from diplo_gen.models.inference.answer_checks import AnswerError
from diplo_gen.models.inference.asks import Answer, Ask
from diplo_gen.models.inference.backend import Prediction, RequestRefusedError, TooLargeError
from diplo_gen.models.inference.codecs import Codec, Exchange
from diplo_gen.models.inference.connecting import connect
from diplo_gen.models.inference.fixed_shapes import Shape
from diplo_gen.models.inference.pins import ModelRef, Pin, Trouble

log = logging.getLogger(__name__)

MOST_IN_FLIGHT = 2  # With two, games step while the model runs.
_SECONDS_BETWEEN_TRIES = 1.0  # of a request that went wrong


@dataclass
class BatchCounts:
    """Of the batches answered. The times are sums over them."""

    batches: int = 0
    boards: int = 0
    queue_seconds: float = 0.0  # that a batch's oldest board waited before it was sent
    model_seconds: float = 0.0  # in the Predict call

    def move_to(self, totals: "BatchCounts") -> None:
        """Adds these counts to the totals, and starts them again from 0."""
        for name, count in vars(self).items():
            setattr(totals, name, getattr(totals, name) + count)
            setattr(self, name, 0)


@dataclass(slots=True)
class WaitingAsk(Ask):
    model: ModelRef
    answer: asyncio.Future[Answer]
    failed_on: Pin | None = None  # the version that has failed on a request with its memory


class Batcher:
    """Owns the backend of one pinned version, and the boards that wait for it.

    No method blocks. While the server is away the boards wait. A bad reply fails the boards of its
    own batch, unless there is somebody to tell, `on_trouble`: then they are sent again and again,
    until another pin takes them over.
    """

    def __init__(
        self,
        pin: Pin,
        codec: Codec,
        batch_size: int,
        counts: BatchCounts,
        on_trouble: Callable[[Trouble], object] | None,
        shapes: Sequence[Shape],
    ) -> None:
        self._pin, self._codec, self._batch_size = pin, codec, batch_size
        self._counts, self._on_trouble = counts, on_trouble
        self.backend = connect(pin.endpoint, shapes=shapes)
        self._trouble: Trouble | None = None
        self._waiting: list[WaitingAsk] = []
        self._waiting_since = 0.0
        self._due: deque[tuple[list[WaitingAsk], float]] = deque()  # each with its `waiting_since`
        self._in_flight: dict[int, list[WaitingAsk]] = {}  # by lane
        self._is_paused = False
        self._has_news = asyncio.Event()
        self._lanes = [asyncio.create_task(self._keep_sending(ix)) for ix in range(MOST_IN_FLIGHT)]

    @property
    def trouble(self) -> Trouble | None:
        return Trouble(self.backend.problem) if self.backend.problem else self._trouble

    def submit(self, *asks: WaitingAsk) -> None:
        if not self._waiting:
            self._waiting_since = time.monotonic()
        self._waiting += asks
        self._has_news.set()

    def set_paused(self, is_paused: bool) -> None:
        """While it is, nothing is sent, and so no game gets on."""
        self._is_paused = is_paused
        self._has_news.set()

    def stop(self) -> list[WaitingAsk]:
        """Gives up the requests in flight, and returns every board that has had no answer."""
        for lane in self._lanes:
            lane.cancel()
        batches = [*self._in_flight.values(), *(batch for batch, _ in self._due), self._waiting]
        return [ask for batch in batches for ask in batch if not ask.answer.done()]

    async def close(self) -> None:
        """After `stop`."""
        await asyncio.wait(self._lanes)
        await self.backend.close()

    async def _keep_sending(self, lane: int) -> None:
        while True:
            batch, since = await self._next_batch()
            self._in_flight[lane] = batch
            try:
                await self._send(batch, since)
            except Exception as error:
                for ask in batch:
                    if not ask.answer.done():
                        ask.answer.set_exception(error)
            del self._in_flight[lane]
            # The core has played these games on, and they ask about the positions reached.
            self.submit(*[ask for ask in batch if not ask.answer.done()])

    async def _next_batch(self) -> tuple[list[WaitingAsk], float]:
        await asyncio.sleep(0)  # Every game that has just been answered has its turn to join.
        while self._is_paused or not (self._due or self._form_batches()):
            self._has_news.clear()
            await self._has_news.wait()
        return self._due.popleft()

    def _form_batches(self) -> bool:
        """From the boards that have waited longest. Returns whether there were enough."""
        size, nb_waiting = self._batch_size, len(self._waiting)
        # A call has a fixed cost, so a few boards wait for the games of the one in flight.
        if not nb_waiting or (self._in_flight and 2 * nb_waiting < size):
            return False
        count = nb_waiting // size * size or nb_waiting
        asks = self._waiting[:count]
        del self._waiting[:count]
        questions = [ask.question for ask in asks]
        for places in _core.plan_batches(questions, size, self._codec.draws_sets):
            self._due.append(([asks[place] for place in places], self._waiting_since))
        self._waiting_since = time.monotonic()
        return True

    async def _send(self, batch: list[WaitingAsk], since: float) -> None:
        """The boards that it leaves without an answer are to be sent again."""
        exchange = self._codec.begin(batch)
        sent_at = time.monotonic()
        try:
            prediction = await self._predict(exchange)
            answered_at = time.monotonic()
            answers = exchange.take(prediction, self._pin.line)
        except RunError as error:
            await self._cope_with(error, batch)
            return
        self._trouble = None
        self._counts.batches += 1
        self._counts.boards += len(batch)
        self._counts.queue_seconds += sent_at - since
        self._counts.model_seconds += answered_at - sent_at
        for row, answer in answers.items():
            if not batch[row].answer.done():
                batch[row].answer.set_result(answer)

    async def _predict(self, exchange: Exchange) -> Prediction:
        try:
            return await self.backend.predict(exchange.signature.name, exchange.inputs)
        except TooLargeError:
            raise
        except RequestRefusedError:
            # A server fails all the requests that it has merged, so it may have been another's.
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
            return await self.backend.predict(exchange.signature.name, exchange.inputs)

    async def _cope_with(self, error: RunError, batch: list[WaitingAsk]) -> None:
        nb_boards = len(batch)
        if isinstance(error, TooLargeError) and nb_boards > 1:
            self._batch_size = min(self._batch_size, nb_boards // 2)
            _warn_of_size(self._pin.endpoint.address)
            return
        is_versions = isinstance(error, AnswerError | RequestRefusedError)
        if is_versions and self._drop_suspect_memories(batch):
            return
        self._trouble = Trouble(str(error), self._pin.endpoint if is_versions else None)
        if not self._on_trouble:
            raise RunError(str(self._trouble)) from None
        self._on_trouble(self._trouble)
        await asyncio.sleep(_SECONDS_BETWEEN_TRIES)

    def _drop_suspect_memories(self, failed: list[WaitingAsk]) -> bool:
        """Those that another version has failed on too. Returns whether there were any.

        A bad version may leave a state that no model can use. If its game kept it, every later
        version would be blamed in turn.
        """
        remembering = [ask for ask in failed if ask.memory is not None]
        suspects = [ask for ask in remembering if ask.failed_on not in (None, self._pin)]
        for ask in suspects:
            ask.memory = None
        if suspects:
            log.warning(
                "two versions have failed on the memory of %s, so %s is given zeros",
                counted(len(suspects), "board"),
                self._pin.endpoint,
            )
            return True
        for ask in remembering:
            ask.failed_on = self._pin
        return False


@functools.cache
def _warn_of_size(address: str) -> None:
    log.warning(
        "the model server at %s refuses a request as too large, so smaller ones are sent; lower"
        " the hparam batch_size, or raise the server's max_batch_size",
        address,
    )
