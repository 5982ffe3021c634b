"""The child of LocalModelServer. It reports to its parent in lines on standard output."""

import json
import logging
import shutil
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diplo_gen.config.errors import InputError
from diplo_gen.processes import count_cores, exit_with_parent, tune_memory
from diplo_gen.protos.serving_config_pb2 import ModelConfigList, ModelServerConfig
from diplo_gen.serving.config import model_config
from diplo_gen.serving.runtime import RuntimeSettings
from diplo_gen.serving.server import ModelServer, ServerSettings
from diplo_gen.serving.versions import Retries

# The workers' requests run side by side, which costs less than splitting each of them.
_RUNTIME = RuntimeSettings(nb_intra_op_threads=1, nb_inter_op_threads=-1, allows_xla=True)


def main() -> None:
    given = json.loads(sys.argv[1])
    folder = Path(given["folder"])
    exit_with_parent(lambda: shutil.rmtree(folder, ignore_errors=True))
    tune_memory()
    reports = logging.StreamHandler(sys.stdout)
    reports.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    logging.getLogger("diplo_gen").addHandler(reports)

    try:
        server = ModelServer(_settings(given))
    except InputError as error:
        print("FATAL", error, flush=True)
        return
    print("READY", server.port, flush=True)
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
    main()
