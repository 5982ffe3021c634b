"""Gets the models that the players ask for served."""

import asyncio
import atexit
import contextlib
import threading
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

from diplo_gen.base.files import scratch_folder
from diplo_gen.config.hparams import HParams
from diplo_gen.data.store.layout import OPPONENTS_FOLDER
from diplo_gen.models.embedded_server.child import EmbeddedServerChild
from diplo_gen.models.inference.batcher import Trouble
from diplo_gen.models.inference.client import Endpoint, ServingClient
from diplo_gen.models.model_folders import check_model_path, find_versions
from diplo_gen.play.players.seating import OPPONENT, Seating
from diplo_gen.play.players.snapshots import Snapshots

_SHORTEST_SILENCE = 10.0  # seconds, before the embedded server counts as hung


class ServedModels(NamedTuple):
    embedded: EmbeddedServerChild | None
    snapshots: Snapshots | None

    def reject(self, trouble: Trouble) -> None:
        """Takes a version that cannot play out of service, where that is in this run's power."""
        endpoint, version = trouble.endpoint, trouble.version
        assert version is not None
        if self.embedded and endpoint.address == self.embedded.address:
            self.embedded.reject(endpoint.model_name, version, trouble.cause, trouble.seen_at)
        if self.snapshots and endpoint.model_name == OPPONENT:
            self.snapshots.discard(version)


@contextlib.contextmanager
def serve_models(
    seating: Seating,
    hparams: HParams,
    run_folder: Path | None = None,
    may_start_empty: bool = False,
) -> Iterator[ServedModels]:
    """Runs the embedded server, if one is needed, and keeps the learner's past versions served.

    Without a `run_folder` to keep them in, those of the embedded server last only as long as it.
    """
    models, source = dict(seating.embedded), seating.past_source
    with contextlib.ExitStack() as stack:
        server, snapshots, all_versions = None, None, []
        if source and source not in models.values():
            snapshots = Snapshots.for_mode(hparams, source, source.with_name(OPPONENT))
            was_empty = not (snapshots.folder.is_dir() and find_versions(snapshots.folder))
            version = snapshots.update()
            if was_empty:
                asyncio.run(_wait_until_served(hparams, version))
        elif source:
            check_model_path(source)
            parent = run_folder or stack.enter_context(scratch_folder())
            snapshots = Snapshots.for_mode(hparams, source, parent / OPPONENTS_FOLDER)
            snapshots.update()
            models[OPPONENT] = snapshots.folder
            all_versions = [OPPONENT] if hparams.mode == "league" else []
        if snapshots:
            stack.enter_context(snapshots.kept_up_to_date())
        if models:
            silence = max(_SHORTEST_SILENCE, hparams.worker_timeout)
            server = stack.enter_context(
                EmbeddedServerChild(models, all_versions, may_start_empty, silence)
            )
        yield ServedModels(server, snapshots)


async def _wait_until_served(hparams: HParams, version: int) -> None:
    for address in hparams.servers:
        client = ServingClient(Endpoint(address, OPPONENT, version))
        try:
            await client.get_signatures()
        finally:
            await client.close()


_kept: dict[Hashable, EmbeddedServerChild | None] = {}
_kept_lock = threading.Lock()


def keep_serving(seating: Seating, hparams: HParams) -> str:
    """As `serve_models`, for as long as this process lives. Returns the embedded address."""
    source = seating.past_source
    past = source and (hparams.mode, Snapshots.for_mode(hparams, source, source))
    key = (frozenset(seating.embedded.items()), past)
    with _kept_lock:
        if key not in _kept:
            stack = contextlib.ExitStack()
            _kept[key] = stack.enter_context(serve_models(seating, hparams)).embedded
            atexit.register(stack.close)
        server = _kept[key]
        return server.address if server else ""
