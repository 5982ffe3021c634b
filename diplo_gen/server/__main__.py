"""The process of `ServerChild`."""

import logging
from pathlib import Path
from typing import Any

from diplo_gen.base.access import Access
from diplo_gen.base.invocation import set_command
from diplo_gen.base.processes import report, run_as_child
from diplo_gen.server.environment_service import GameLimits
from diplo_gen.server.serve import Ports, serve


def main(given: dict[str, Any]) -> None:
    logging.basicConfig(format="diplo-gen: %(message)s", level=logging.WARNING)
    set_command(given["command"])
    serve(
        Path(given["out"]),
        given["hparams"],
        Access.from_json(given["access"]),
        Ports(*given["ports"]),
        GameLimits(),
        lambda ports: report(ports=ports),
        purpose="training",
    )


if __name__ == "__main__":
    run_as_child(main)
