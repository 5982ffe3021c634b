"""The process of `EmbeddedServerChild`."""

import functools
import queue
import threading
import time
from pathlib import Path
from typing import Any

from diplo_gen.base.access import Access
from diplo_gen.base.processes import count_cores, report, run_as_child
from diplo_gen.models.embedded_server.api import ServingApi
from diplo_gen.models.embedded_server.child import HEARTBEAT_SECONDS
from diplo_gen.models.embedded_server.loading import VersionLoader
from diplo_gen.models.embedded_server.metrics import ServerMetrics
from diplo_gen.models.embedded_server.models import Models, Servable
from diplo_gen.models.embedded_server.runtime import RuntimeSettings
from diplo_gen.models.embedded_server.server import ServerSettings, start_grpc
from diplo_gen.models.embedded_server.status import not_found
from diplo_gen.models.embedded_server.versions import Retries, ServedModel, load_with_digest
from diplo_gen.models.embedded_server.watchdog import has_hung, hung_after
from diplo_gen.protos.serving_config_pb2 import ModelServerConfig
from diplo_gen.protos.serving_pb2 import ModelSpec

# The workers' requests run side by side, which costs less than splitting each of them.
_RUNTIME = RuntimeSettings(nb_intra_op_threads=1, nb_inter_op_threads=-1)
_LONGEST_LOAD_SECONDS = 600.0
_orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()


@functools.cache
def _loader_of(model_name: str) -> VersionLoader:
    """A model's versions share one, which hands the session of one on to the next."""
    return VersionLoader(_RUNTIME, None)


class _LoadedModels(Models):
    """One version under each name, as the parent has ordered."""

    def __init__(self) -> None:
        super().__init__(lambda config: ServedModel(config, _loader_of(""), Retries()), False)
        self.by_name: dict[str, Servable] = {}

    def resolve(self, spec: ModelSpec) -> Servable:
        if servable := self.by_name.get(spec.name):
            return servable
        raise not_found(f"Servable not found for request: {spec.name}")

    def load(self, served_name: str, model_name: str, version: int, folder: Path) -> None:
        try:
            with hung_after(_LONGEST_LOAD_SECONDS):
                runtime, digest = load_with_digest(_loader_of(model_name), folder)
        except Exception as error:
            report(failed=[served_name, str(error)])
        else:
            self.by_name[served_name] = Servable(version, runtime, digest)
            report(loaded=[served_name, runtime.device])


def _keep_beating() -> None:
    while True:
        if not has_hung():
            report(is_alive=True)
        time.sleep(HEARTBEAT_SECONDS)


def main(secret: str) -> None:
    threading.Thread(target=_keep_beating, daemon=True).start()
    models = _LoadedModels()
    settings = ServerSettings(
        ModelServerConfig(),
        allows_reload=False,
        # Requests that take turns on a core push each other out of its cache.
        nb_predict_threads=count_cores(),
        access=Access(token=secret),
        port=0,
    )
    api = ServingApi(models, ServerMetrics(is_on=False), replies_as_content=True)
    _server, port = start_grpc(api, settings)  # It would stop if nothing held it.
    report(port=port)
    while True:
        match _orders.get():
            case {"load": [served_name, model_name, version, folder]}:
                models.load(served_name, model_name, version, Path(folder))
            case {"unload": served_name}:
                del models.by_name[served_name]


if __name__ == "__main__":
    run_as_child(main, _orders.put)
