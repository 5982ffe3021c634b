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
from diplo_gen.play.analysing.analyst import Analyst
from diplo_gen.play.analysing.rescoring import choose_scoring, is_over, rescore
from diplo_gen.play.episode.episode import Outlet
from diplo_gen.play.episode.model_spans import ModelSpans
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.players.players import name_of
from diplo_gen.play.search.decisions import Searched
from diplo_gen.protos.codecs import inflate_in_pieces, proto_to_zlib
from diplo_gen.protos.game_pb2 import PhaseHistory, SavedGame
from diplo_gen.protos.light_games import parse_header, parse_lightly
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


class _Finding(NamedTuple):
    values: dict[str, float]
    searched: Searched | None


class _Reanalysis:
    """Of one record. Hundreds are under way, so it holds no legal orders or features."""

    def __init__(
        self, setup: GameSetup, request: ReanalysisRequest, record: bytes, batchers: Batchers
    ) -> None:
        self._setup, self._request, self._record = setup, request, record
        trimmed = _core.trim_game(inflate_in_pieces(record))
        self._header = parse_header(trimmed)
        self._map = load_map(recorded_map(self._header.map))
        self._recorded = _core.RecordedGame(self._map.core, trimmed)
        self._scoring = choose_scoring(self._header, request.played_with, setup)
        self._analyst = Analyst(
            setup,
            batchers,
            self._map,
            self._find_max_nb_years(),
            self._scoring.reward_fn,
            self._scoring.meaning,
        )
        self._spans = ModelSpans(self._scoring.meaning)
        self._findings: dict[int, _Finding] = {}  # by the phase's index in the record
        self._alive = -1  # in the last position that was asked about

    def _find_max_nb_years(self) -> int:
        """A search must know when the final rewards are paid."""
        hparams, recorded = self._setup.hparams, self._recorded
        names = filter(None, map(recorded.name, reversed(range(recorded.nb_phases()))))
        last = next((name for name in names if name[1:5].isdecimal()), f"S{FIRST_YEAR}M")
        year = int(last[1:5])
        if "max_nb_years" in hparams.model_fields_set:
            return hparams.max_nb_years
        if self._header.done_reason == DoneReason.PHASE_LIMIT and last == f"S{year}M":
            return year - FIRST_YEAR
        return int(self._request.played_with.get("max_nb_years", hparams.max_nb_years))

    async def assess(self, memories: dict[int, Memory | None], outlet: Outlet) -> None:
        """`memories` has what the model is given in each phase of the whole game, if known."""
        header, recorded, powers = self._header, self._recorded, tuple(self._map.powers)
        nb_played = recorded.nb_phases() - 1
        for index in range(nb_played + (not is_over(header))):
            await outlet.wait_for_turn()
            phase_ix = header.first_phase_ix + index
            next_memory = memory = memories.get(phase_ix)
            if position := recorded.position(index):
                recorded.add_past(position, index)
                key = f"{self._setup.seed}/{header.id}/{phase_ix}"
                is_new = header.start_phase_ix <= index < nb_played
                assessment = await self._analyst.assess(position, key, memory, may_search=is_new)
                next_memory = assessment.answer.next_memory
                if next_memory is not None and phase_ix not in memories:
                    raise InputError("the model has a memory, and the game's start is missing")
                self._findings[index] = _Finding(assessment.values, assessment.searched)
                self._spans.note(powers, assessment.answer.origin, phase_ix)
                self._alive = position.alive()
            if phase_ix in memories:
                memories[phase_ix + 1] = next_memory

    def make_item(self, is_last: bool) -> Item:
        game, slots = parse_lightly(self._record), self._analyst.slots
        self._note_who_played(game)
        findings = self._findings
        if is_over(game):
            findings[len(game.phases) - 1] = _Finding(dict.fromkeys(slots, 0.0), None)
        values = np.zeros((len(game.phases), len(self._map.slots)))
        rows = []
        for index, phase in enumerate(game.phases):
            finding = findings.get(index) or _Finding({}, None)
            _write_finding(phase, finding, slots)
            rows.append([finding.values.get(power, np.nan) for power in slots])
        values[:, list(slots.values())] = rows
        usable = self._spans.drop_foreign(values, game.first_phase_ix)
        if is_over(game):
            usable[-1] = 0
        rescore(game, self._scoring, usable, self._alive, self._map)
        del game.models[:]
        for span in self._spans.spans:
            game.models.add().ParseFromString(span.SerializeToString())
            if span.has_foreign_values:
                _warn_once(find_difference(span, self._scoring.meaning), flags_for(span))
        item = as_imported(item_of(game, proto_to_zlib(game), self._request.game_number))
        return item._replace(is_truncated=is_last and game.is_partial_game)

    def _note_who_played(self, game: SavedGame) -> None:
        if not game.HasField("reanalysis"):  # Else its models and searches are not the players'.
            game.reanalysis.played_by.extend(game.models)
            searchers = {power for phase in game.phases for power in phase.search}
            game.reanalysis.searchers.extend(sorted(searchers))
        game.reanalysis.player = name_of(self._setup.seating.players[0])
        game.reanalysis.seed = self._setup.seed


def _write_finding(phase: PhaseHistory, finding: _Finding, slots: Mapping[str, int]) -> None:
    phase.ClearField("state_value")
    phase.state_value.update(finding.values)
    phase.ClearField("search")
    if searched := finding.searched:
        for power, distribution in searched.distributions.items():
            details = phase.search[power]
            details.value = searched.values[slots[power]]
            for tokens, probability in distribution:
                details.order_sets.add(tokens=tokens, probability=probability)


@functools.cache
def _warn_once(difference: str, flags: str) -> None:
    log.warning(
        "the model's values are of %s, so the new returns do not bootstrap from them; to use "
        "them, reanalyse into another folder with %s",
        difference,
        flags,
    )
