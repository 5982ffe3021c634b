"""What every route has in common: the token, the headers, and errors as one line of text."""

import asyncio
import hmac
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tornado import web

from diplo_gen.base.access import Access, is_loopback
from diplo_gen.base.errors import InputError

T = TypeVar("T")

# Whatever a name or an id may hold, no script runs but ours, and nothing loads from elsewhere.
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'"
_LOGIN_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'self'"


class Guarded(web.RequestHandler):
    """A program sends the token in a header. A person types it once, and gets a cookie."""

    def set_default_headers(self) -> None:
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Content-Security-Policy", _POLICY)
        self.set_header("Cache-Control", "private, no-cache")

    def check_host(self) -> None:
        """Without a token, any web page could point a name of its own at this machine and read."""
        name = self.request.host_name.strip("[]").removesuffix(".")
        is_own = (
            is_loopback(name) or name.endswith(".localhost") or name == socket.gethostname().lower()
        )
        if not (is_own or self.settings["access"].token):
            raise web.HTTPError(403, "without a token, this server answers only to localhost")

    def prepare(self) -> None:
        self.check_host()
        access: Access = self.settings["access"]
        if access.admits(self.request.headers.get("Authorization")):
            return
        # Browsers send a cookie to every port of a host, so it must not be the token itself.
        name, ticket = f"diplo_gen_{self._signed('name')[:8]}", self._signed("ticket")
        is_login = self.request.method == "POST" and isinstance(self, Page)
        if is_login and access.admits(f"Bearer {self.get_body_argument('token', '')}"):
            is_secure = self.request.protocol == "https"
            self.set_cookie(name, ticket, httponly=True, samesite="Lax", secure=is_secure)
            self.redirect(f"?{self.request.query}", status=303)
        elif not hmac.compare_digest((self.get_cookie(name) or "").encode(), ticket.encode()):
            self._refuse(was_wrong=is_login)

    def _signed(self, purpose: str) -> str:
        return hmac.new(
            self.settings["access"].token.encode(), purpose.encode(), "sha256"
        ).hexdigest()

    def _refuse(self, was_wrong: bool) -> None:
        self.set_status(401)
        self.set_header("WWW-Authenticate", "Bearer")
        if isinstance(self, Page) and "text/html" in self.request.headers.get("Accept", ""):
            self.set_header("Content-Security-Policy", _LOGIN_POLICY)
            self.show("login.html", was_wrong=was_wrong)
        else:
            self.finish("send the header 'Authorization: Bearer TOKEN'\n")

    async def work(self, thread: ThreadPoolExecutor, function: Callable[..., T], *given: Any) -> T:
        """Off the event loop, which may be the generator's."""
        try:
            return await asyncio.get_running_loop().run_in_executor(thread, function, *given)
        except InputError as error:
            raise web.HTTPError(400, "%s", error) from None

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        if isinstance(error, web.HTTPError) and error.log_message:
            self.finish(f"{error.log_message % error.args if error.args else error.log_message}\n")
        else:
            self.finish(f"{status_code}: {self._reason}\n")

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, web.HTTPError):  # The one who asked has been told.
            super().log_exception(kind, error, traceback)


class Page(Guarded):
    def show(self, template: str, **values: object) -> None:
        self.set_header("Content-Type", "text/html; charset=utf-8")
        self.finish(self.render_string(template, run_name=self.settings["run_name"], **values))
