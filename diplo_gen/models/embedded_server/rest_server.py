"""The REST port: Tornado, on a thread of its own."""

import asyncio
import json
import math
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from grpc import StatusCode
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler, stream_request_body

from diplo_gen.base.access import WRONG_TOKEN, Access
from diplo_gen.base.processes import count_cores
from diplo_gen.models.embedded_server.api import ServingApi
from diplo_gen.models.embedded_server.rest_api import answer
from diplo_gen.models.embedded_server.status import StatusError

_MOST_BODY_BYTES = 100 << 20
_HTTP_CODES = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.NOT_FOUND: 404,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}
_CORS_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "POST, GET",
    "Access-Control-Allow-Headers": "Content-Type",
}


@dataclass(frozen=True)
class RestSettings:
    port: int = 8501  # 0 picks a free one
    nb_threads: int = 4 * count_cores()
    timeout_seconds: float = 30.0  # 0 is none
    allows_cors: bool = False
    metrics_path: str | None = None


class RestServer:
    def __init__(self, api: ServingApi, access: Access, settings: RestSettings) -> None:
        self._tls = access.ssl_context()
        self._sockets = bind_sockets(settings.port, access.host)
        self.port: int = self._sockets[0].getsockname()[1]
        self._threads = ThreadPoolExecutor(settings.nb_threads)
        routes: list[Any] = [(r"(?i)/v1/.*", _ApiHandler, {"api": api, "threads": self._threads})]
        if settings.metrics_path:
            routes.insert(0, (re.escape(settings.metrics_path), _MetricsHandler, {"api": api}))
        self._application = Application(
            routes, log_function=lambda handler: None, access=access, rest=settings
        )
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._serve()], daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._loop.close()

    async def _serve(self) -> None:
        server = HTTPServer(
            self._application,
            ssl_options=self._tls,
            decompress_request=True,
            max_body_size=_MOST_BODY_BYTES,
        )
        server.add_sockets(self._sockets)
        await self._stopping.wait()
        server.stop()
        await asyncio.to_thread(self._threads.shutdown)  # Requests under way get their answers.
        await server.close_all_connections()


# The token is then checked before the body is read, and the body is never parsed as a form.
@stream_request_body
class _RestHandler(RequestHandler):
    def prepare(self) -> None:
        self._chunks: list[bytes] = []
        access: Access = self.settings["access"]
        self.set_header("Content-Type", "application/json")
        if self.settings["rest"].allows_cors:
            for name, value in _CORS_HEADERS.items():
                self.set_header(name, value)
            if access.token:
                self.add_header("Access-Control-Allow-Headers", "Authorization")
            if self.request.method == "OPTIONS":  # A browser sends no token with it.
                self.finish()
                return
        if not access.admits(self.request.headers.get("Authorization")):
            self.set_status(401)
            self.set_header("WWW-Authenticate", "Bearer")
            self.finish(json.dumps({"error": WRONG_TOKEN}))

    def data_received(self, chunk: bytes) -> None:
        self._chunks.append(chunk)


class _ApiHandler(_RestHandler):
    def initialize(self, api: ServingApi, threads: ThreadPoolExecutor) -> None:
        self._api, self._threads = api, threads

    async def get(self) -> None:
        request, timeout = self.request, self.settings["rest"].timeout_seconds or None
        deadline = time.monotonic() + (timeout or math.inf)
        work = self._threads.submit(
            answer, self._api, request.method or "", request.path, b"".join(self._chunks), deadline
        )
        try:
            self.write(await asyncio.wait_for(asyncio.wrap_future(work), timeout))
        except StatusError as error:
            self._refuse(error.code, str(error))
        except TimeoutError:
            self._refuse(StatusCode.DEADLINE_EXCEEDED, "the request timed out")

    post = put = patch = delete = head = options = get

    def _refuse(self, code: StatusCode, message: str) -> None:
        self.set_status(_HTTP_CODES.get(code, 500))
        self.write(json.dumps({"error": message}))


class _MetricsHandler(_RestHandler):
    def initialize(self, api: ServingApi) -> None:
        self._api = api

    def get(self) -> None:
        self.set_header("Content-Type", "text/plain; version=0.0.4")
        self.write(self._api.metrics.page())
