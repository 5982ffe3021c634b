"""The kinds of value that settings have, read as people type them."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from diplo_gen.base.access import KSERVE_PREFIX, KSERVE_TLS_PREFIX, TLS_PREFIX
from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path

_MODEL_PATH = re.compile(r"(?:model|search):(.+)", re.IGNORECASE)
_MOST_PIECES = 100  # that commas cut one path into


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


def _is_model_here(name: str) -> bool:
    match = _MODEL_PATH.fullmatch(name.strip())
    return match is not None and os.path.isdir(user_path(match[1]))  # noqa: PTH112


def _split_names(text: str) -> list[str]:
    """At commas, but not at those in a model's path, as in model:sweep/lr=0.1,width=8/models."""
    pieces, names = text.split(","), []
    while pieces:
        end = (
            _nb_pieces_in_path(pieces[:_MOST_PIECES]) if _MODEL_PATH.match(pieces[0].strip()) else 1
        )
        names.append(",".join(pieces[:end]))
        del pieces[:end]
    return names


def _nb_pieces_in_path(pieces: list[str]) -> int:
    """As many as make a folder that is there. No other player's name has a slash without a colon,
    so such a piece belongs to the path even before that exists."""
    count = 1
    for end, piece in enumerate(pieces[1:], 2):
        joined = ",".join(pieces[:end])
        unweighted = joined.rpartition("=")[0] if "=" in piece else joined
        is_path = "/" in piece and not any(":" in other for other in pieces[count:end])
        if is_path or _is_model_here(joined) or _is_model_here(unweighted):
            count = end
    return count


def _split_weight(entry: str) -> tuple[str, str]:
    if not _MODEL_PATH.match(entry.strip()):
        name, equals, number = entry.partition("=")
        return name, number if equals else "1"
    name, equals, number = entry.rpartition("=")
    is_in_path = "/" in number or (_is_model_here(entry) and not _is_model_here(name))
    return (name, number) if equals and not is_in_path else (entry, "1")


def _players(value: Any) -> Any:
    names = _split_names(value) if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ValueError("should be the names of players, such as model,random")
    return [name.strip() if ":" in name else name.strip().lower() for name in names]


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
    """From a dict, or from text such as past=3,dumbbot=1. A name alone has the weight 1."""
    if isinstance(value, Mapping):
        value = [f"{name}={weight}" for name, weight in value.items()]
    weights = {}
    for entry in value if isinstance(value, list | tuple) else _split_names(str(value)):
        name, number = _split_weight(str(entry))
        name = _players([name])[0]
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
Players = Annotated[tuple[str, ...], BeforeValidator(_players)]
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
