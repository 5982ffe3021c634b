"""`diplo-gen view`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from diplo_gen.cli.arguments import Parser, folder_path, port_number
from diplo_gen.protos.listening import host_and_port
from diplo_gen.server.access import TOKEN_VARIABLE, Access, find_token
from diplo_gen.server.routes import view_folder


def view(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("folder", type=folder_path, metavar="DIR", help="it is only read")
    parser.add_flag("http_port", type=port_number, default=8601, help="default: 8601")
    parser.add_flag("host", default="127.0.0.1", help="any but loopback needs a token")
    parser.add_flag("token_file", type=Path, metavar="FILE", help=f"default: ${TOKEN_VARIABLE}")
    parser.add_flag("tls_cert", type=Path, metavar="FILE", help="PEM; turns on TLS")
    parser.add_flag("tls_key", type=Path, metavar="FILE", help="PEM")
    given = parser.parse(words)
    access = Access(given.host, find_token(given.token_file), given.tls_cert, given.tls_key)

    def announce(port: int) -> None:
        scheme = "https" if access.tls_cert else "http"
        print(f"dashboard at {scheme}://{host_and_port(access.host, port)}", flush=True)

    asyncio.run(view_folder(given.folder, access, given.http_port, announce))
    return 0
