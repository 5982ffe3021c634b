"""Numbers as users' programs hold them: Python's, NumPy's, or a framework's."""

import math
import operator
from collections.abc import Mapping
from typing import Any

from diplo_gen.base.errors import InputError

_MOST_DEPTH = 20


def as_plain(value: Any, depth: int = _MOST_DEPTH) -> Any:
    """With Python's numbers, texts and lists in place of arrays and their scalars, at any depth."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if depth and isinstance(value, Mapping):
        return {as_plain(key, 0): as_plain(item, depth - 1) for key, item in value.items()}
    if depth and type(value) in (list, tuple):
        return type(value)(as_plain(item, depth - 1) for item in value)
    return value


def as_whole(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    """Raises InputError, with `name`, for anything but a whole number in that range."""
    number = as_plain(value, 0)
    if not isinstance(number, int) or not least <= number <= most:
        end = "up" if most == 2**63 - 1 else f"to {most}"
        raise InputError(f"{name} should be a whole number from {least} {end}, not {value!r:.40}")
    return int(number)


def as_real(name: str, value: Any) -> float:
    """Raises InputError, with `name`, for anything but a finite number. A whole one stays whole."""
    number = as_plain(value, 0)
    if not isinstance(number, int | float) or not -math.inf < number < math.inf:
        raise InputError(f"{name} should be a finite number, not {value!r:.40}")
    return number


def as_seed(value: Any) -> int:
    """Any whole number, as the 64 bits that draws are made from."""
    try:
        return operator.index(value) % 2**64
    except TypeError:
        raise InputError(f"a seed should be a whole number, not {value!r:.40}") from None
