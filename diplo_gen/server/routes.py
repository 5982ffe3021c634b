"""The HTTP port: of a server, or of a run folder with no generator behind it."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from tornado import web
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from diplo_gen.generator.tasks import on_stop_signal
from diplo_gen.protos.listening import check_port
from diplo_gen.server.access import Access
from diplo_gen.server.hub import Hub
from diplo_gen.server.status import status_of
from diplo_gen.web.application import make_site


def make_application(hub: Hub, access: Access) -> web.Application:
    return make_site(hub.folder.path, access, lambda: status_of(hub))


def start_http(site: web.Application, access: Access, port: int) -> tuple[HTTPServer, int]:
    """On the running loop. A port of 0 becomes a free one."""
    check_port(access.host, port)
    sockets = bind_sockets(port, access.host)
    http = HTTPServer(site, ssl_options=access.ssl_context(), max_body_size=1 << 16)
    http.add_sockets(sockets)
    return http, sockets[0].getsockname()[1]


async def view_folder(
    folder: Path, access: Access, port: int, on_listening: Callable[[int], object]
) -> None:
    """Returns on Ctrl-C or SIGTERM."""
    stopped = asyncio.Event()
    on_stop_signal(lambda _: stopped.set())
    http, bound_port = start_http(make_site(folder, access), access, port)
    on_listening(bound_port)
    await stopped.wait()
    http.stop()
    await http.close_all_connections()
