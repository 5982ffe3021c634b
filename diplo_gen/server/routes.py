"""The HTTP routes."""

import json

import prometheus_client
from tornado import web

from diplo_gen.server.access import Access
from diplo_gen.server.hub import Hub
from diplo_gen.server.status import StatusCollector, status_of


class _Route(web.RequestHandler):
    needs_token = True

    def initialize(self, hub: Hub, access: Access) -> None:
        self.hub, self.access = hub, access

    def set_default_headers(self) -> None:
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.set_header("X-Content-Type-Options", "nosniff")

    def prepare(self) -> None:
        if self.needs_token and not self.access.admits(self.request.headers.get("Authorization")):
            self.set_status(401)
            self.set_header("WWW-Authenticate", "Bearer")
            self.finish("send the header 'Authorization: Bearer TOKEN'\n")


class _Health(_Route):
    needs_token = False

    def get(self) -> None:
        self.write("ok\n")


class _Summary(_Route):
    def get(self) -> None:
        status = status_of(self.hub)
        self.write(f"diplo-gen: {status.pop('waiting_for')}\n\n")
        del status["hparams"]
        for key, value in status.items():
            self.write(f"{key:<22}{json.dumps(value)}\n")


class _Status(_Route):
    def get(self) -> None:
        self.write(status_of(self.hub))


class _Metrics(_Route):
    def get(self) -> None:
        registry = prometheus_client.CollectorRegistry()
        registry.register(StatusCollector(self.hub))
        self.set_header("Content-Type", prometheus_client.CONTENT_TYPE_LATEST)
        self.write(prometheus_client.generate_latest(registry))


def make_application(hub: Hub, access: Access) -> web.Application:
    routes = {"/": _Summary, "/healthz": _Health, "/status": _Status, "/metrics": _Metrics}
    shared = {"hub": hub, "access": access}
    return web.Application(
        [(path, route, shared) for path, route in routes.items()], log_function=lambda _: None
    )
