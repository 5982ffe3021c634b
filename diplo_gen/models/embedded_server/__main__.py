"""The process of `EmbeddedServerChild`."""

import logging
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diplo_gen.base.processes import count_cores, report, run_as_child
from diplo_gen.models.embedded_server.config import model_config
from diplo_gen.models.embedded_server.runtime import RuntimeSettings
from diplo_gen.models.embedded_server.server import ModelServer, ServerSettings
from diplo_gen.models.embedded_server.versions import Retries
from diplo_gen.protos.serving_config_pb2 import ModelConfigList, ModelServerConfig

# The workers' requests run side by side, which costs less than splitting each of them.
_RUNTIME = RuntimeSettings(nb_intra_op_threads=1, nb_inter_op_threads=-1, allows_xla=True)


class _WarningsToParent(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        report(warning=record.getMessage())


def main(given: Mapping[str, Any]) -> None:
    logging.getLogger("diplo_gen").addHandler(_WarningsToParent(logging.WARNING))
    server = ModelServer(_settings(given))
    report(port=server.port)
    server.serve_until(threading.Event())


def _settings(given: Mapping[str, Any]) -> ServerSettings:
    models = [
        model_config(name, Path(path), name in given["all_versions"])
        for name, path in given["models"].items()
    ]
    return ServerSettings(
        ModelServerConfig(model_config_list=ModelConfigList(config=models)),
        allows_reload=False,
        may_start_empty=given["all_versions"],
        poll_seconds=0.1,
        retries=Retries(most=60, seconds_apart=2.0),  # So quick a poll may catch a copy halfway.
        runtime=_RUNTIME,
        replies_as_content=True,
        # Requests that take turns on a core push each other out of its cache.
        nb_predict_threads=count_cores(),
        port=given["port"],
    )


if __name__ == "__main__":
    run_as_child(main, lambda given: shutil.rmtree(given["folder"], ignore_errors=True))
