"""Gives one recorded game another player's values, searches and returns."""

import functools
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from diplo_gen.base.errors import GameError, InputError
from diplo_gen.data.store.item import Item, as_imported, item_of
from diplo_gen.data.targets.meaning import find_difference, flags_for
from diplo_gen.data.targets.rewards import DoneReason
from diplo_gen.engine import _core
from diplo_gen.engine.maps import FIRST_YEAR, load_map, recorded_map
from diplo_gen.models.inference.batchers import Batchers
from diplo_gen.play.analysing.analyst import Analyst, Inquiry
from diplo_gen.play.analysing.rescoring import choose_scoring, is_over, rescore
from diplo_gen.play.episode.episode import Outlet
from diplo_gen.play.episode.model_spans import ModelSpans
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.players.players import name_of
from diplo_gen.play.search.decisions import Searched
from diplo_gen.protos.codecs import inflate, proto_to_zlib
from diplo_gen.protos.light_games import parse_plain_lightly
from diplo_gen.protos.memory_spans import Memory

log = logging.getLogger(__name__)


class ReanalysisRequest(NamedTuple):
    game_number: int  # It tells the game from the others of this command, and is not recorded.
    game_id: str
    records: tuple[bytes, ...]  # zlib: the complete game, or else its partial ones in order
    played_with: Mapping[str, Any]  # the hparams of the run that played it, if they are known


async def reanalyse_game(
    setup: GameSetup, request: ReanalysisRequest, batchers: Batchers, outlet: Outlet
) -> None:
    """Delivers an item for each record. Raises InputError for one that cannot be reanalysed."""
    memories: dict[int, Memory | None] = {0: None}
    try:
        for count, record in enumerate(request.records, 1):
            reanalysis = _Reanalysis(setup, request, record, batchers)
            await reanalysis.assess(memories, outlet)
            is_last = count == len(request.records)
            await outlet.deliver(functools.partial(reanalysis.make_item, is_last))
    except InputError as error:
        raise InputError(f"game {request.game_id:.200}: {error}") from None
    except (Exception, SystemExit) as error:
        raise GameError(f"game {request.game_id:.200}: {type(error).__name__}: {error}") from error


class _Reanalysis:
    """Of one record, which it rewrites in place."""

    def __init__(
        self, setup: GameSetup, request: ReanalysisRequest, record: bytes, batchers: Batchers
    ) -> None:
        self._setup, self._request = setup, request
        data = inflate(record)
        self._game = game = parse_plain_lightly(data)
        self._map = load_map(recorded_map(game.map))
        self._recorded = _core.RecordedGame(self._map.core, data)
        self._scoring = scoring = choose_scoring(game, request.played_with, setup)
        nb_years = self._find_max_nb_years()
        self._analyst = Analyst(
            setup, batchers, self._map, nb_years, scoring.reward_fn, scoring.meaning
        )
        self._spans = ModelSpans(scoring.meaning)
        self._values: list[dict[str, float]] = []  # of each phase so far
        self._alive = -1  # in the last position that was asked about
        self._note_who_played()

    def _find_max_nb_years(self) -> int:
        """A search must know when the final rewards are paid."""
        hparams, game = self._setup.hparams, self._game
        if "max_nb_years" in hparams.model_fields_set:
            return hparams.max_nb_years
        last = self._recorded.name(len(game.phases) - 1)
        if game.done_reason == DoneReason.PHASE_LIMIT and last.startswith("S"):
            return int(last[1:5]) - FIRST_YEAR
        return int(self._request.played_with.get("max_nb_years", hparams.max_nb_years))

    def _note_who_played(self) -> None:
        game = self._game
        if not game.HasField("reanalysis"):  # Else its models and searches are not the players'.
            game.reanalysis.played_by.extend(game.models)
            searchers = {power for phase in game.phases for power in phase.search}
            game.reanalysis.searchers.extend(sorted(searchers))
        game.reanalysis.player = name_of(self._setup.seating.players[0])
        game.reanalysis.seed = self._setup.seed

    async def assess(self, memories: dict[int, Memory | None], outlet: Outlet) -> None:
        """`memories` has what the model is given in each phase of the whole game, if known."""
        game, powers = self._game, tuple(self._map.powers)
        end = len(game.phases) - is_over(game)
        asked: dict[int, Inquiry | None] = {}
        try:
            for index, phase_ix in enumerate(range(game.first_phase_ix, game.first_phase_ix + end)):
                await outlet.wait_for_turn()
                memory = memories.get(phase_ix)
                if memory is not None or not self._spans.spans:
                    asked[index] = self._ask(index, memory)
                elif index not in asked:  # Without a memory, no answer depends on the one before.
                    asked = {later: self._ask(later, None) for later in range(index, end)}
                if inquiry := asked.pop(index):
                    finding = await self._analyst.assess(inquiry)
                    memory = finding.answer.next_memory
                    if memory is not None and phase_ix not in memories:
                        raise InputError("the model has a memory, and the game's start is missing")
                    self._spans.note(powers, finding.answer.origin, phase_ix)
                    self._alive = inquiry.position.alive()
                    self._write_phase(finding.values, finding.searched)
                else:
                    self._write_phase({}, None)
                if phase_ix in memories:
                    memories[phase_ix + 1] = memory
        finally:
            for inquiry in filter(None, asked.values()):
                inquiry.answer.cancel()
        if is_over(game):
            self._write_phase(dict.fromkeys(powers, 0.0), None)

    def _ask(self, index: int, memory: Memory | None) -> Inquiry | None:
        """None for a phase in which nobody can order, as some other engines play."""
        game, recorded = self._game, self._recorded
        if not (position := recorded.position(index)):
            return None
        recorded.add_past(position, index)
        key = f"{self._setup.seed}/{game.id}/{game.first_phase_ix + index}"
        is_new = game.start_phase_ix <= index < recorded.nb_phases() - 1
        return self._analyst.ask(position, key, memory, may_search=is_new)

    def _write_phase(self, values: dict[str, float], searched: Searched | None) -> None:
        phase = self._game.phases[len(self._values)]
        self._values.append(values)
        phase.ClearField("search")
        phase.ClearField("state_value")
        state_value = phase.state_value
        for power, value in values.items():
            state_value[power] = value
        if searched is None:
            return
        for power, distribution in searched.distributions.items():
            details = phase.search[power]
            details.value = searched.values[self._analyst.slots[power]]
            for tokens, probability in distribution:
                details.order_sets.add(tokens=tokens, probability=probability)

    def make_item(self, is_last: bool) -> Item:
        game, slots = self._game, self._analyst.slots
        values = np.zeros((len(game.phases), len(self._map.slots)))
        rows = [[own.get(power, np.nan) for power in slots] for own in self._values]
        values[:, list(slots.values())] = rows
        usable = self._spans.drop_foreign(values, game.first_phase_ix)
        if is_over(game):
            usable[-1] = 0
        rescore(game, self._scoring, usable, self._alive, self._map)
        del game.models[:]
        for span in self._spans.spans:
            game.models.add().ParseFromString(span.SerializeToString())  # The game is a light one.
            if span.has_foreign_values:
                _warn_once(find_difference(span, self._scoring.meaning), flags_for(span))
        item = as_imported(item_of(game, proto_to_zlib(game), self._request.game_number))
        return item._replace(is_truncated=is_last and game.is_partial_game)


@functools.cache
def _warn_once(difference: str, flags: str) -> None:
    log.warning(
        "the model's values are of %s, so the new returns do not bootstrap from them; to use "
        "them, reanalyse into another folder with %s",
        difference,
        flags,
    )
