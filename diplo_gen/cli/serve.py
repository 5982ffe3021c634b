"""`diplo-gen serve`, and the commands that talk to it: `set` and `drop-consumer`."""

import argparse
import contextlib
import json
from collections.abc import Iterator, Sequence

from diplo_gen.base.errors import InputError
from diplo_gen.cli.arguments import (
    Parser,
    add_client_flags,
    add_hparam_flags,
    add_server_flags,
    adopt_credentials,
    folder_path,
    given_access,
    given_hparams,
    port_number,
    whole_number,
)
from diplo_gen.cli.output import new_run_path, only_results_on_stdout
from diplo_gen.client.channel import Channel
from diplo_gen.config.hparams import hparam_key
from diplo_gen.config.start_entries import parse_entries
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.environment_service import GameLimits
from diplo_gen.server.serve import Ports
from diplo_gen.server.serve import serve as serve_folder


def serve(parser: Parser, words: Sequence[str]) -> int:
    parser.add_flag("out", type=folder_path, metavar="DIR", help="default: a new one under runs/")
    parser.add_flag("port", type=port_number, default=8600, help="gRPC (default: 8600)")
    parser.add_flag(
        "http_port", type=port_number, default=8601, metavar="PORT", help="default: 8601"
    )
    add_server_flags(parser, is_client_too=True)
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
        stream, status = ports.addresses(access.host)
        line = f"stream at {stream} status at {access.scheme}://{status} files in {path}"
        print(line, file=results, flush=True)

    ports = Ports(arguments.port, arguments.http_port)
    limits = GameLimits(arguments.max_open_games, arguments.open_game_timeout)
    with only_results_on_stdout() as results:
        serve_folder(path, given_hparams(arguments), access, ports, limits, announce)
    return 0


def set_hparams(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("changes", nargs="+", metavar="KEY=VALUE")
    with _connect(parser, words) as (arguments, channel):
        changes = {}
        for key, equals, value in (text.partition("=") for text in arguments.changes):
            if not equals or hparam_key(key) in changes:
                raise InputError(f"give each hparam once, as KEY=VALUE, not {key!r:.80}")
            changes[hparam_key(key)] = value
        request = pb.SetHparamsRequest(hparams=json.dumps(changes))
        changed = json.loads(channel.call(channel.stream.SetHparams, request).hparams)
    if "start_strategy" in changed:
        entries = parse_entries(changed["start_strategy"])
        changed["start_strategy"] = ",".join(f"{it.name}={it.weight[0]:g}" for it in entries)
    print("\n".join(f"{key}={value}" for key, value in changed.items()))
    return 0


def drop_consumer(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("name", metavar="NAME")
    with _connect(parser, words) as (arguments, channel):
        channel.call(channel.stream.DropConsumer, pb.DropConsumerRequest(name=arguments.name))
    print(f"dropped {arguments.name}")
    return 0


@contextlib.contextmanager
def _connect(parser: Parser, words: Sequence[str]) -> Iterator[tuple[argparse.Namespace, Channel]]:
    parser.add_flag(
        "server", default="127.0.0.1:8600", metavar="HOST:PORT", help="default: %(default)s"
    )
    add_client_flags(parser)
    arguments = parser.parse(words)
    token = adopt_credentials(arguments)
    channel = Channel(arguments.server, token, arguments.tls_ca, connect_timeout=3)
    with contextlib.closing(channel):
        yield arguments, channel
