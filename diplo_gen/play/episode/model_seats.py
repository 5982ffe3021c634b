"""The seats of a game that models play. Those that share a model share a row in its requests."""

import asyncio
import time
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map
from diplo_gen.models.inference.asks import (
    PLAYED_ON,
    STOPPED,
    Ask,
    Drawn,
    Evaluator,
    Origin,
    Reply,
    evaluate,
)
from diplo_gen.models.inference.interfaces import Answer, Decision, Evaluation, Query
from diplo_gen.play.episode.model_spans import ModelSpans
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.search.boards import Lookahead, set_temperatures
from diplo_gen.play.search.decisions import Searched, search


class Stop(NamedTuple):
    """The game's coroutine is woken at this phase, or once both the year and the time have come."""

    phase_ix: int = 0
    year: int = 0
    time: float = 0.0


class ModelPlay:
    """Has a game's models answer phase after phase, while the game's coroutine sleeps.

    The batchers call its seats as replies come in, and the core plays each phase that has all its
    answers. An error in a request is raised by `play_until`.
    """

    def __init__(self, trajectory: _core.Trajectory, spans: ModelSpans) -> None:
        self.trajectory, self.spans = trajectory, spans
        self.seats: list[PlainSeats] = []
        self.woken: asyncio.Future[None]

    async def play_until(self, stop: Stop) -> None:
        """Returns when the game is over, or in a phase that every model has answered."""
        self.woken = asyncio.get_running_loop().create_future()
        self.trajectory.play_when_answered(len(self.seats), *stop)
        for own in self.seats:
            own.model.submit(own)
        await self.woken


class PlainSeats(Ask):
    """The seats of one model, none of which searches."""

    __slots__ = ("_decisions", "_mask", "_origin", "_play", "model")

    def __init__(self, play: ModelPlay, model: Evaluator, query: Query) -> None:
        self._mask = load_map(query.game.map_name).mask_of(query.powers)
        question = _core.Question(play.trajectory, self._mask, [query.temperature], True)
        super().__init__(query, question)
        self._play, self.model = play, model
        self._decisions: Reply | None = None
        self._origin: Origin | None = None

    def take(self, answer: Answer | Drawn | int, origin: Origin) -> None:
        play = self._play
        if play.woken.done():  # The game has been given up.
            return None
        if not isinstance(answer, int):
            try:
                answer = self._take_from_adapter(answer, origin)
            except Exception as error:
                return self.fail(error)
        if origin != self._origin:
            self._origin, trajectory = origin, play.trajectory
            is_played = answer == PLAYED_ON or bool(trajectory.done_reason())
            play.spans.note(self.query.powers, origin, trajectory.nb_phases() - is_played)
        if answer == PLAYED_ON:
            for own in play.seats:
                own.model.submit(own)
        elif answer == STOPPED:
            play.woken.set_result(None)
        return None

    def fail(self, error: Exception) -> None:
        if not self._play.woken.done():
            self._play.woken.set_exception(error)

    def give(self) -> None:
        """Call it once every other player has decided, since these orders can be read."""
        if self._decisions:
            _give_answer(self._play.trajectory, self.question, self.query, 0, self._decisions)
            self._decisions = None

    def _take_from_adapter(self, answer: Answer | Drawn, origin: Origin) -> int:
        if isinstance(answer, Evaluation):
            self.question.give_logits(self._mask, *answer, origin.version)
        else:
            self._decisions = answer, origin
        return self._play.trajectory.note_answer(time.monotonic(), self._decisions is not None)


class SearchingSeats:
    """In each phase: `ask`, and once every other player has decided as well, `give`."""

    def __init__(
        self,
        setup: GameSetup,
        play: ModelPlay,
        model: Evaluator,
        query: Query,
        searchers: Sequence[str],
    ) -> None:
        self._setup, self._model = setup, model
        self._trajectory, self._spans = play.trajectory, play.spans
        self._query, self._searchers = query, searchers
        self._map = load_map(setup.hparams.map)
        self._question = _core.Question(play.trajectory, 0, set_temperatures(setup.hparams), False)
        self._searched: dict[str, Searched] = {}

    async def ask(self) -> None:
        setup, query = self._setup, self._query
        self._reply = answer, origin = await evaluate(self._model, query, self._question)
        self._spans.note(query.powers, origin, self._trajectory.nb_phases())
        self._searched = {}
        if powers := [p for p in self._searchers if query.game.get_orderable_locations(p)]:
            random = Random(f"{query.key}/{self._trajectory.nb_phases()}/search/{powers[0]}")
            lookahead = Lookahead(
                setup.hparams, setup.reward_fn, setup.meaning, self._model, query, origin, random
            )
            self._searched = await search(lookahead, answer, powers)

    def give(self) -> None:
        trajectory, (answer, origin) = self._trajectory, self._reply
        for power, (distribution, value, orders, log_probs) in self._searched.items():
            assert isinstance(answer, Evaluation | Drawn)
            texts = [self._map.order_texts[order] for order in orders]
            decision = Decision(
                texts, log_probs, float(answer.values[self._map.slots.index(power)])
            )
            give_decision(trajectory, power, decision, origin.version)
            trajectory.note_search(power, value, distribution)
        others = self._map.mask_of(tuple({*self._query.powers} - {*self._searched}))
        _give_answer(trajectory, self._question, self._query, others, self._reply)


def _give_answer(
    trajectory: _core.Trajectory, question: _core.Question, query: Query, mask: int, reply: Reply
) -> None:
    answer, origin = reply
    if isinstance(answer, Evaluation):
        question.give_logits(mask, *answer, origin.version)
    elif isinstance(answer, Drawn):
        question.give_drawn(mask, *answer, origin.version)
    else:
        for power in query.powers:
            give_decision(trajectory, power, answer.get(power, Decision(())), origin.version)


def give_decision(
    trajectory: _core.Trajectory, power: str, decision: Decision, version: int | None
) -> None:
    trajectory.give(power, decision.orders, decision.log_probs)
    trajectory.assess(power, decision.value, decision.draw_prob, version)
