"""The child of LocalModelServer. It reports to its parent in lines on standard output."""

import json
import logging
import shutil
import sys
import threading
from pathlib import Path

from diplo_gen.config.errors import InputError
from diplo_gen.processes import exit_with_parent, keep_freed_memory


def main() -> None:
    given = json.loads(sys.argv[1])
    folder = Path(given["folder"])
    exit_with_parent(lambda: shutil.rmtree(folder, ignore_errors=True))
    keep_freed_memory()
    reports = logging.StreamHandler(sys.stdout)
    reports.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    logging.getLogger("diplo_gen").addHandler(reports)

    # These take seconds, during which the parent may go.
    from diplo_gen.model.export import export_version
    from diplo_gen.model.network import Network
    from diplo_gen.serving.server import ModelServer, ServerSettings

    bundled = folder / "bundled"
    models = {name: Path(path or bundled) for name, path in given["models"].items()}
    try:
        if bundled in models.values() and not (bundled / "1").exists():
            export_version(Network(), bundled, 1)
        # The workers' requests run side by side, which costs less than splitting each of them.
        server = ModelServer(
            ServerSettings(
                models,
                port=given["port"],
                poll_seconds=0.1,
                all_versions=given["all_versions"],
                nb_op_threads=1,
                replies_as_content=True,
            )
        )
    except InputError as error:
        print("FATAL", error, flush=True)
        return
    print("READY", server.port, flush=True)
    server.serve_until(threading.Event())


if __name__ == "__main__":
    main()
