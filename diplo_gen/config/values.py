"""The kinds of value that settings have, read as people type them."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from diplo_gen.base.access import KSERVE_PREFIX, KSERVE_TLS_PREFIX, TLS_PREFIX
from diplo_gen.base.errors import InputError
from diplo_gen.config.player_names import (
    as_name,
    as_names,
    split_list,
    split_weight,
    with_whole_brackets,
)


def fold(value: Any, separator: str = "_") -> Any:
    """Folds case, and takes dashes, underscores and spaces for one another."""
    if not isinstance(value, str) or ":" in value:
        return value
    return separator.join(value.lower().replace("-", " ").replace("_", " ").split())


def folded(separator: str) -> BeforeValidator:
    return BeforeValidator(lambda value: fold(value, separator))


def _whole_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a whole number")
    if isinstance(value, str) and "e" in value.lower():
        try:
            return float(value)
        except ValueError:
            return value
    return value


def _fitting_64_bits(number: int) -> int:
    if number >= 2**63:
        raise ValueError("should be less than 2**63")
    return number


def _path(value: Any) -> Any:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(path, str) and "\0" in path:
        raise ValueError("a path cannot contain a NUL")
    return path


def _paths(value: Any) -> Any:
    paths = [value] if isinstance(value, str | os.PathLike) else value
    if not isinstance(paths, list | tuple):
        raise ValueError("should be a path or a list of paths")
    return [_path(path) for path in paths]


def parse_weights(value: Any) -> dict[str, float]:
    """From a dict, a list, or text such as past=3,dumbbot=1. A name alone has the weight 1.

    An entry of a list may be a mapping with the keys `player` and `weight`, and settings.
    """
    if isinstance(value, Mapping):
        value = [value] if "player" in value else [f"{it}={value[it]}" for it in value]
    is_list = isinstance(value, list | tuple)
    weights = {}
    for entry in with_whole_brackets(value) if is_list else split_list(str(value)):
        if isinstance(entry, Mapping):
            name = as_name({key: entry[key] for key in entry if key != "weight"})
            number = str(entry.get("weight", 1))
        else:
            name, number = split_weight(str(entry))
            name = as_name(name)
        try:
            weight = float(number)
        except ValueError:
            weight = -1
        if not name or name in weights or not 0 <= weight <= 1e9:
            raise ValueError("should give each name one weight of 0 or more, as past=3,dumbbot=1")
        weights[name] = weight
    if not any(weights.values()):
        raise ValueError("should have a weight above 0")
    return weights


def weights_as_text(value: Any) -> str:
    return ",".join(f"{name}={weight:.12g}" for name, weight in parse_weights(value).items())


def checked_address(address: str, prefixes: tuple[str, ...] = (TLS_PREFIX,)) -> str:
    """HOST:PORT, after at most one of the prefixes."""
    prefix = next(filter(address.startswith, prefixes), "")
    host, _, port = address.removeprefix(prefix).rpartition(":")
    if not (
        host and "/" not in host and port.isdecimal() and len(port) < 9 and 0 < int(port) < 2**16
    ):
        hint = f", with no prefix but {' or '.join(prefixes)}" if "/" in address else ""
        raise InputError(f"{address!r:.200} should be HOST:PORT, such as localhost:8500{hint}")
    return address


def _addresses(value: Any) -> str:
    addresses = value if isinstance(value, list | tuple) and value else str(value).split(",")
    prefixes = TLS_PREFIX, KSERVE_PREFIX, KSERVE_TLS_PREFIX
    return ",".join(checked_address(str(address).strip(), prefixes) for address in addresses)


Seed = Annotated[int, BeforeValidator(_whole_number), Field(ge=0, lt=2**64)]
Whole = Annotated[int, BeforeValidator(_whole_number), AfterValidator(_fitting_64_bits)]
Players = Annotated[tuple[str, ...], BeforeValidator(as_names)]
PlayerName = Annotated[str, BeforeValidator(as_name)]
Weights = Annotated[str, BeforeValidator(weights_as_text)]
PathText = Annotated[str, BeforeValidator(_path)]
Paths = Annotated[tuple[str, ...], BeforeValidator(_paths)]
Addresses = Annotated[str, BeforeValidator(_addresses)]

STRICT = pydantic.ConfigDict(
    frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
)


def describe_mistake(
    error: pydantic.ValidationError, values: Mapping[str, Any], prefix: str = "hparam "
) -> str:
    first = error.errors()[0]
    key = str(first["loc"][0])
    reason = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if first["type"] == "missing":
        return f"{prefix}{key} is missing"
    if isinstance(first.get("ctx", {}).get("error"), InputError):
        return f"{prefix}{key}: {reason}"
    try:
        return f"{prefix}{key} is {values[key]!r:.80}, but {reason}"
    except (ValueError, RecursionError):  # It is too long or too deep even to write out.
        return f"{prefix}{key} {reason}"
