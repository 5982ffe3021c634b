"""Gets the models that the players ask for served."""

import asyncio
import atexit
import contextlib
import tempfile
import threading
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.config.text import user_path
from diplo_gen.inference.client import Endpoint, ServingClient
from diplo_gen.inference.local_server import LocalModelServer, kept_server
from diplo_gen.inference.model_folders import check_model_path, find_versions
from diplo_gen.selfplay.players import AnyPlayer, ModelPlayer
from diplo_gen.selfplay.seating import (
    OPPONENT,
    embedded_models,
    find_endpoints,
    shares_learners_model,
)
from diplo_gen.selfplay.shelf import Shelf
from diplo_gen.store.layout import OPPONENTS_FOLDER


@contextlib.contextmanager
def serve_models(
    players: Sequence[AnyPlayer], hparams: HParams, run_folder: Path | None = None
) -> Iterator[LocalModelServer | None]:
    """Runs the embedded server, if one is needed, and keeps the learner's past versions served.

    Without a `run_folder` to keep them in, those of the embedded server last only as long as it.
    """
    models, source = embedded_models(players, hparams), _source_of_past(players, hparams)
    with contextlib.ExitStack() as stack:
        all_versions = []
        if source and source not in models.values():
            shelf = Shelf.for_mode(hparams, source, source.with_name(OPPONENT))
            was_empty = not (shelf.folder.is_dir() and find_versions(shelf.folder))
            version = shelf.stock()
            if was_empty:
                asyncio.run(_wait_until_served(hparams, version))
            stack.enter_context(shelf.kept_stocked())
        elif source:
            check_model_path(source)
            parent = run_folder or stack.enter_context(
                tempfile.TemporaryDirectory("", "diplo-gen-")
            )
            shelf = Shelf.for_mode(hparams, source, Path(parent, OPPONENTS_FOLDER))
            shelf.stock()
            stack.enter_context(shelf.kept_stocked())
            models[OPPONENT] = shelf.folder
            all_versions = [OPPONENT] if hparams.mode == "league" else []
        yield stack.enter_context(LocalModelServer(models, all_versions)) if models else None


def _source_of_past(players: Sequence[AnyPlayer], hparams: HParams) -> Path | None:
    """The learner's folder of versions, if opponents are to be copied from it."""
    if hparams.serving_folder and not hparams.serving:
        raise InputError("the hparam serving_folder is set, but serving is not")
    learner = players[0]
    if not isinstance(learner, ModelPlayer) or not any(
        endpoint and endpoint.model_name == OPPONENT and shares_learners_model(players, seat)
        for seat, endpoint in enumerate(find_endpoints(players, hparams, ""))
    ):
        return None
    if learner.path or not hparams.serving_folder:
        return learner.path
    return user_path(hparams.serving_folder) / "player"


async def _wait_until_served(hparams: HParams, version: int) -> None:
    for address in (hparams.serving or "").split(","):
        client = ServingClient(Endpoint(address, OPPONENT, version))
        try:
            await client.get_signatures()
        finally:
            await client.close()


_kept: dict[Hashable, LocalModelServer | None] = {}
_kept_lock = threading.Lock()


def needs_serving(players: Sequence[AnyPlayer], hparams: HParams) -> bool:
    return bool(embedded_models(players, hparams) or _source_of_past(players, hparams))


def keep_serving(players: Sequence[AnyPlayer], hparams: HParams) -> str:
    """As `serve_models`, for as long as this process lives. Returns the embedded address."""
    models, source = embedded_models(players, hparams), _source_of_past(players, hparams)
    if source is None:
        return kept_server(models).address
    key = (frozenset(models.items()), hparams.mode, Shelf.for_mode(hparams, source, source))
    with _kept_lock:
        if key not in _kept:
            stack = contextlib.ExitStack()
            _kept[key] = stack.enter_context(serve_models(players, hparams))
            atexit.register(stack.close)
        if server := _kept[key]:
            server.revive()
        return server.address if server else ""
