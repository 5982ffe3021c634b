"""Asks particular versions of a model, on a server where versions come and go."""

import asyncio
import time
from typing import NamedTuple

from diplo_gen.config.hparams import HParams
from diplo_gen.models.inference.batcher import Batcher, Trouble
from diplo_gen.models.inference.client import Endpoint, ServingClient
from diplo_gen.models.inference.interfaces import Adapter, Evaluator, Query, Reply
from diplo_gen.protos.serving_pb2 import ModelVersionStatus

_POLL_SECONDS = 0.5
# A server lists every version that it ever loaded, so a long list is asked for less often.
_VERSIONS_LISTED_A_SECOND = 200


class _Asked(NamedTuple):
    wanted: int
    served_by: int
    query: Query
    reply: asyncio.Future[Reply]


class PastVersions(Batcher):
    """The batcher of a model's newest version, with one more for each version that is asked for.

    It owns those batchers and a task that polls the server. A league's games call `at`. When a
    version is unloaded, the queries that waited for it move to the nearest one, so no game fails.
    """

    def __init__(
        self, endpoint: Endpoint, adapter: Adapter, hparams: HParams, is_patient: bool = False
    ) -> None:
        super().__init__(endpoint, adapter, hparams, is_patient)
        self._newest: int | None = None
        self._next_listing = 0.0
        self._endpoint, self._adapter, self._hparams = endpoint, adapter, hparams
        self._status = ServingClient(endpoint)
        self._pinned: dict[int, Batcher] = {}
        self._asked: dict[asyncio.Future[Reply], _Asked] = {}
        self._watching: asyncio.Task[None] | None = None
        self.versions: list[int] = []  # the newest `league_size` that are served, oldest first

    @property
    def trouble(self) -> Trouble | None:
        troubles = (own.trouble for own in self._pinned.values())
        return next(filter(None, troubles), None if self._pinned else super().trouble)

    async def check_model(self) -> None:
        await super().check_model()
        self.versions = [self.version]
        await self._poll()
        self._watching = asyncio.create_task(self._keep_polling())

    def at(self, version: int) -> Evaluator:
        """While the version is not among `versions`, the nearest that is answers for it."""
        return _Version(self, version)

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])
        for own in self._pinned.values():
            await own.close()
        await self._status.close()
        await super().close()

    def ask(self, wanted: int, query: Query, reply: asyncio.Future[Reply]) -> None:
        version = min(self.versions, key=lambda served: abs(served - wanted))
        if version not in self._pinned:
            endpoint = self._endpoint._replace(version=version)
            self._pinned[version] = Batcher(endpoint, self._adapter, self._hparams, self.is_patient)
            self._pinned[version].counts = self.counts
        answer = self._pinned[version].evaluate(query)
        self._asked[answer] = _Asked(wanted, version, query, reply)
        answer.add_done_callback(self._pass_on)

    def _pass_on(self, answer: asyncio.Future[Reply]) -> None:
        asked = self._asked.pop(answer, None)
        if asked is None or answer.cancelled():
            return
        error = answer.exception()
        if asked.reply.done():
            return
        if error:
            asked.reply.set_exception(error)
        else:
            asked.reply.set_result(answer.result())

    async def _keep_polling(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self._poll()

    async def _find_served(self) -> list[int]:
        newest = await self._status.get_newest_version()
        if newest is None:
            return []  # The games wait for a server that is down.
        statuses: list[ModelVersionStatus] = []
        if time.monotonic() >= self._next_listing:
            statuses += await self._status.get_statuses()
            self._next_listing = time.monotonic() + len(statuses) / _VERSIONS_LISTED_A_SECOND
        elif newest != self._newest or self.trouble:
            for version in self.versions:
                statuses += await self._status.get_statuses(version)
        else:
            return self.versions
        self._newest = newest
        return sorted({newest, *(it.version for it in statuses if it.state == it.AVAILABLE)})

    async def _poll(self) -> None:
        served = await self._find_served()
        self.versions = served[-self._hparams.league_size :] or self.versions
        for version in set(self._pinned).difference(self.versions):
            gone = self._pinned.pop(version)
            for answer, (wanted, served_by, query, reply) in list(self._asked.items()):
                if served_by == version:
                    del self._asked[answer]
                    self.ask(wanted, query, reply)
            await gone.close()


class _Version(NamedTuple):
    past: PastVersions
    version: int

    def evaluate(self, query: Query) -> asyncio.Future[Reply]:
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self.past.ask(self.version, query, reply)
        return reply
