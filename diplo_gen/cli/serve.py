"""`diplo-gen serve` and `diplo-gen drop-consumer`."""

from collections.abc import Sequence

from diplo_gen.base.access import find_token
from diplo_gen.base.ports import host_and_port
from diplo_gen.cli.arguments import (
    Parser,
    add_client_flags,
    add_hparam_flags,
    add_server_flags,
    folder_path,
    given_access,
    given_hparams,
    port_number,
    whole_number,
)
from diplo_gen.cli.output import new_run_path, only_results_on_stdout
from diplo_gen.client.replay_client import ReplayClient
from diplo_gen.server.environment_service import GameLimits
from diplo_gen.server.serve import Ports
from diplo_gen.server.serve import serve as serve_folder


def serve(parser: Parser, words: Sequence[str]) -> int:
    parser.add_flag("out", type=folder_path, metavar="DIR", help="default: a new one under runs/")
    parser.add_flag("port", type=port_number, default=8600, help="gRPC (default: 8600)")
    parser.add_flag(
        "http_port", type=port_number, default=8601, metavar="PORT", help="default: 8601"
    )
    add_server_flags(parser)
    parser.add_flag(
        "max_open_games",
        type=whole_number(1, 10**6),
        default=GameLimits().most_open,
        metavar="N",
        help="in the environment service (default: %(default)s)",
    )
    parser.add_flag(
        "open_game_timeout",
        type=whole_number(1),
        default=GameLimits().idle_seconds,
        metavar="SECONDS",
        help="an open game expires when idle for this long (default: %(default)s)",
    )
    add_hparam_flags(parser)
    arguments = parser.parse(words)
    access = given_access(arguments)
    path = arguments.out or new_run_path()

    def announce(ports: Ports) -> None:
        stream, status = (host_and_port(access.host, port) for port in ports)
        line = f"stream at {stream} status at {access.scheme}://{status} files in {path}"
        print(line, file=results, flush=True)

    ports = Ports(arguments.port, arguments.http_port)
    limits = GameLimits(arguments.max_open_games, arguments.open_game_timeout)
    with only_results_on_stdout() as results:
        serve_folder(path, given_hparams(arguments), access, ports, limits, announce)
    return 0


def drop_consumer(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("name", metavar="NAME")
    parser.add_flag(
        "server", default="127.0.0.1:8600", metavar="HOST:PORT", help="default: %(default)s"
    )
    add_client_flags(parser)
    arguments = parser.parse(words)
    token = find_token(arguments.token_file)
    with ReplayClient(
        arguments.server, token=token, tls_ca=arguments.tls_ca, connect_timeout=3
    ) as client:
        client.drop_consumer(arguments.name)
    print(f"dropped {arguments.name}")
    return 0
