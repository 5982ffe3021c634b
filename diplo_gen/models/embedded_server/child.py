"""Runs the embedded model server as a child, so that TensorFlow stays out of this process."""

import itertools
import logging
import secrets
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import IO

from diplo_gen.base.dialling import PrivateAddress
from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.files import unnamed_file
from diplo_gen.base.processes import Child
from diplo_gen.models.inference.backend import Endpoint

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1.0


class LoadError(RunError):
    """A version does not load. The message is the cause."""


class DiedLoadingError(RunError):
    """The server died or hung while it was loading the version, perhaps by chance."""


class EmbeddedServerChild:
    """Owns the model server's process, which is started only when there is something to load.

    The server watches no folder: it has what it has been told to load. If it dies or hangs, all
    that is lost, and the next load starts another. Any thread may call this, and nothing blocks.
    """

    def __init__(self, silence_seconds: float = 30.0) -> None:
        self.device = ""
        self._silence_seconds, self._nb_silent_beats = silence_seconds, 0
        self._secret = secrets.token_urlsafe()  # Any user of the machine can reach its port.
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._serials = itertools.count()
        # By the name that each is served under. The server loads them in this order.
        self._loading: dict[str, tuple[int, Future[Endpoint]]] = {}
        self._loaded: set[str] = set()

    def load(self, model_name: str, version: int, folder: Path) -> Future[Endpoint]:
        """Each load gets a name of its own, so that an endpoint never means two networks.

        The future raises LoadError, DiedLoadingError, or RunError if the server does not start.
        """
        future: Future[Endpoint] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            self._child = self._child or self._start()
            served_name = f"{model_name}-{next(self._serials)}"
            self._loading[served_name] = version, future
            self._child.send({"load": [served_name, model_name, version, str(folder.absolute())]})
        return future

    def has(self, endpoint: Endpoint) -> bool:
        return endpoint.model_name in self._loaded

    def unload(self, endpoint: Endpoint) -> None:
        with self._lock:
            if self._child and self.has(endpoint):
                self._loaded.remove(endpoint.model_name)
                self._child.send({"unload": endpoint.model_name})

    def close(self) -> None:
        with self._lock:
            child, self._child = self._child, None
        if child:
            child.process.kill()
            child.process.wait()

    def _start(self) -> Child:
        output, has_ended = unnamed_file(), threading.Event()
        child = Child("diplo_gen.models.embedded_server", self._secret, output)
        self._nb_silent_beats = 0
        threading.Thread(target=self._follow, args=(child, output, has_ended), daemon=True).start()
        threading.Thread(target=self._watch, args=(child, has_ended), daemon=True).start()
        return child

    def _follow(self, child: Child, output: IO[bytes], has_ended: threading.Event) -> None:
        error: RunError = DiedLoadingError("the model server dies or hangs as it loads it")
        with output:
            try:
                self._read_reports(child, output)
            except (InputError, RunError) as cause:
                error = RunError(f"the embedded model server failed to start: {cause}")
        has_ended.set()
        with self._lock:
            child.stop()
            if self._child and self._loaded:
                status = child.process.returncode
                log.warning("the model server ended with status %d; starting it again", status)
            for _, future in self._loading.values():
                future.set_exception(error)
                error = RunError("the embedded model server has ended")  # before it came to these
            self._child, self._loading, self._loaded = None, {}, set()

    def _read_reports(self, child: Child, output: IO[bytes]) -> None:
        """Until the server ends. Raises an error if it never served."""
        address = PrivateAddress()
        while fields := child.read_report():
            self._nb_silent_beats = 0
            with self._lock:
                match fields:
                    case {"port": port}:
                        address = PrivateAddress(f"127.0.0.1:{port}")
                        address.secret = self._secret
                    case {"loaded": [served_name, device]}:
                        self.device = device
                        version, future = self._loading.pop(served_name)
                        self._loaded.add(served_name)
                        future.set_result(Endpoint(address, served_name, version))
                    case {"failed": [served_name, cause]}:
                        self._loading.pop(served_name)[1].set_exception(LoadError(cause))
        if not address:
            output.seek(max(0, output.seek(0, 2) - 2000))
            raise RunError(output.read().decode(errors="replace").strip() or "it died")

    def _watch(self, child: Child, has_ended: threading.Event) -> None:
        """Counts beats, not seconds, so that a suspended machine loses no server."""
        while not has_ended.wait(HEARTBEAT_SECONDS):
            self._nb_silent_beats += 1
            if self._nb_silent_beats * HEARTBEAT_SECONDS > self._silence_seconds:
                log.warning(
                    "the model server has hung for %g s (see worker_timeout)", self._silence_seconds
                )
                child.process.kill()
                return
