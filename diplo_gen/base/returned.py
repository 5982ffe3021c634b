"""Checks what a method of a user's class has returned. Each message names the method."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from diplo_gen.base.errors import InputError

LARGEST_FLOAT32 = 3.4e38  # A saved game's floats have 32 bits.


class Method(NamedTuple):
    """Its checks return the value in Python's own types, or raise InputError."""

    plugin: object
    name: str

    def __str__(self) -> str:
        return f"{type(self.plugin).__name__}.{self.name}"

    def mistake(self, value: object, expected: str) -> InputError:
        shown = " ".join(f"{value!r:.80}".split())
        return InputError(f"{self} should return {expected}, not {shown}")

    def number(self, value: Any, meaning: str) -> float:
        """`meaning` is such as "the reward of FRANCE"."""
        try:
            number = None if isinstance(value, str | bytes) else float(value)
        except (TypeError, ValueError, OverflowError, RuntimeError):  # PyTorch raises the last.
            number = None
        if number is None:
            raise self.mistake(value, f"a number as {meaning}")
        if not abs(number) < LARGEST_FLOAT32:
            raise InputError(
                f"{self} gave {number:g} as {meaning}, which is not finite as a float32"
            )
        return number

    def items(self, value: Any, expected: str, count: int | None = None) -> list[Any]:
        """Of a list, an array or any other collection, but for a text or a dict."""
        try:
            iterator = None if isinstance(value, str | bytes | Mapping) else iter(value)
        except TypeError:
            iterator = None
        if iterator is None:
            raise self.mistake(value, expected)
        items = list(iterator)
        if count not in (None, len(items)):
            raise InputError(f"{self} should return {expected}: {count}, not {len(items)}")
        return items
