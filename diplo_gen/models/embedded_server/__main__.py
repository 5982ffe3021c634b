"""The process of `EmbeddedServerChild`."""

import logging
import queue
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diplo_gen.base.access import Access
from diplo_gen.base.processes import count_cores, report, run_as_child
from diplo_gen.models.embedded_server.child import HEARTBEAT_SECONDS
from diplo_gen.models.embedded_server.config import model_config
from diplo_gen.models.embedded_server.fallback import FallbackModel
from diplo_gen.models.embedded_server.runtime import RuntimeSettings
from diplo_gen.models.embedded_server.server import ModelServer, ServerSettings
from diplo_gen.models.embedded_server.versions import Load
from diplo_gen.models.embedded_server.watchdog import has_hung
from diplo_gen.protos.serving_config_pb2 import ModelConfig, ModelConfigList, ModelServerConfig

# The workers' requests run side by side, which costs less than splitting each of them.
_RUNTIME = RuntimeSettings(nb_intra_op_threads=1, nb_inter_op_threads=-1)
_rejections: queue.SimpleQueue[tuple[str, int, str, float]] = queue.SimpleQueue()


class _WarningsToParent(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        report(warning=record.getMessage())


def main(given: Mapping[str, Any]) -> None:
    def beat() -> None:
        while True:
            if not has_hung():
                report(is_alive=True)
            time.sleep(HEARTBEAT_SECONDS)

    def obey() -> None:
        while True:
            server.models.reject(*_rejections.get())

    logging.getLogger("diplo_gen").addHandler(_WarningsToParent(logging.WARNING))
    threading.Thread(target=beat, daemon=True).start()
    server = ModelServer(_settings(given))
    server.models.poll()  # Workers may at once ask for any version, not only the highest.
    threading.Thread(target=obey, daemon=True).start()
    report(port=server.port)
    server.serve_until(threading.Event())


def _settings(given: Mapping[str, Any]) -> ServerSettings:
    def make_model(config: ModelConfig, load: Load) -> FallbackModel:
        model = FallbackModel(config, load, report)
        for name, number, of_files in given["deadly"]:
            if name == config.name:
                model.exclude(number, given["deadly_cause"], of_files)
        return model

    models = [
        model_config(name, Path(path), name in given["all_versions"])
        for name, path in given["models"].items()
    ]
    return ServerSettings(
        ModelServerConfig(model_config_list=ModelConfigList(config=models)),
        make_model=make_model,
        allows_reload=False,
        may_start_empty=given["may_start_empty"],
        poll_seconds=0.1,
        runtime=_RUNTIME,
        replies_as_content=True,
        # Requests that take turns on a core push each other out of its cache.
        nb_predict_threads=count_cores(),
        access=Access(token=given["secret"]),
        port=given["port"],
    )


if __name__ == "__main__":
    run_as_child(main, _rejections.put)
