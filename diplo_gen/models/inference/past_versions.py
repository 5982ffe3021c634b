"""Asks particular versions of a model, on a server where versions come and go."""

import asyncio
import time
from typing import NamedTuple

from diplo_gen.config.hparams import HParams
from diplo_gen.models.inference.asks import Ask, Evaluator
from diplo_gen.models.inference.batcher import Batcher, Trouble
from diplo_gen.models.inference.client import Endpoint, ServingClient
from diplo_gen.models.inference.interfaces import Adapter
from diplo_gen.protos.serving_pb2 import ModelVersionStatus

_POLL_SECONDS = 0.5
# A server lists every version that it ever loaded, so a long list is asked for less often.
_VERSIONS_LISTED_A_SECOND = 200


class PastVersions(Batcher):
    """The batcher of a model's newest version, with one more for each version that is asked for.

    It owns those batchers and a task that polls the server. A league's games call `at`. When a
    version is unloaded, the queries that waited for it move to the nearest one, so no game fails.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        adapter: Adapter | None,
        hparams: HParams,
        is_patient: bool = False,
    ) -> None:
        super().__init__(endpoint, adapter, hparams, is_patient)
        self._newest: int | None = None
        self._next_listing = 0.0
        self._endpoint, self._adapter, self._hparams = endpoint, adapter, hparams
        self._status = ServingClient(endpoint)
        self._pinned: dict[int, Batcher] = {}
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

    def set_paused(self, is_paused: bool) -> None:
        super().set_paused(is_paused)
        for own in self._pinned.values():
            own.set_paused(is_paused)

    async def close(self) -> list[Ask]:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])
        unanswered = [ask for own in self._pinned.values() for ask in await own.close()]
        await self._status.close()
        return unanswered + await super().close()

    def nearest(self, wanted: int) -> Batcher:
        version = (
            wanted
            if wanted in self.versions
            else min(self.versions, key=lambda served: abs(served - wanted))
        )
        if version not in self._pinned:
            endpoint = self._endpoint._replace(version=version)
            own = Batcher(endpoint, self._adapter, self._hparams, self.is_patient)
            self._pinned[version], own.counts = own, self.counts
            own.set_paused(self._is_paused)
        return self._pinned[version]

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
            for ask in await self._pinned.pop(version).close():
                self.nearest(version).submit(ask)


class _Version(NamedTuple):
    past: PastVersions
    version: int

    def submit(self, ask: Ask) -> None:
        self.past.nearest(self.version).submit(ask)
