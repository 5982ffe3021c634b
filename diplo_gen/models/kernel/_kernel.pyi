"""The C++ kernel. Each call releases the GIL, and raises ValueError for an array that is unfit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Arrays = Mapping[str, NDArray[Any]]
_Floats = NDArray[np.float32]

def instruction_sets() -> list[str]:
    """Those that this processor runs, the quickest first. All give the same bits."""

class Geography:
    def __init__(self, tables: _Arrays) -> None:
        """From the fields of `geography()` and of `order_facts()`."""

class Network:
    """It copies the weights and never changes, so threads may share it."""

    def __init__(
        self,
        geography: Geography,
        is_joint: bool,
        width: int,
        blocks: int,
        outlook_blocks: int,
        weights: _Arrays,
        temperature: float,
        instruction_set: str | None = None,
    ) -> None: ...
    def score(self, inputs: _Arrays) -> tuple[_Floats, _Floats]:
        """The `logits` and `values` of `serving_default`. Only an independent network has it."""

    def draw(self, inputs: _Arrays) -> tuple[NDArray[np.int32], _Floats, _Floats]:
        """The `choices`, `log_probs` and `values` of `sample_orders`."""

    def offer(self, inputs: _Arrays) -> tuple[_Floats, _Floats, _Floats]:
        """The scored steps' options' logits, end to end, the values, and those steps' surprises.

        In the place of `temperature` and `uniforms` it takes `choices` and `is_scored`, each
        [B, R, 7, S]. An independent network needs the candidates too. A closed option has -1e30.
        """

    def gradient(self, inputs: _Arrays, slopes: _Arrays) -> dict[str, _Floats]:
        """By weight, from a loss's derivatives by `offer`'s `logits`, `values` and `surprises`."""
