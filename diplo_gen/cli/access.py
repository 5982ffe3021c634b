"""The flags that say who may connect to a server, and how a client proves that it may."""

import argparse
from pathlib import Path

from diplo_gen.cli.arguments import Parser
from diplo_gen.server.access import TOKEN_VARIABLE, Access, find_token


def add_host_flag(parser: Parser) -> None:
    parser.add_flag("host", default="127.0.0.1", help="any but loopback needs a token")


def add_server_flags(parser: Parser) -> None:
    add_host_flag(parser)
    _add_token_flag(parser)
    parser.add_flag("tls_cert", type=Path, metavar="FILE", help="PEM; turns on TLS")
    parser.add_flag("tls_key", type=Path, metavar="FILE", help="PEM")


def given_access(arguments: argparse.Namespace) -> Access:
    token = find_token(arguments.token_file)
    return Access(arguments.host, token, arguments.tls_cert, arguments.tls_key)


def add_client_flags(parser: Parser) -> None:
    _add_token_flag(parser)
    parser.add_flag("tls_ca", type=Path, metavar="FILE", help="the certificate to trust")


def _add_token_flag(parser: Parser) -> None:
    parser.add_flag("token_file", type=Path, metavar="FILE", help=f"default: ${TOKEN_VARIABLE}")
