"""The seam between games and a model's signature."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.hparams import HParams
from diplo_gen.engine.game import Game
from diplo_gen.inference.signature import Signature

Tensors = Mapping[str, NDArray[Any]]


class Query(NamedTuple):
    """One board, and the powers on it that this model plays."""

    game: Game  # the game in play itself: read it, and do not keep or change it
    powers: tuple[str, ...]
    temperature: float
    player_seeds: Mapping[str, int]
    key: str = ""  # names the run's seed and the game: a seed for an adapter's own random draws


class Evaluation(NamedTuple):
    """A model's view of a board, from which the worker draws the orders."""

    logits: NDArray[np.float32]  # one for each candidate of `model_inputs`; more are ignored
    values: NDArray[np.float32]  # one for each of the seven powers


@dataclass(frozen=True)
class Decision:
    """One power's orders, and what else its player has to record."""

    orders: Sequence[str]
    log_probs: Sequence[float] = ()  # one for each order, or none
    value: float | None = None  # by default, the power's number of centres
    draw_prob: float = 0.0


Answer = Evaluation | Mapping[str, Decision]
Reply = tuple[Answer, int]  # and the version that gave it


class Evaluator(Protocol):
    def evaluate(self, query: Query) -> asyncio.Future[Reply]:
        """The query's game must not change until the future is done."""


class RequestBuilder(Protocol):
    @property
    def signature(self) -> Signature: ...

    def build(self, queries: Sequence[Query]) -> Tensors:
        """The inputs of one request."""


class ReplyDecoder(Protocol):
    def decode(self, queries: Sequence[Query], outputs: Tensors) -> Sequence[Answer]:
        """One answer for each query."""


class Adapter(NamedTuple):
    """The two constructors. Either should refuse hparams that it cannot honour."""

    builder: Callable[[HParams], RequestBuilder]
    decoder: Callable[[HParams], ReplyDecoder]
