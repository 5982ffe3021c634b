"""Merges the queries of all the games on an event loop into a few requests."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.config.hparams import HParams
from diplo_gen.engine.game import core_of
from diplo_gen.models.inference.answer_checks import check_answers, check_outputs
from diplo_gen.models.inference.client import Endpoint, NoModelError, RefusalError, ServingClient
from diplo_gen.models.inference.interfaces import (
    Adapter,
    Answer,
    Query,
    Reply,
    Tensors,
    find_misfit,
)

# With two, games step while the model runs.
MOST_IN_FLIGHT = 2
_SECONDS_BETWEEN_TRIES = 1.0  # of a model that is in trouble

_Waiting = tuple[Query, asyncio.Future[Reply], float]  # and since when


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
    """Owns the connection to one model, and the queries that wait for it.

    The games of one event loop call `evaluate`, which never blocks. While the server is away their
    futures stay open. A bad answer fails the futures of its own batch, unless the batcher
    `is_patient`: then it shows as `trouble`, and the batch is sent again until some version answers
    it well.
    """

    def __init__(
        self, endpoint: Endpoint, adapter: Adapter, hparams: HParams, is_patient: bool = False
    ) -> None:
        self.is_patient = is_patient
        self._trouble: Trouble | None = None
        self._builder = adapter.builder(hparams)
        self._decoder = adapter.decoder(hparams)
        self._batch_size = hparams.batch_size
        self._client = ServingClient(endpoint)
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Waiting] = deque()
        self._due_batches: deque[list[_Waiting]] = deque()
        self._in_flight: set[asyncio.Task[None]] = set()
        self._dispatch_is_due = False
        self.counts = BatchCounts()
        self.version = 0  # that gave the latest answer

    @property
    def trouble(self) -> Trouble | None:
        problem = self._client.problem
        return Trouble(self._client.endpoint, problem) if problem else self._trouble

    async def check_model(self) -> None:
        """Raises InputError if the server is away, or, unless patient, the model does not fit."""
        endpoint = self._client.endpoint
        try:
            signatures, version = await self._client.get_signatures()
        except NoModelError as error:
            self._trouble = Trouble(endpoint, str(error), is_mistake=True)
        else:
            if cause := find_misfit(self._builder.signature, signatures):
                self._trouble = Trouble(endpoint, cause, version, True, time.time())
            else:
                self.version = version
        if self._trouble and not self.is_patient:
            raise InputError(str(self._trouble))

    def evaluate(self, query: Query) -> asyncio.Future[Reply]:
        """The query's game must not change until the future is done."""
        future: asyncio.Future[Reply] = self._loop.create_future()
        self._waiting.append((query, future, time.monotonic()))
        self._dispatch_soon()
        return future

    async def close(self) -> None:
        self._waiting.clear()
        self._due_batches.clear()
        for task in self._in_flight:
            task.cancel()
        await asyncio.gather(*self._in_flight, return_exceptions=True)
        await self._client.close()

    def _dispatch_soon(self) -> None:
        """After every game that can run now has had its turn to join."""
        if not self._dispatch_is_due:
            self._dispatch_is_due = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._dispatch_is_due = False
        while len(self._in_flight) < MOST_IN_FLIGHT:
            if not self._due_batches:
                self._form_batches()
            if not self._due_batches:
                return
            task = self._loop.create_task(self._send(self._due_batches.popleft()))
            self._in_flight.add(task)
            task.add_done_callback(self._on_reply)

    def _form_batches(self) -> None:
        """From the boards that have waited longest, sorted by their number of candidates.

        A request is padded to its longest list, and a spring has some fifty times a winter's.
        """
        size, nb_waiting = self._batch_size, len(self._waiting)
        # A call has a fixed cost, so a few boards wait for the games of the one in flight.
        if self._in_flight and 2 * nb_waiting < size:
            return
        boards = [self._waiting.popleft() for _ in range(nb_waiting // size * size or nb_waiting)]
        if len(boards) > size:
            boards.sort(key=lambda board: core_of(board[0].game).nb_candidates())
        self._due_batches += (boards[start : start + size] for start in range(0, len(boards), size))

    def _on_reply(self, task: asyncio.Task[None]) -> None:
        self._in_flight.discard(task)
        self._dispatch_soon()

    async def _send(self, batch: list[_Waiting]) -> None:
        queries = [query for query, _, _ in batch]
        try:
            while isinstance(result := await self._ask(batch, queries), Trouble):
                self._trouble = result
                if not self.is_patient:
                    raise RunError(str(result))
                await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
        except Exception as error:
            for _, future, _ in batch:
                if not future.done():
                    future.set_exception(error)
            return
        self._trouble, (answers, self.version) = None, result
        for (_, future, _), answer in zip(batch, answers, strict=True):
            if not future.done():
                future.set_result((answer, self.version))

    async def _ask(
        self, batch: list[_Waiting], queries: list[Query]
    ) -> tuple[Sequence[Answer], int] | Trouble:
        signature, endpoint = self._builder.signature, self._client.endpoint
        inputs = self._builder.build(queries)
        sent_at = time.monotonic()
        try:
            outputs, version = await self._client.predict(signature.name, inputs)
        except RefusalError as error:
            return await self._find_blame(inputs, error)
        except RunError as error:
            return Trouble(endpoint, str(error))
        answered_at = time.monotonic()
        try:
            check_outputs(signature, outputs)
            answers = self._decoder.decode(queries, outputs)
            check_answers(queries, outputs, answers)
        except RunError as error:
            return Trouble(endpoint, str(error), version, seen_at=time.time())
        waited = sent_at - min(since for _, _, since in batch)
        BatchCounts(1, len(batch), waited, answered_at - sent_at).move_to(self.counts)
        return answers, version

    async def _find_blame(self, inputs: Tensors, refusal: RunError) -> Trouble:
        """A refusal does not name its version, and another may have been loaded since."""
        client, signature = self._client, self._builder.signature
        with contextlib.suppress(InputError, RunError):
            signatures, version = await client.get_signatures()
            if cause := find_misfit(signature, signatures):
                return Trouble(client.endpoint, cause, version, seen_at=time.time())
            try:
                if self.is_patient:
                    await client.predict(signature.name, inputs)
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
    adapter: Adapter,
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
