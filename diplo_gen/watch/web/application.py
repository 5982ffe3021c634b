"""The routes, and the HTTP port that has them: of a server, or of a run folder alone."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import prometheus_client
from tornado import web
from tornado.httpserver import HTTPServer
from tornado.iostream import IOStream
from tornado.netutil import bind_sockets

from diplo_gen.base.access import Access
from diplo_gen.base.ports import check_port
from diplo_gen.base.tasks import on_stop_signal
from diplo_gen.config.hparams import POWERS
from diplo_gen.data.store.run_reader import NOBODY, PAGE_SIZE, GameFilter, GameFinder, RunReader
from diplo_gen.watch.analysis.health import BESIDE_A_GENERATOR, ON_ITS_OWN
from diplo_gen.watch.drawing.svg import POWER_COLOURS
from diplo_gen.watch.web.figures import Figures, Status
from diplo_gen.watch.web.handler import Guarded, Page
from diplo_gen.watch.web.metrics import format_metrics
from diplo_gen.watch.web.viewer import Viewer

_HERE = Path(__file__).parent
_MOST_CONNECTIONS = 128


class _Site:
    """Figures and games have a thread each, so that a slow search does not hold up /status."""

    def __init__(self, folder: Path, read_server: Callable[[], Status] | None) -> None:
        reader = RunReader(folder)
        self.read_server: Callable[[], Status | None] = read_server or (lambda: None)
        self.figures = Figures(reader, BESIDE_A_GENERATOR if read_server else ON_ITS_OWN)
        self.finder, self.viewer = GameFinder(reader), Viewer(reader)
        self.figures_thread, self.games_thread = ThreadPoolExecutor(1), ThreadPoolExecutor(1)


class _SiteHandler(Guarded):
    @property
    def site(self) -> _Site:
        site: _Site = self.settings["site"]
        return site

    async def read_status(self) -> Status:
        site = self.site
        return await self.work(site.figures_thread, site.figures.status, site.read_server())

    def get_text(self, name: str) -> str:
        """Exactly as it was sent: `get_argument` would change control characters in an id."""
        return self.decode_argument(self.request.query_arguments.get(name, [b""])[-1], name) or ""


class _HealthHandler(_SiteHandler):
    def prepare(self) -> None:
        """Probes have no token, and without one it says only whether all is well."""
        self.check_host()

    def get(self) -> None:
        if stall := (self.site.read_server() or {}).get("stall"):
            self.set_status(503)
            is_trusted = self.settings["access"].admits(self.request.headers.get("Authorization"))
            self.write(f"{stall['summary']}: {stall['details']}\n" if is_trusted else "stalled\n")
        else:
            self.write("ok\n")


class _Status(_SiteHandler):
    async def get(self) -> None:
        self.write(await self.read_status())


class _PrometheusHandler(_SiteHandler):
    async def get(self) -> None:
        text = format_metrics(await self.read_status())
        self.set_header("Content-Type", prometheus_client.CONTENT_TYPE_LATEST)
        self.write(text)


class _Charts(_SiteHandler):
    async def get(self) -> None:
        site, is_whole_run = self.site, self.get_text("span") == "all"
        self.write(await self.work(site.figures_thread, site.figures.charts, is_whole_run))


class _Dashboard(_SiteHandler, Page):
    async def get(self) -> None:
        self.show("dashboard.html", status=await self.read_status())


class _GamesHandler(_SiteHandler, Page):
    async def get(self) -> None:
        wanted = GameFilter(*map(self.get_text, GameFilter._fields))
        text = self.get_text("page") or "1"
        if not (text.isdecimal() and len(text) < 10 and int(text)):
            raise web.HTTPError(400, "a page is a number from 1 up")
        page = await self.work(self.site.games_thread, self.site.finder.page, wanted, int(text))
        given = {name: value for name, value in wanted._asdict().items() if value}
        self.show(
            "games.html",
            page=page,
            wanted=wanted,
            number=int(text),
            nb_pages=max(1, math.ceil(page.nb_matching / PAGE_SIZE)),
            link_to=lambda number: "?" + urlencode(given | {"page": number}),
            powers=POWERS,
            nobody=NOBODY,
        )


class _GameHandler(_SiteHandler, Page):
    async def get(self) -> None:
        game = await self.work(
            self.site.games_thread, self.site.viewer.describe, self.get_text("id")
        )
        self.show("game.html", game=game)


class _BoardHandler(_SiteHandler):
    async def get(self) -> None:
        text = self.get_text("phase") or "0"
        phase = int(text) if text.isdecimal() and len(text) < 10 else text
        site = self.site
        board = await self.work(site.games_thread, site.viewer.draw, self.get_text("id"), phase)
        self.set_header("Content-Type", "image/svg+xml; charset=utf-8")
        self.write(board)


class _OptionsHandler(_SiteHandler):
    async def get(self) -> None:
        text, site = self.get_text("phase"), self.site
        if not (text.isdecimal() and len(text) < 10):
            raise web.HTTPError(400, "a phase is a number from 0 up")
        asked = self.get_text("id"), int(text), self.get_text("power")
        self.write(await self.work(site.games_thread, site.viewer.explain, *asked))


class _Colours(Guarded):
    def get(self) -> None:
        self.set_header("Content-Type", "text/css; charset=utf-8")
        for power, colour in POWER_COLOURS.items():
            self.write(f".{power} {{ --colour: {colour}; }}\n")


class _File(Guarded, web.StaticFileHandler):
    def get_content_type(self) -> str:
        """Some systems' tables have a type for scripts that browsers refuse."""
        kind = "css" if (self.absolute_path or "").endswith(".css") else "javascript"
        return f"text/{kind}; charset=utf-8"


class _Missing(Guarded):
    def get(self) -> None:
        raise web.HTTPError(404)


def make_site(
    folder: Path, access: Access, read_server: Callable[[], Status] | None = None
) -> web.Application:
    """`read_server` gives the figures of the server that this is a part of, if it is."""
    return web.Application(
        [
            ("/", _Dashboard),
            ("/healthz", _HealthHandler),
            ("/status", _Status),
            ("/metrics", _PrometheusHandler),
            ("/charts", _Charts),
            ("/games", _GamesHandler),
            ("/game", _GameHandler),
            (r"/board\.svg", _BoardHandler),
            ("/options", _OptionsHandler),
            (r"/powers\.css", _Colours),
            (r"/static/([a-z]+\.(?:js|css))", _File, {"path": str(_HERE / "static")}),
        ],
        default_handler_class=_Missing,
        template_path=str(_HERE / "templates"),
        log_function=lambda _: None,
        site=_Site(folder, read_server),
        access=access,
        run_name=folder.resolve().name.encode(errors="replace").decode(),
    )


class _BoundedServer(HTTPServer):
    """Closes its oldest connection for a new one, so that idle ones neither pile up nor bar it."""

    def initialize(self, *arguments: Any, **settings: Any) -> None:
        super().initialize(*arguments, **settings)
        self._streams: list[IOStream] = []

    def handle_stream(self, stream: IOStream, address: tuple[Any, ...]) -> None:
        self._streams = [*(other for other in self._streams if not other.closed()), stream]
        if len(self._streams) > _MOST_CONNECTIONS:
            self._streams.pop(0).close()
        super().handle_stream(stream, address)


def start_http(site: web.Application, access: Access, port: int) -> tuple[HTTPServer, int]:
    """On the running loop. A port of 0 becomes a free one."""
    check_port(access.host, port)
    sockets = bind_sockets(port, access.host)
    limits = {"max_body_size": 1 << 16, "idle_connection_timeout": 30, "body_timeout": 30}
    http = _BoundedServer(site, ssl_options=access.ssl_context(), **limits)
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
