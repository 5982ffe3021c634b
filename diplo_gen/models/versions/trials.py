"""Tries a version before any game is given to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from diplo_gen.base.errors import RunError
from diplo_gen.config.hparams import HParams
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of
from diplo_gen.models.inference.answer_checks import AnswerError
from diplo_gen.models.inference.asks import Ask
from diplo_gen.models.inference.backend import Endpoint
from diplo_gen.models.inference.codecs import Codec, fit_codec
from diplo_gen.models.inference.connecting import connected
from diplo_gen.models.inference.fixed_shapes import Shape
from diplo_gen.models.inference.interfaces import Query, find_misfit


class Verdict(NamedTuple):
    """Of a version that can play."""

    signature_name: str
    memory_size: int = 0
    digest: str = ""  # of its weights, if it has been asked and has one


async def try_version(
    endpoint: Endpoint,
    codecs: Sequence[Codec],
    hparams: HParams,
    asks_a_board: bool,
    shapes: Sequence[Shape] = (),
) -> Verdict:
    """Checks its signature, and perhaps its answer to the opening position.

    Raises AnswerError if it cannot play, and another RunError if that could not be found out.
    """
    async with connected(endpoint, waits=False, shapes=shapes) as backend:
        signatures = await backend.get_signatures()
        codec = fit_codec(codecs, signatures, hparams)
        # An answer shows more of the outputs than their declaration does.
        wanted = replace(codec.signature, outputs={}) if asks_a_board else codec.signature
        if misfit := find_misfit(wanted, signatures):
            raise AnswerError(misfit)
        if not asks_a_board:
            return Verdict(codec.signature.name, codec.memory_size)
        game = Game(hparams.map)
        powers = tuple(game.powers)
        query = Query(game, powers, hparams.temperature, dict.fromkeys(powers, 0))
        question = _core.Question(core_of(game), [hparams.temperature], 0)
        try:
            exchange = codec.begin([Ask(query, question, None)])
            answers = exchange.take(await backend.predict(codec.signature.name, exchange.inputs))
        except RunError:
            raise
        except Exception as error:
            raise AnswerError(f"its adapter raised {type(error).__name__}: {error}") from error
        return Verdict(codec.signature.name, codec.memory_size, answers[0].origin.digest)
