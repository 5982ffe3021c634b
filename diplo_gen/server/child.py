"""Runs `serve` as a child of the learner, which keeps TensorFlow to itself."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from diplo_gen.base.access import Access, is_loopback
from diplo_gen.base.errors import RunError
from diplo_gen.base.invocation import current_command
from diplo_gen.base.processes import Child
from diplo_gen.config.hparams import HParams
from diplo_gen.server.serve import Ports

_SECONDS_TO_STOP = 10
_STANDARD_ERROR = 2


class ServerChild:
    """Owns the server process of one `train`. Making it blocks until the server listens.

    If it cannot start, its error is raised here and no process is left.
    """

    def __init__(self, out: Path, hparams: HParams, access: Access, ports: Ports) -> None:
        # A certificate need not name any address by which this machine reaches itself.
        is_plain = is_loopback(access.host) and not access.tls_cert
        given = {
            "command": current_command(),
            "out": str(out),
            "hparams": hparams.model_dump(exclude_unset=True),
            "access": access.to_json(),
            "ports": ports if is_plain else ports._replace(loopback=0),
        }
        self._child = Child("diplo_gen.server", given, output=_STANDARD_ERROR)
        try:
            self.ports = Ports(*self._read_report()["ports"])
        except BaseException:
            self._child.stop()
            raise
        self.address = (  # for the learner
            self.ports.addresses(access.host)[0] if is_plain else f"127.0.0.1:{self.ports.loopback}"
        )

    def close(self) -> None:
        self._child.stop(_SECONDS_TO_STOP)

    @contextlib.contextmanager
    def watching(self, *close_clients: Callable[[], object]) -> Iterator[None]:
        """Clients would wait for a dead server to come back. This raises what stopped it."""

        def watch() -> None:
            self._child.process.wait()
            for close in close_clients:
                close()

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        except Exception:
            if self._child.process.returncode is not None:
                self._read_report()
            raise

    def _read_report(self) -> dict[str, Any]:
        if fields := self._child.read_report():
            return fields
        raise RunError(f"the generator ended with status {self._child.process.wait()}; run again")
