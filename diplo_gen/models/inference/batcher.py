"""Merges the queries of all the games on an event loop into a few requests."""

import asyncio
import contextlib
import time
from bisect import bisect_left
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.config.hparams import HParams
from diplo_gen.engine import _core
from diplo_gen.models.inference.answer_checks import check_outputs, read_origin
from diplo_gen.models.inference.asks import Ask, Origin
from diplo_gen.models.inference.client import Endpoint, NoModelError, RefusalError, ServingClient
from diplo_gen.models.inference.codecs import (
    Codec,
    DrawnOrders,
    Taken,
    make_codecs,
    pick_codec,
)
from diplo_gen.models.inference.interfaces import (
    Adapter,
    Tensors,
    find_misfit,
)

# With two, games step while the model runs.
MOST_IN_FLIGHT = 2
_SECONDS_BETWEEN_TRIES = 1.0  # of a model that is in trouble

_WANTS_MANY_SETS = 1 << 16  # and above, as a padding key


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


class Trouble(NamedTuple):
    """Why a model gives no answers that games can use."""

    endpoint: Endpoint
    cause: str
    version: int | None = None  # that is to blame, if one is
    is_mistake: bool = False  # The model did not fit from the start.
    seen_at: float = 0.0  # by the wall clock

    def __str__(self) -> str:
        if self.version is None:
            return self.cause
        return f"{self.endpoint._replace(version=self.version)} cannot play: {self.cause}"


class Batcher:
    """Owns the connection to one model, and the boards that wait for it.

    The games of one event loop call `submit`, which never blocks. While the server is away their
    boards wait. A bad answer fails the boards of its own batch, unless the batcher `is_patient`:
    then it shows as `trouble`, and the batch is sent again until some version answers it well.
    Each version is asked through the best signature that it has.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        adapter: Adapter | None,
        hparams: HParams,
        is_patient: bool = False,
    ) -> None:
        self.is_patient = is_patient
        self._trouble: Trouble | None = None
        self._codecs = make_codecs(adapter, hparams)
        self._codec = self._codecs[0]
        self._codec_version: int | None = None  # that it was picked for
        self._batch_size = hparams.batch_size
        self._client = ServingClient(endpoint)
        self._loop = asyncio.get_running_loop()
        self._waiting: list[Ask] = []
        self._due_batches: deque[list[Ask]] = deque()
        self._in_flight: dict[asyncio.Task[None], list[Ask]] = {}
        self._dispatch_is_due = self._is_paused = False
        self.counts = BatchCounts()
        self.version = 0  # that gave the latest answer

    @property
    def trouble(self) -> Trouble | None:
        problem = self._client.problem
        return Trouble(self._client.endpoint, problem) if problem else self._trouble

    async def check_model(self) -> None:
        """Raises InputError if the server is away, or, unless patient, the model does not fit."""
        try:
            misfit = await self._read_signatures()
        except NoModelError as error:
            misfit = Trouble(self._client.endpoint, str(error))
        if misfit is None:
            self.version = self._codec_version or 0
        elif self.is_patient:
            self._trouble = misfit._replace(is_mistake=True)
        else:
            raise InputError(str(misfit))

    def submit(self, ask: Ask) -> None:
        ask.since = time.monotonic()
        self._waiting.append(ask)
        if not self._dispatch_is_due:
            self._dispatch_soon()

    def set_paused(self, is_paused: bool) -> None:
        """While it is, nothing is sent, and so no game gets on."""
        self._is_paused = is_paused
        self._dispatch_soon()

    async def close(self) -> list[Ask]:
        """Returns the boards that have had no answer."""
        self._is_paused = True
        for task in self._in_flight:
            task.cancel()
        batches = [*self._in_flight.values(), *self._due_batches, self._waiting]
        await asyncio.gather(*self._in_flight, return_exceptions=True)
        await self._client.close()
        return [ask for batch in batches for ask in batch]

    def _dispatch_soon(self) -> None:
        """After every game that can run now has had its turn to join."""
        if not self._dispatch_is_due:
            self._dispatch_is_due = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._dispatch_is_due = False
        while len(self._in_flight) < MOST_IN_FLIGHT and not self._is_paused:
            if not self._due_batches:
                self._form_batches()
            if not self._due_batches:
                return
            batch = self._due_batches.popleft()
            task = self._loop.create_task(self._send(batch))
            self._in_flight[task] = batch
            task.add_done_callback(self._on_reply)

    def _form_batches(self) -> None:
        """From the boards that have waited longest, sorted by how much padding they bring.

        A request is padded to its longest list, and a spring has some fifty times a winter's. A
        board that wants many sets of orders would make the model draw as many for all the others.
        """
        size, nb_waiting = self._batch_size, len(self._waiting)
        # A call has a fixed cost, so a few boards wait for the games of the one in flight.
        if not nb_waiting or (self._in_flight and 2 * nb_waiting < size):
            return
        count = nb_waiting // size * size or nb_waiting
        asks = self._waiting[:count]
        del self._waiting[:count]
        keys = _core.padding_keys([ask.question for ask in asks])
        asks = [asks[place] for place in sorted(range(count), key=keys.__getitem__)]
        nb_plain = bisect_left(sorted(keys), _WANTS_MANY_SETS) if self._codec is DrawnOrders else 0
        for alike in (asks[:nb_plain], asks[nb_plain:]):
            self._due_batches += (alike[at : at + size] for at in range(0, len(alike), size))

    def _on_reply(self, task: asyncio.Task[None]) -> None:
        del self._in_flight[task]
        self._dispatch_soon()

    async def _send(self, batch: list[Ask]) -> None:
        try:
            while isinstance(result := await self._ask(batch), Trouble):
                self._trouble = result
                if not self.is_patient:
                    raise RunError(str(result))
                await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
        except Exception as error:
            for ask in batch:
                ask.fail(error)
        else:
            answers, origin = result
            self._trouble, self.version = None, origin.version
            for ask, answer in zip(batch, answers, strict=True):
                ask.take(answer, origin)
        batch.clear()

    async def _ask(self, batch: list[Ask]) -> tuple[Taken, Origin] | Trouble:
        codec, endpoint = self._codec, self._client.endpoint
        exchange = codec(batch)
        sent_at = time.monotonic()
        try:
            prediction = await self._client.predict(codec.signature.name, exchange.inputs)
        except RefusalError as error:
            trouble = await self._find_blame(codec, exchange.inputs, error)
            return trouble if self._codec is codec else await self._ask(batch)
        except RunError as error:
            return Trouble(endpoint, str(error))
        answered_at, (outputs, version, digest) = time.monotonic(), prediction
        if version != self._codec_version and len(self._codecs) > 1:
            with contextlib.suppress(InputError):
                await self._read_signatures()
            if self._codec is not codec:  # The new version has a better signature as well.
                return await self._ask(batch)
        try:
            check_outputs(codec.signature, outputs)
            origin = read_origin(outputs, version, digest)
            answers = exchange.take(outputs, version)
        except RunError as error:
            return Trouble(endpoint, str(error), version, seen_at=time.time())
        waited = sent_at - min([ask.since for ask in batch])
        BatchCounts(1, len(batch), waited, answered_at - sent_at).move_to(self.counts)
        return answers, origin

    async def _read_signatures(self) -> Trouble | None:
        """Picks the codec for the newest version, and returns why that does not fit, if so."""
        signatures, version = await self._client.get_signatures()
        self._codec, self._codec_version = pick_codec(self._codecs, signatures), version
        cause = find_misfit(self._codec.signature, signatures)
        return (
            Trouble(self._client.endpoint, cause, version, seen_at=time.time()) if cause else None
        )

    async def _find_blame(self, codec: Codec, inputs: Tensors, refusal: RunError) -> Trouble:
        """A refusal does not name its version, and another may have been loaded since."""
        client = self._client
        with contextlib.suppress(InputError, RunError):
            if misfit := await self._read_signatures():
                return misfit
            version = self._codec_version
            try:
                if self.is_patient and self._codec is codec:
                    await client.predict(codec.signature.name, inputs)
            except RefusalError as again:
                if await client.get_newest_version() == version:
                    return Trouble(client.endpoint, str(again), version, seen_at=time.time())
        return Trouble(client.endpoint, str(refusal))


@dataclass
class _Shared:
    batcher: Batcher
    checked: asyncio.Task[None]
    nb_users: int = 0


_shared: dict[object, _Shared] = {}


@contextlib.asynccontextmanager
async def shared_batcher(
    endpoint: Endpoint,
    adapter: Adapter | None,
    hparams: HParams,
    kind: type[Batcher] = Batcher,
    is_patient: bool = False,
) -> AsyncIterator[Batcher]:
    """This loop's batcher for the model, with the signature checked. The last user closes it."""
    settings = (hparams.batch_size, hparams.noise, hparams.dropout_rate, hparams.use_beam)
    key = (asyncio.get_running_loop(), endpoint, adapter, settings, kind, is_patient)
    if key not in _shared:
        batcher = kind(endpoint, adapter, hparams, is_patient)
        _shared[key] = _Shared(batcher, asyncio.create_task(batcher.check_model()))
    shared = _shared[key]
    shared.nb_users += 1
    try:
        await asyncio.shield(shared.checked)
        yield shared.batcher
    finally:
        shared.nb_users -= 1
        if shared.nb_users == 0:
            del _shared[key]
            shared.checked.cancel()
            await shared.batcher.close()
