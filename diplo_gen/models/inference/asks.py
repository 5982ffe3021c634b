"""A board on its way to a model, and the answer that comes back."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from diplo_gen.base.errors import InputError
from diplo_gen.engine import _core
from diplo_gen.models.inference.interfaces import Decision, Query
from diplo_gen.protos.memory_spans import Memory

_NO_SEARCH = "the player 'search' needs an adapter that gives logits and values"


@dataclass(slots=True)
class Ask:
    """One board, which must not change until it has been answered."""

    query: Query  # as adapters read it
    question: _core.Question  # as the core does
    memory: Memory | None  # [7, H], if an earlier answer has left one


class Origin(NamedTuple):
    """The version that answered, and what it says that its values mean, if it does."""

    version: int
    line: int
    digest: str
    files_digest: str
    gamma: float | None = None
    reward_id: int | None = None
    penalty_per_phase: float | None = None


class Policy(Protocol):
    """What a model makes of a board. The core has one for both of our signatures."""

    @property
    def values(self) -> list[float]:
        """One for each of the seven powers."""

    @property
    def is_drawn(self) -> bool:
        """The model has drawn whole sets of orders, so it takes another request to get others."""

    def give(self, trajectory: _core.Trajectory, powers: int, version: int, /) -> None:
        """Decides for the powers in that mask."""

    def branches(
        self, game: _core.Game, most: int, temperature: float, seed: int, /
    ) -> _core.Branches:
        """At most so many sets of orders for each power, for a search to weigh."""


class Decisions(NamedTuple):
    """The `Policy` of an adapter that chooses the orders itself."""

    by_power: Mapping[str, Decision]
    powers: Sequence[str]  # that it was asked about
    is_drawn: bool = True

    @property
    def values(self) -> list[float]:
        raise InputError(_NO_SEARCH)

    def give(self, trajectory: _core.Trajectory, powers: int, version: int, /) -> None:
        for power in self.powers:  # None of them has searched, so the mask has them all.
            give_decision(trajectory, power, self.by_power.get(power, Decision(())), version)

    def branches(self, *_: object) -> _core.Branches:
        raise InputError(_NO_SEARCH)


class Answer(NamedTuple):
    policy: Policy
    origin: Origin
    # Each is [7, H], or None from a model without memory.
    memory: Memory | None = None  # what it was given
    next_memory: Memory | None = None


class AskModel(Protocol):
    def __call__(
        self, query: Query, question: _core.Question, memory: Memory | None = None, /
    ) -> asyncio.Future[Answer]: ...


async def all_answers(futures: Sequence[asyncio.Future[Answer]]) -> list[Answer]:
    """As `asyncio.gather`, at a fraction of its cost. A failure withdraws the other boards."""
    try:
        return [await future for future in futures]
    except BaseException:
        for future in futures:
            future.cancel()
        raise


def give_decision(
    trajectory: _core.Trajectory, power: str, decision: Decision, version: int | None
) -> None:
    trajectory.give(power, decision.orders, decision.log_probs)
    trajectory.assess(power, decision.value, decision.draw_prob, version)
