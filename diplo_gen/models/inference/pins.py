"""What a worker is told about its models, and what it tells of them."""

from collections.abc import Mapping
from typing import NamedTuple

from diplo_gen.models.inference.backend import Endpoint


class ModelRef(NamedTuple):
    """A model, as a seat knows it."""

    name: str
    is_local: bool  # It is a folder that the command loads, and not on an outside server.
    version: int | None = None  # None is the one that plays now.


class Pin(NamedTuple):
    """A version that has been tried, and how to ask it."""

    endpoint: Endpoint
    signature_name: str
    line: int = 0
    memory_size: int = 0  # H, if it is recurrent


Pins = Mapping[ModelRef, Mapping[int, Pin]]  # by version, of which only a league has several


class Trouble(NamedTuple):
    """Why a model gives no answers that games can use."""

    cause: str
    culprit: Endpoint | None = None  # the version that is to blame, if one is

    @property
    def version(self) -> int | None:
        return self.culprit.version if self.culprit else None

    def __str__(self) -> str:
        return f"{self.culprit} cannot play: {self.cause}" if self.culprit else self.cause
