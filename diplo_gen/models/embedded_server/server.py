"""The parts put together, and the loop that polls for new versions and configs."""

import contextlib
import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from diplo_gen.base.access import Access
from diplo_gen.base.errors import InputError
from diplo_gen.base.ports import EXCLUSIVE_PORT, check_port, listen
from diplo_gen.base.processes import count_cores
from diplo_gen.models.embedded_server.api import ServingApi
from diplo_gen.models.embedded_server.batching import BatchScheduler
from diplo_gen.models.embedded_server.config import BatchingSettings, read_config
from diplo_gen.models.embedded_server.grpc_services import (
    TokenCheck,
    health_handler,
    serving_handlers,
)
from diplo_gen.models.embedded_server.loading import VersionLoader
from diplo_gen.models.embedded_server.metrics import ServerMetrics
from diplo_gen.models.embedded_server.models import Models
from diplo_gen.models.embedded_server.rest_server import RestServer, RestSettings
from diplo_gen.models.embedded_server.runtime import RuntimeSettings
from diplo_gen.models.embedded_server.status import StatusError
from diplo_gen.models.embedded_server.versions import Retries, ServedModel
from diplo_gen.protos.serving_config_pb2 import ModelServerConfig

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class ServerSettings:
    config: ModelServerConfig
    config_file: Path | None = None  # read again every `config_poll_seconds`, if that is not 0
    config_poll_seconds: float = 0.0
    allows_reload: bool = True
    allows_early_labels: bool = False
    poll_seconds: float = 1.0  # 0 polls once
    retries: Retries = field(default_factory=Retries)
    runtime: RuntimeSettings = field(default_factory=RuntimeSettings)
    batching: BatchingSettings | None = None
    batching_is_per_model: bool = False
    replies_as_content: bool = False
    access: Access = field(default_factory=Access)
    port: int | None = 8500  # 0 picks a free one
    socket_path: Path | None = None
    nb_grpc_threads: int = 4 * count_cores()  # As in TensorFlow Serving, more calls are refused.
    nb_predict_threads: int | None = None  # With threads of its own, Predict queues instead.
    grpc_options: Sequence[tuple[str, int | str]] = ()
    has_health_service: bool = False
    rest: RestSettings | None = None


class ModelServer:
    """Owns the ports, the request threads and the loaded models.

    As in TensorFlow Serving, making it blocks until every model has a version loaded, and only then
    do the ports open. If that fails, nothing is left open. `serve_until` loads the later versions.
    """

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._config_problem = ""
        metrics = ServerMetrics(is_on=bool(settings.rest and settings.rest.metrics_path))
        with contextlib.ExitStack() as parts:
            scheduler = None
            if settings.batching:
                scheduler = BatchScheduler(
                    settings.batching, settings.batching_is_per_model, metrics
                )
                parts.callback(scheduler.close)
            self._scheduler = scheduler
            self.models = Models(
                lambda config: ServedModel(
                    config, VersionLoader(settings.runtime, scheduler), settings.retries
                ),
                settings.allows_early_labels,
            )
            self._load_first_versions()
            # Without polling, TensorFlow Serving would wait for such a model for good.
            self.models.takes_new_models = settings.poll_seconds > 0
            api = ServingApi(self.models, metrics, settings.replies_as_content)
            self.rest_port = None
            if settings.rest:
                try:
                    check_port(settings.access.host, settings.rest.port)
                except InputError as error:
                    log.warning("%s; REST is off, and only gRPC answers", error)
                else:
                    rest = RestServer(api, settings.access, settings.rest)
                    parts.callback(rest.close)
                    self.rest_port = rest.port
            server, self.port = start_grpc(api, settings)
            parts.callback(lambda: server.stop(_GRACE_SECONDS).wait())
            self._parts = parts.pop_all()

    def serve_until(self, stop: threading.Event) -> None:
        """However it ends, the server is closed."""
        looks = _Timer(self._settings.poll_seconds)
        rereads = _Timer(self._settings.config_poll_seconds)
        try:
            while not stop.wait(_TICK_SECONDS):
                if rereads.is_due():
                    self._reread_config()
                self.models.poll(looks.is_due())
        finally:
            if self._scheduler:
                self._scheduler.close()  # First, so that no request waits for its batch to fill.
            self._parts.close()

    def _load_first_versions(self) -> None:
        try:
            names = self.models.configure(self._settings.config)
            self.models.await_models(names, is_patient=lambda: True)
        except StatusError as error:
            raise InputError(str(error)) from None

    def _reread_config(self) -> None:
        if not self._settings.config_file:
            return
        problem = ""
        try:
            self.models.configure(read_config(self._settings.config_file, ModelServerConfig))
        except (InputError, StatusError) as error:
            problem = str(error)
            if problem != self._config_problem:
                log.warning("%s; the last model config stays", problem)
        self._config_problem = problem


class _Timer:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last = time.monotonic()

    def is_due(self) -> bool:
        """Never, if the period is not positive."""
        now = time.monotonic()
        is_due = 0 < self._seconds <= now - self._last
        if is_due:
            self._last = now
        return is_due


def start_grpc(api: ServingApi, settings: ServerSettings) -> tuple[grpc.Server, int | None]:
    handlers = serving_handlers(api, settings.allows_reload, settings.nb_predict_threads)
    if settings.has_health_service:
        handlers.append(health_handler())
    options = dict(
        [EXCLUSIVE_PORT, ("grpc.max_receive_message_length", 2**31 - 1), *settings.grpc_options]
    )
    threads = ThreadPoolExecutor(settings.nb_grpc_threads)
    most_calls = None if settings.nb_predict_threads else settings.nb_grpc_threads
    checks: list[grpc.ServerInterceptor] = (
        [TokenCheck(settings.access)] if settings.access.token else []
    )
    server = grpc.server(threads, handlers, checks, list(options.items()), most_calls)
    port = None if settings.port is None else listen(server, settings.access, settings.port)
    if settings.socket_path:
        try:
            server.add_insecure_port(f"unix:{settings.socket_path.absolute()}")
        except RuntimeError:
            raise InputError(f"cannot listen on the socket {settings.socket_path}") from None
    server.start()
    return server, port
