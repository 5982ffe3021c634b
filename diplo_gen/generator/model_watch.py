"""Follows a run's models: which version the learner's has reached, and which ones cannot play."""

import asyncio
import itertools
import logging
from collections.abc import Callable
from pathlib import Path

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.generator.prepared_run import PreparedRun
from diplo_gen.generator.throttle import BadVersion, Throttle
from diplo_gen.models.inference.batcher import Trouble
from diplo_gen.models.inference.client import Endpoint, ServingClient
from diplo_gen.models.model_folders import find_versions
from diplo_gen.play.players.seating import OPPONENT

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_POLLS_BETWEEN_STATUSES = 5
_MOST_REMEMBERED = 100


def learners_endpoints(run: PreparedRun) -> list[Endpoint]:
    """The learner's model, on each server that a worker asks."""
    model = run.setup.seating.models[0]
    addresses = dict.fromkeys(map(run.addresses, range(run.sizes.workers)))
    return list({own.endpoint(model) for own in addresses}) if model else []


class ModelWatch:
    """Tells the throttle and the log of bad versions, and takes them out of service.

    The generator calls it on its event loop, and nothing here blocks. Until a first game has been
    delivered, a model with no version to go back to is the user's mistake, and that raises.
    """

    def __init__(self, run: PreparedRun, throttle: Throttle) -> None:
        self._run, self._throttle = run, throttle
        self._learners = learners_endpoints(run)
        self._logged: dict[tuple[Endpoint, int], str] = {}
        self.has_played = run.has_played

    def note_trouble(self, trouble: Trouble) -> None:
        """A worker reports it for as long as it lasts."""
        endpoint, version = trouble.endpoint._replace(version=None), trouble.version
        is_fault = trouble.is_mistake or version is not None
        if is_fault and not self.has_played and not self._has_earlier_version(trouble):
            raise (InputError if trouble.is_mistake else RunError)(str(trouble))
        if version is not None:
            self._run.models.reject(trouble)
            self._note_bad(endpoint, BadVersion(version, trouble.cause), may_pass=False)

    async def keep_watching_loads(self) -> None:
        """The embedded server says by itself when a version does not load."""
        while server := await asyncio.sleep(_POLL_SECONDS, self._run.models.embedded):
            for name, (version, cause) in list(server.failures.items()):
                if self._run.models.snapshots and name == OPPONENT:
                    self._run.models.snapshots.discard(version)
                self._note_bad(
                    Endpoint(server.address, name), BadVersion(version, cause), may_pass=True
                )
        await asyncio.Event().wait()

    async def keep_polling(self, endpoint: Endpoint, on_change: Callable[[], object]) -> None:
        """Each call's reply has the same size, however many versions the server has had."""
        client, throttle = ServingClient(endpoint), self._throttle
        try:
            for count in itertools.count():
                version = await client.get_newest_version()
                throttle.note_server(endpoint.address, version)
                if count % _POLLS_BETWEEN_STATUSES == 0 and not self._is_embedded(endpoint):
                    await self._look_for_failed_load(client, version or 0)
                on_change()
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            await client.close()

    async def _look_for_failed_load(self, client: ServingClient, current: int) -> None:
        expected = self._throttle.awaited_version or min(current + 1, 2**63 - 1)
        for status in await client.get_statuses(expected):
            if status.status.error_code and status.state != status.AVAILABLE:
                cause = " ".join(status.status.error_message.split())[:300]
                bad = BadVersion(expected, f"it does not load: {cause}")
                self._note_bad(client.endpoint, bad, may_pass=status.state != status.END)

    def _note_bad(self, endpoint: Endpoint, bad: BadVersion, may_pass: bool) -> None:
        falls_back = self._is_embedded(endpoint)
        if endpoint in self._learners:
            self._throttle.note_bad_version(bad, may_pass, falls_back)
        if (endpoint, bad.version) not in self._logged:
            self._logged = dict(list(self._logged.items())[-_MOST_REMEMBERED:])
            self._logged[endpoint, bad.version] = bad.cause
            then = (
                "play goes on with the last good one" if falls_back else "play waits for the next"
            )
            log.warning("%s; %s", Trouble(endpoint, bad.cause, bad.version), then)

    def _is_embedded(self, endpoint: Endpoint) -> bool:
        server = self._run.models.embedded
        return server is not None and endpoint.address == server.address

    def _has_earlier_version(self, trouble: Trouble) -> bool:
        seating, name = self._run.setup.seating, trouble.endpoint.model_name
        path: Path | None = seating.past_source if name == OPPONENT else seating.embedded.get(name)
        if not (self._is_embedded(trouble.endpoint) and path and trouble.version is not None):
            return False
        return any(version < trouble.version for version in find_versions(path))
