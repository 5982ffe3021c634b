"""The server of `diplo-gen train`. It reports to its parent in JSON lines on standard output."""

import contextlib
import json
import logging
import sys
from pathlib import Path

from diplo_gen.config.errors import InputError, RunError
from diplo_gen.processes import exit_with_parent, tune_memory
from diplo_gen.server.access import Access
from diplo_gen.server.environment_service import GameLimits
from diplo_gen.server.serve import Ports, serve


def main() -> None:
    given = json.loads(sys.stdin.readline())
    exit_with_parent()
    tune_memory()
    logging.basicConfig(format="diplo-gen: %(message)s", level=logging.WARNING)
    reports = sys.stdout

    def report(**fields: object) -> None:
        print(json.dumps(fields), file=reports, flush=True)

    try:
        with contextlib.redirect_stdout(sys.stderr):
            serve(
                Path(given["out"]),
                given["hparams"],
                Access(given["host"], given["token"]),
                Ports(*given["ports"]),
                GameLimits(),
                lambda ports: report(ports=ports),
            )
    except (InputError, RunError) as error:
        report(error=str(error), is_users_mistake=isinstance(error, InputError))


if __name__ == "__main__":
    main()
