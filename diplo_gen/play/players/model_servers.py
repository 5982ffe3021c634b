"""What a command holds in order to play its models: their folders, and the embedded server."""

import atexit
import contextlib
import threading
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from diplo_gen.base.files import scratch_folder
from diplo_gen.config.hparams import HParams
from diplo_gen.data.store.layout import OPPONENTS_FOLDER
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.models.embedded_server.child import EmbeddedServerChild
from diplo_gen.models.model_folders import check_base_path, check_model_path
from diplo_gen.models.versions.lineage import Lineage
from diplo_gen.models.versions.sources import FolderSource
from diplo_gen.play.players.seating import OPPONENT, Seating
from diplo_gen.play.players.snapshots import Snapshots

LINEAGE_NOTE = "lineage"
_SHORTEST_SILENCE = 10.0  # seconds, before the embedded server counts as hung


class ServedModels(NamedTuple):
    """It belongs to no event loop, and may outlast many."""

    embedded: EmbeddedServerChild
    folders: Mapping[str, FolderSource]  # by the model's name
    snapshots: Snapshots | None
    lineage: Lineage


@contextlib.contextmanager
def serve_models(
    seating: Seating,
    hparams: HParams,
    run_folder: RunFolder | None = None,
    server: EmbeddedServerChild | None = None,
) -> Iterator[ServedModels]:
    """Loads nothing yet. Raises InputError for a path that is no model's.

    Without a `run_folder` to keep them in, the copies of a local model last only for the block.
    """
    paths, source = dict(seating.local_paths), seating.past_source
    for path in paths.values():
        check_model_path(path)
    with contextlib.ExitStack() as stack:
        snapshots = None
        if source in paths.values():
            parent = run_folder.path if run_folder else stack.enter_context(scratch_folder())
            paths[OPPONENT] = parent / OPPONENTS_FOLDER
        if source:
            check_base_path(source)
            copies = paths.get(OPPONENT) or source.with_name(OPPONENT)
            snapshots = Snapshots.for_mode(hparams, source, copies)
        server = server or EmbeddedServerChild(max(_SHORTEST_SILENCE, hparams.worker_timeout))
        stack.callback(server.close)
        folders = {name: FolderSource(name, path, server) for name, path in paths.items()}
        stored = run_folder.index.note(LINEAGE_NOTE, {}) if run_folder else {}
        yield ServedModels(server, folders, snapshots, Lineage.model_validate(stored))


_kept: dict[Hashable, ServedModels] = {}
_kept_lock = threading.Lock()


def keep_serving(seating: Seating, hparams: HParams) -> ServedModels:
    """As `serve_models`, for as long as this process lives, and all on one embedded server."""
    source = seating.past_source
    if not (source or seating.local_paths):
        return ServedModels(EmbeddedServerChild(), {}, None, Lineage())
    past = source and (hparams.mode, Snapshots.for_mode(hparams, source, source))
    key = (seating.models[0], frozenset(seating.local_paths.items()), past, hparams.serving)
    with _kept_lock:
        if key not in _kept:
            stack = contextlib.ExitStack()
            server = next((served.embedded for served in _kept.values()), None)
            _kept[key] = stack.enter_context(serve_models(seating, hparams, server=server))
            atexit.register(stack.close)
        return _kept[key]
