"""Runs `serve` as a child of the learner, which keeps TensorFlow to itself."""

import contextlib
import json
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from diplo_gen.config.errors import InputError, RunError
from diplo_gen.config.hparams import HParams
from diplo_gen.processes import start_child, stop_child
from diplo_gen.server.access import Access
from diplo_gen.server.serve import Ports

_SECONDS_TO_STOP = 10


class OwnServer:
    """Entering blocks until it listens."""

    def __init__(self, out: Path, hparams: HParams, access: Access, ports: Ports) -> None:
        self.ports = ports
        self._given = {
            "out": str(out),
            "hparams": hparams.model_dump(exclude_unset=True),
            "host": access.host,
            "token": access.token,
            "ports": ports,
        }

    def __enter__(self) -> Self:
        self._child = start_child("diplo_gen.training", [], stdout=subprocess.PIPE)
        assert self._child.stdin is not None
        try:
            # Not as an argument, where other users would see the token.
            self._child.stdin.write(json.dumps(self._given).encode() + b"\n")
            self._child.stdin.flush()
            self.ports = Ports(*self._read_report()["ports"])
        except BaseException:
            stop_child(self._child)
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(_SECONDS_TO_STOP)
        stop_child(self._child)

    @contextlib.contextmanager
    def watching(self, *close_clients: Callable[[], object]) -> Iterator[None]:
        """Clients would wait for a dead server to come back. This raises what stopped it."""

        def watch() -> None:
            self._child.wait()
            for close in close_clients:
                close()

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        except Exception:
            if self._child.returncode is not None:
                self._read_report()
            raise

    def _read_report(self) -> Any:
        assert self._child.stdout is not None
        if not (line := self._child.stdout.readline()):
            raise RunError(f"the generator ended with status {self._child.wait()}; run again")
        report = json.loads(line)
        if "error" in report:
            raise (InputError if report["is_users_mistake"] else RunError)(report["error"])
        return report
