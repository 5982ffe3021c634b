"""What the commands' parsers have in common: the hparams' flags, and those of access."""

import argparse
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from pydantic import BaseModel

from diplo_gen.base.access import (
    INSECURE_VARIABLE,
    TLS_CA_VARIABLE,
    TOKEN_VARIABLE,
    Access,
    find_token,
    is_network_private,
)
from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.files import user_path
from diplo_gen.config.hparams import HParams
from diplo_gen.config.hparams_file import read_hparams_file


class Parser(argparse.ArgumentParser):
    """Mistakes become InputError. Dashes and underscores are interchangeable in flags."""

    def __init__(self, **settings: Any) -> None:
        self._flags: list[str] = []
        super().__init__(allow_abbrev=False, **settings)

    def add_flag(self, name: str, group: Any = None, **settings: Any) -> None:
        self._flags.append(_with_dashes(f"--{name}"))
        (group or self).add_argument(self._flags[-1], dest=name, **settings)

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        words = [_with_dashes(word) for word in words]
        for word in words:
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in (*self._flags, "--help", "--"):
                raise unknown_name("flag or hparam", flag, self._flags)
        return self.parse_args(words)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _with_dashes(word: str) -> str:
    if not word.startswith("--") or word == "--":
        return word
    flag, equals, value = word.partition("=")
    return flag.replace("_", "-").rstrip("-") + equals + value


def whole_number(least: int, most: int = 2**62) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            number = int(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number") from None
        if not least <= number <= most:
            limit = f"at least {least}" if number < least else f"at most {most}"
            raise argparse.ArgumentTypeError(f"should be {limit}, not {number}")
        return number

    return parse


port_number = whole_number(0, 65535)


def folder_path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("should not be empty")
    return user_path(text)


def add_hparam_flags(parser: Parser, defaults: Mapping[str, Any] | None = None) -> None:
    parser.add_flag(
        "hparams", type=folder_path, metavar="FILE", help="YAML or JSON; flags win over it"
    )
    add_setting_flags(parser, "hparams", HParams, defaults)


def add_setting_flags(
    parser: Parser, title: str, model: type[BaseModel], defaults: Mapping[str, Any] | None = None
) -> None:
    """`defaults` are those that this command has of its own, for the help to show."""
    group = parser.add_argument_group(title)
    for name, field in model.model_fields.items():
        settings: dict[str, Any] = {"metavar": "VALUE"}
        if field.annotation is bool:
            settings = {"nargs": "?", "const": "true", "metavar": "BOOL"}
        elif name in ("expert_dataset", "imitate"):
            settings = {"nargs": "+", "action": "extend", "metavar": "PATH"}
        default = (defaults or {}).get(name, field.default)
        default = ",".join(default) if isinstance(default, tuple) else default
        suffix = "" if default in (None, "") else f" Default: {default}."
        parser.add_flag(name, group, help=f"{field.description}{suffix}", **settings)


def given_hparams(arguments: argparse.Namespace, *others: type[BaseModel]) -> dict[str, Any]:
    """Only those that the user set, not yet validated. `others` share the file with them."""
    from_file = read_hparams_file(arguments.hparams) if arguments.hparams else {}
    from_file = getattr(arguments, "recorded", {}) | from_file  # of a run that is repeated
    names = [*HParams.model_fields, *(name for model in others for name in model.model_fields)]
    from_flags = {name: getattr(arguments, name) for name in names}
    return from_file | {name: value for name, value in from_flags.items() if value is not None}


def add_server_flags(parser: Parser, is_client_too: bool = False) -> None:
    parser.add_flag("host", default="127.0.0.1", help="any but loopback needs a token and TLS")
    parser.add_flag("tls_cert", type=folder_path, metavar="FILE", help="PEM; turns on TLS")
    parser.add_flag("tls_key", type=folder_path, metavar="FILE", help="PEM")
    if is_client_too:
        add_client_flags(parser)
    else:
        _add_shared_flags(parser)


def add_client_flags(parser: Parser) -> None:
    _add_shared_flags(parser)
    parser.add_flag("tls_ca", type=folder_path, metavar="FILE", help="the certificate to trust")


def given_access(arguments: argparse.Namespace, may_lack_token: bool = False) -> Access:
    """`may_lack_token` counts only on a private network."""
    token, insecure = adopt_credentials(arguments), is_network_private()
    files = arguments.tls_cert, arguments.tls_key
    return Access(arguments.host, token, *files, insecure, may_lack_token and insecure)


def adopt_credentials(arguments: argparse.Namespace) -> str | None:
    """Puts the flags in the environment, where every client in this process and in its workers
    looks, and which other users cannot read. Returns the token."""
    token = find_token(arguments.token_file)
    if token:
        os.environ[TOKEN_VARIABLE] = token
    if arguments.insecure:
        os.environ[INSECURE_VARIABLE] = "1"
    if tls_ca := getattr(arguments, "tls_ca", None):
        os.environ[TLS_CA_VARIABLE] = str(tls_ca.absolute())
    return token


def _add_shared_flags(parser: Parser) -> None:
    parser.add_flag(
        "token_file", type=folder_path, metavar="FILE", help=f"default: ${TOKEN_VARIABLE}"
    )
    parser.add_flag(
        "insecure",
        action="store_true",
        help="the network is private: go beyond loopback without TLS",
    )
