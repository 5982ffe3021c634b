"""The weights of one of our networks, and the file in which a version keeps them for the kernel.

The file is a line of JSON, the arrays as little-endian floats, and the SHA-256 of all that.
"""

import functools
import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pydantic
from numpy.typing import NDArray
from pydantic import Field

from diplo_gen.base.errors import InputError
from diplo_gen.models.kernel import _kernel
from diplo_gen.models.kernel.geography import geography, order_facts

_FLOAT = np.dtype("<f4")
_CHECKSUM_BYTES = 32
_Count = Annotated[int, Field(ge=1, le=2**20)]


class Weights(NamedTuple):
    is_joint: bool
    width: int
    blocks: int
    outlook_blocks: int
    arrays: Mapping[str, NDArray[np.float32]]  # by their names in `Network.weights`
    temperature: float

    def compiled(self, instruction_set: str | None = None) -> _kernel.Network:
        """Raises ValueError if the arrays are not those of such a network."""
        return _kernel.Network(_geography(), *self, instruction_set)


class Declared(NamedTuple):
    """What a version says of itself. Each field is an output of that name."""

    gamma: Annotated[float, Field(ge=0, le=1)]
    reward_id: Annotated[int, Field(ge=-(2**31), lt=2**31)]
    penalty_per_phase: Annotated[float, Field(gt=-1e30, lt=1e30)]
    digest: Annotated[int, Field(ge=0, lt=2**63)]


class StoredWeights(NamedTuple):
    weights: Weights
    declared: Declared
    stamp: str  # of the graph and variables of the SavedModel that has the same weights


class _Header(pydantic.BaseModel, strict=True, extra="forbid", defer_build=True):
    format_version: Literal[1]
    is_joint: bool
    width: _Count
    blocks: _Count
    outlook_blocks: Annotated[int, Field(ge=0, le=2**20)] = 0
    temperature: float
    declared: Declared
    stamp: str
    shapes: dict[str, Annotated[tuple[_Count, ...], Field(max_length=2)]]


def write_weights(file: Path, stored: StoredWeights) -> None:
    weights = stored.weights
    header = _Header(
        format_version=1,
        is_joint=weights.is_joint,
        width=weights.width,
        blocks=weights.blocks,
        outlook_blocks=weights.outlook_blocks,
        temperature=weights.temperature,
        declared=stored.declared,
        stamp=stored.stamp,
        shapes={name: array.shape for name, array in weights.arrays.items()},
    )
    numbers = b"".join(array.astype(_FLOAT).tobytes() for array in weights.arrays.values())
    content = header.model_dump_json().encode() + b"\n" + numbers
    file.write_bytes(content + hashlib.sha256(content).digest())


def read_weights(file: Path) -> StoredWeights:
    """Raises InputError, naming the file, unless the kernel can run what it holds."""
    try:
        stored = _parse(file.read_bytes())
        stored.weights.compiled()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"])) or "header"
        raise InputError(
            f"{file} is damaged, or of a newer diplo-gen: {field:.80}: {fault['msg']}"
        ) from None
    except ValueError as error:
        raise InputError(f"{file} is damaged: {error}") from None
    return stored


def _parse(whole: bytes) -> StoredWeights:
    content, checksum = whole[:-_CHECKSUM_BYTES], whole[-_CHECKSUM_BYTES:]
    if hashlib.sha256(content).digest() != checksum:
        raise ValueError("it does not match its checksum")
    line, _, payload = content.partition(b"\n")
    header = _Header.model_validate_json(line)
    sizes = [math.prod(shape) for shape in header.shapes.values()]
    # The second test keeps a small file from making the kernel allocate a large network.
    least_size = (header.blocks + header.outlook_blocks) * header.width**2
    if _FLOAT.itemsize * sum(sizes) != len(payload) or least_size > sum(sizes):
        raise ValueError("its size does not fit its header")
    numbers = np.frombuffer(payload, _FLOAT)
    parts = np.split(numbers, np.cumsum(sizes)[:-1])
    arrays = {}
    for (name, shape), part in zip(header.shapes.items(), parts, strict=True):
        if not np.isfinite(part).all():
            raise ValueError(f"the array {name!r:.80} is not finite")
        arrays[name] = part.reshape(shape)
    weights = Weights(
        header.is_joint,
        header.width,
        header.blocks,
        header.outlook_blocks,
        arrays,
        header.temperature,
    )
    return StoredWeights(weights, header.declared, header.stamp)


@functools.cache
def _geography() -> _kernel.Geography:
    return _kernel.Geography(geography()._asdict() | order_facts()._asdict())
