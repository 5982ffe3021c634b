"""The HTTP routes of a server."""

from tornado import web

from diplo_gen.server.access import Access
from diplo_gen.server.hub import Hub
from diplo_gen.server.status import status_of
from diplo_gen.web.application import make_site


def make_application(hub: Hub, access: Access) -> web.Application:
    return make_site(hub.folder.path, access, lambda: status_of(hub))
