"""A board on its way to a model, and what comes back."""

import asyncio
from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from diplo_gen.engine import _core
from diplo_gen.models.inference.interfaces import Answer, Query

# What a game has done with an answer that the core gave it. These are the core's `Progress`.
AWAITS_OTHERS, PLAYED_ON, STOPPED = range(3)


class Drawn(NamedTuple):
    """The answer of a model that draws the orders itself."""

    sets: _core.DrawnSets
    values: NDArray[np.float32]


class Origin(NamedTuple):
    """The version that answered, and what it says that its values mean, if it does."""

    version: int
    digest: str
    files_digest: str
    gamma: float | None = None
    reward_id: int | None = None
    penalty_per_phase: float | None = None


Reply = tuple[Answer | Drawn, Origin]


class Ask(ABC):
    """The built-in signatures read its `question`, and adapters its `query`. They are of one game,
    which must not change until it has been answered."""

    __slots__ = ("query", "question", "since")

    def __init__(self, query: Query, question: _core.Question) -> None:
        self.query, self.question = query, question
        self.since = 0.0  # when it began to wait for a request

    @abstractmethod
    def take(self, answer: Answer | Drawn | int, origin: Origin) -> None:
        """A number says that the core has given the answer to the game, and what it then did."""

    @abstractmethod
    def fail(self, error: Exception) -> None: ...


class Evaluator(Protocol):
    def submit(self, ask: Ask) -> None:
        """It never blocks."""


class _Awaited(Ask):
    __slots__ = ("reply",)

    def __init__(self, query: Query, question: _core.Question) -> None:
        super().__init__(query, question)
        self.reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()

    def take(self, answer: Answer | Drawn | int, origin: Origin) -> None:
        assert not isinstance(answer, int)
        if not self.reply.done():
            self.reply.set_result((answer, origin))

    def fail(self, error: Exception) -> None:
        if not self.reply.done():
            self.reply.set_exception(error)


def evaluate(model: Evaluator, query: Query, question: _core.Question) -> asyncio.Future[Reply]:
    """For a caller that wants the answer itself."""
    ask = _Awaited(query, question)
    model.submit(ask)
    return ask.reply
