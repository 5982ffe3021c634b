"""`diplo-gen view`."""

import asyncio
from collections.abc import Sequence

from diplo_gen.cli.access import add_server_flags, given_access
from diplo_gen.cli.arguments import Parser, folder_path, port_number
from diplo_gen.protos.listening import host_and_port
from diplo_gen.server.routes import view_folder


def view(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("folder", type=folder_path, metavar="DIR", help="it is only read")
    parser.add_flag("http_port", type=port_number, default=8601, help="default: 8601")
    add_server_flags(parser)
    given = parser.parse(words)
    access = given_access(given)

    def announce(port: int) -> None:
        print(f"dashboard at {access.scheme}://{host_and_port(access.host, port)}", flush=True)

    asyncio.run(view_folder(given.folder, access, given.http_port, announce))
    return 0
