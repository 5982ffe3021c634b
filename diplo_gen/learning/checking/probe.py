"""Asks one version about chosen boards, as a worker would, and reads each board's answer."""

import asyncio
import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import RunError
from diplo_gen.base.wording import counted
from diplo_gen.config.hparams import POWERS
from diplo_gen.engine import _core
from diplo_gen.engine.game import core_of
from diplo_gen.learning.checking.boards import TrialBoard
from diplo_gen.models.inference.answer_checks import DECLARED_OUTPUTS, check_outputs, read_origin
from diplo_gen.models.inference.asks import Answer, Ask, Decisions, Origin
from diplo_gen.models.inference.backend import Backend, Prediction
from diplo_gen.models.inference.codecs import AdapterCodec, Codec
from diplo_gen.models.inference.interfaces import Query, Tensors
from diplo_gen.models.inference.memory import NEXT_MEMORY
from diplo_gen.models.inference.retrying import CALL_DEADLINE
from diplo_gen.protos.memory_spans import Memory

SHAPES, FINITE = "shapes", "finite outputs"

Edit = Callable[[dict[str, NDArray[Any]]], None]


class FaultError(Exception):
    """An answer that no game could use. `broken` is the property, where it is one of the above."""

    def __init__(self, message: str, broken: str | None = None) -> None:
        super().__init__(message)
        self.broken = broken


class SilenceError(FaultError):
    """The server hangs, or dies of the request. Asking on would only take long."""


class Draw(NamedTuple):
    """One power's set of orders, step by step."""

    choices: Sequence[int | str]
    log_probs: Sequence[float]
    nb_options: Sequence[int] = ()  # if known


class Readout(NamedTuple):
    """One board's answer, without its padding."""

    numbers: Mapping[str, NDArray[Any]]  # by output
    draws: Mapping[tuple[int, str], Draw]  # by set and power, if the model draws
    next_memory: Memory | None = None


class Probe:
    def __init__(self, backend: Backend, codec: Codec) -> None:
        self._backend, self.codec = backend, codec
        self.origin: Origin | None = None  # of the latest answer

    async def read(self, boards: Sequence[TrialBoard], edit: Edit | None = None) -> list[Readout]:
        """In one request, which `edit` may change. Raises FaultError for the first fault."""
        exchange = _guarded(lambda: self.codec.begin(list(map(_as_ask, boards))), {})
        inputs = dict(exchange.inputs)
        if edit:
            edit(inputs)
        prediction = await self._predict(inputs)
        outputs = prediction.outputs
        try:
            check_outputs(self.codec.signature, outputs)
            self.origin = read_origin(prediction, line=0)
        except RunError as error:
            raise FaultError(str(error), SHAPES) from None
        _check_declarations(outputs, None if isinstance(self.codec, AdapterCodec) else len(boards))
        answers = _guarded(lambda: exchange.take(prediction), outputs)
        if self.codec.draws_sets:
            readouts = [_read_draws(it, row, inputs, outputs) for row, it in enumerate(boards)]
        else:
            readouts = [_read_policy(it, answers[row].policy) for row, it in enumerate(boards)]
        return [_with_next_memory(readout, answers[row]) for row, readout in enumerate(readouts)]

    async def play(self, boards: Sequence[TrialBoard]) -> None:
        """Only what a worker does for a request."""
        exchange = _guarded(lambda: self.codec.begin(list(map(_as_ask, boards))), {})
        prediction = await self._predict(exchange.inputs)
        _guarded(lambda: exchange.take(prediction), prediction.outputs)

    async def _predict(self, inputs: Tensors) -> Prediction:
        try:
            async with asyncio.timeout(CALL_DEADLINE):
                return await self._backend.predict(self.codec.signature.name, inputs)
        except TimeoutError:
            raise SilenceError(f"no answer came in {CALL_DEADLINE:g} seconds") from None
        except RunError as error:
            raise FaultError(str(error)) from None


def pad_as_a_server_may(inputs: dict[str, NDArray[Any]]) -> None:
    """TensorFlow Serving fills a request up to those it is merged with, and not with zeros."""
    for name in (
        "candidates",
        "options",
        "option_provinces",
        "step_starts",
        "step_sizes",
        "uniforms",
    ):
        if (array := inputs.get(name)) is not None:
            widths = [(0, 0)] * (array.ndim - 1) + [(0, 3)]
            inputs[name] = np.pad(array, widths, constant_values=array.flat[0])


def _as_ask(board: TrialBoard) -> Ask:
    game, seed = board.game, board.seed
    powers = tuple(game.powers)
    seeds = {power: 1 + len(POWERS) * seed + POWERS.index(power) for power in powers}
    query = Query(game, powers, 1.0, seeds, f"check/{seed}")
    return Ask(query, _core.Question(core_of(game), board.temperatures, seed), board.memory)


def _with_next_memory(readout: Readout, answer: Answer) -> Readout:
    if answer.next_memory is None:
        return readout
    numbers = {**readout.numbers, NEXT_MEMORY: answer.next_memory.ravel()}
    return readout._replace(numbers=numbers, next_memory=answer.next_memory)


def _guarded(call: Callable[[], Any], outputs: Tensors) -> Any:
    """A user's adapter may raise anything."""
    try:
        return call()
    except RunError as error:
        raise _explained(str(error), outputs) from None
    except Exception as error:
        raise FaultError(f"its adapter raised {type(error).__name__}: {error}") from None


def _explained(problem: str, outputs: Tensors) -> FaultError:
    """With the first number that is not finite, if that is the problem."""
    if "finite" not in problem:
        is_shape = any(word in problem for word in ("shape", "not seven", "it gave"))
        return FaultError(problem, SHAPES if is_shape else None)
    suspects = [name for name in outputs if name in problem] or list(outputs)
    for name in suspects:
        array = outputs[name]
        if array.dtype.kind == "f" and len(places := np.argwhere(~np.isfinite(array))):
            place = tuple(places[0].tolist())
            return FaultError(f"{problem}: {name}{list(place)} is {array[place]}", FINITE)
    return FaultError(problem, FINITE)


def _check_declarations(outputs: Tensors, nb_rows: int | None) -> None:
    """An adapter's request may have any number of rows."""
    for name in sorted(outputs.keys() & DECLARED_OUTPUTS):
        array = outputs[name]
        if array.shape != (nb_rows or array.size,):
            raise FaultError(
                f"its output {name!r} has the shape {list(array.shape)}, not [B]", SHAPES
            )
        if (array != array[0]).any():
            raise FaultError(
                f"its output {name!r} differs from board to board: {array[:4]}", SHAPES
            )


def _read_draws(board: TrialBoard, row: int, inputs: Tensors, outputs: Tensors) -> Readout:
    draws = {}
    for slot, count in enumerate(inputs["step_counts"][row]):
        sizes = inputs["step_sizes"][row, slot, :count].tolist()
        for number in range(len(board.temperatures) if count else 0):
            at = row, number, slot, slice(count)
            choices, log_probs = outputs["choices"][at].tolist(), outputs["log_probs"][at].tolist()
            draws[number, POWERS[slot]] = Draw(choices, log_probs, sizes)
    return Readout({"values": outputs["values"][row]}, draws)


def _read_policy(board: TrialBoard, policy: _core.Policy | Decisions) -> Readout:
    if not isinstance(policy, Decisions):
        return Readout(
            {
                "logits": np.array(policy.logits, np.float32),
                "values": np.array(policy.values, np.float32),
            },
            {},
        )
    game, draws, values = copy.copy(board.game), {}, np.zeros(len(POWERS))
    for power in game.powers:
        if (own := policy.by_power.get(power)) is None:
            if game.get_orderable_locations(power):
                raise FaultError(f"its adapter gave no decision for {power}")
            continue
        if dropped := game.set_orders(power, own.orders):
            raise FaultError(f"{power}'s order {dropped[0]!r} is not legal")
        if len(own.log_probs) not in (0, len(own.orders)):
            counts = (
                f"{counted(len(own.orders), 'order')} and {counted(len(own.log_probs), 'log_prob')}"
            )
            raise FaultError(f"{power} has {counts}", SHAPES)
        draws[0, power], values[POWERS.index(power)] = (
            Draw(own.orders, own.log_probs),
            own.value or 0,
        )
    return Readout({"values": values}, draws)
