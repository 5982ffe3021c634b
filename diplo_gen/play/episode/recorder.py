"""Decides when to cut a game in play, and turns it into partial and complete saved games."""

import math
import time
from collections.abc import Callable, Sequence

from diplo_gen.data.store.item import Item, players_by_power
from diplo_gen.data.store.layout import game_id_of
from diplo_gen.data.targets.scoring import Scorer, find_cut_short, find_returns
from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map
from diplo_gen.play.episode.model_memory import ModelMemory
from diplo_gen.play.episode.model_spans import ModelSpans
from diplo_gen.play.episode.setup import Cuts, GameSetup
from diplo_gen.play.players.players import name_of, settings_of
from diplo_gen.play.players.seating import game_random
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.protos.codecs import Chunk, deflate_chunk, join_chunks, stored_chunk
from diplo_gen.protos.game_pb2 import SavedGame

_YEARS_BETWEEN_TIMED_CUTS = 5
_LONGEST_GAME = 500  # phases


class CutSchedule:
    def __init__(
        self,
        cuts: Cuts,
        game_number: int,
        nb_phases: int,
        year: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._interval = cuts.seconds
        self._most_phases = cuts.phases
        self._clock = clock
        self.note_cut(nb_phases, year)
        if self._most_phases and nb_phases == 0:
            # Games that start together must not all deliver at the same moment.
            self._due_phase -= game_number % self._most_phases

    def note_cut(self, nb_phases: int, year: int) -> None:
        self._due_phase = nb_phases + self._most_phases if self._most_phases else 2**30
        self._due_year = year + _YEARS_BETWEEN_TIMED_CUTS
        self._due_time = self._clock() + (self._interval or math.inf)

    @property
    def next_cut(self) -> tuple[int, int, float]:
        """It is due at this phase, or once both this year and this time have come."""
        return self._due_phase, self._due_year, self._due_time

    def is_due(self, nb_phases: int, year: int) -> bool:
        if nb_phases >= self._due_phase:
            return True
        return year >= self._due_year and self._clock() >= self._due_time

    def phases_to_spare(self, nb_phases: int, year: int) -> int:
        """How many can be played before a cut could be due. At least one."""
        spare = min(_LONGEST_GAME, self._due_phase - nb_phases)
        if self._interval:
            spare = min(spare, 2 * (self._due_year - year) - 1)
        return max(1, spare)


# Encoded a few at a time, phases are still in the processor's cache when they are compressed.
_PHASES_PER_CHUNK, _COMPACT_PHASES_PER_CHUNK = 24, 128
_MOST_PHASES_BETWEEN_MOVEMENTS = 3  # A message that starts later has a movement phase of its own.


def make_header(setup: GameSetup, request: GameRequest) -> SavedGame:
    """The fields that are the same in every message of a game."""
    hparams = setup.hparams
    game_map = load_map(hparams.map)
    header = SavedGame(
        id=game_id_of(setup.run_id, request.game_number),
        map=game_map.name,
        rules=["NO_PRESS", "POWER_CHOICE"],
        assigned_powers=request.powers,
        learner_powers=[request.powers[seat] for seat in setup.seating.learner_seats],
        players=map(name_of, setup.seating.players),
        reward_fn=str(getattr(setup.reward_fn, "name", type(setup.reward_fn).__name__)),
        meaning=setup.meaning,
        seed=setup.seed,
        game_number=request.game_number,
        draw_number=request.draw_number,
        start_source=request.start_source,
        start_version=request.start_version,
        start_strategy=request.start_strategy,
        is_compact=hparams.record == "compact",
    )
    has_seeds = setup.set_player_seed or hparams.dropout_rate > 0
    seeds = game_random(setup.seed, request.draw_key, "players") if has_seeds else None
    for power, player in zip(request.powers, setup.seating.players, strict=True):
        settings = header.kwargs[power]
        settings.temperature = settings_of(player).over(hparams).temperature
        settings.noise = hparams.noise
        settings.dropout_rate = hparams.dropout_rate
        settings.player_seed = seeds.randrange(1, 2**31) if seeds else 0
    return header


class Recorder:
    """Each phase is encoded and compressed once, however many messages it goes into.

    That works because protobuf messages and deflate blocks can both be joined end to end.
    """

    def __init__(
        self, trajectory: _core.Trajectory, header: SavedGame, setup: GameSetup, past: bytes
    ) -> None:
        self._past = past
        self._trajectory = trajectory
        self._header = header
        self._header_bytes = header.SerializeToString()
        self._map = load_map(header.map)
        self._players = players_by_power(header)
        self._learners = self._map.mask_of(tuple(header.learner_powers))
        self.scorer = Scorer(trajectory, header.id, self._map, setup.reward_fn)
        self._setup = setup
        self.models = ModelSpans(setup.meaning)
        self.memories: list[ModelMemory] = []  # one for each model
        self._chunks: list[tuple[int, Chunk]] = []  # each with its first phase
        self._last_closing: tuple[tuple[int, int], Chunk] | None = None
        self._nb_encoded = 0
        self.nb_delivered = 0
        self.nb_partials = 0

    def note_delivered(self) -> None:
        """The phases so far are in a partial game."""
        self.nb_delivered = self._trajectory.nb_phases()
        self.nb_partials += 1

    def can_bootstrap(self) -> bool:
        """Whether each of the learner's living powers has a value of the position reached."""
        reached = self._trajectory.nb_phases()
        (values,) = self.models.drop_foreign(self._trajectory.values(reached), reached).tolist()
        living = self._learners & self._trajectory.game().alive()
        return not any(math.isnan(it) for slot, it in enumerate(values) if living >> slot & 1)

    def cut_partial(self) -> Item:
        """The players must have valued the position reached, unless the game is over."""
        first = self._trajectory.history_start(self.nb_delivered)
        place = SavedGame(
            is_partial_game=True,
            start_phase_ix=self.nb_delivered - first,
            first_phase_ix=first,
            partial_ix=self.nb_partials,
        )
        item = self._make_item(first, place)
        self.note_delivered()
        return item

    def complete_game(self) -> Item:
        return self._make_item(0, SavedGame())

    def _encode_until(self, end: int) -> None:
        size = _COMPACT_PHASES_PER_CHUNK if self._header.is_compact else _PHASES_PER_CHUNK
        while self._nb_encoded < end:
            begin = self._nb_encoded
            self._nb_encoded = min(end, begin + size)
            phases = self._trajectory.encode_phases(
                begin, self._nb_encoded, self._header.id, self._header.is_compact
            )
            self._chunks.append((begin, deflate_chunk(phases)))

    def _closing(self, first: int, end: int) -> Chunk:
        """The position reached and the targets. A game that went out in one piece reuses them."""
        if self._last_closing is None or self._last_closing[0] != (first, end):
            trajectory, header = self._trajectory, self._header
            parts = (
                trajectory.encode_last_phase(header.id, header.is_compact),
                self._encode_targets(first),
                self._header_bytes,
            )
            self._last_closing = (first, end), deflate_chunk(b"".join(parts))
        return self._last_closing[1]

    def _encode_targets(self, first: int) -> bytes:
        setup, rewards = self._setup, self.scorer.rewards(first)
        values = self.models.drop_foreign(self._trajectory.values(first), first)
        if self._trajectory.done_reason():
            values[-1] = 0
        returns = find_returns(setup.advantage_fn, setup.meaning, rewards, values, self._map)
        marks = SavedGame(models=self.models.spans, cut_short=self._cut_short(values[-1].tolist()))
        return self._trajectory.encode_targets(rewards, returns) + marks.SerializeToString()

    def _cut_short(self, last_values: Sequence[float]) -> list[str]:
        setup, alive = self._setup, self._trajectory.game().alive()
        if not (
            powers := find_cut_short(setup.reward_fn, setup.meaning, last_values, alive, self._map)
        ):
            return []
        self.models.explain_cut([it for it in powers if it in self._header.learner_powers])
        return powers

    def _make_item(self, first: int, place: SavedGame) -> Item:
        trajectory, header = self._trajectory, self._header
        begin, end = self.nb_delivered, trajectory.nb_phases()
        place.done_reason = trajectory.done_reason()
        if self._past and first < _MOST_PHASES_BETWEEN_MOVEMENTS:
            place.previous_movement.ParseFromString(self._past)
        self._encode_until(first)
        if not place.done_reason:
            # The next partial game will start at this boundary.
            self._encode_until(trajectory.history_start(end))
        self._encode_until(end)
        chunks = [chunk for chunk_begin, chunk in self._chunks if chunk_begin >= first]
        first_new = begin if place.is_partial_game else 0
        if spans := [span for memory in self.memories for span in memory.spans(first_new, end)]:
            chunks.append(deflate_chunk(SavedGame(memories=spans).SerializeToString()))
        chunks += [self._closing(first, end), stored_chunk(place.SerializeToString())]
        counts = trajectory.count_transitions(begin, end)
        versions = trajectory.version_range(first_new, end, self._learners)
        return Item(
            game_id=header.id,
            game_number=header.game_number,
            map_name=header.map,
            is_full_game=not place.is_partial_game,
            begin=begin,
            end=end,
            nb_transitions=sum(counts),
            nb_learner_transitions=sum(n for i, n in enumerate(counts) if self._learners >> i & 1),
            oldest_version=versions[0] if versions else None,
            newest_version=versions[1] if versions else None,
            done_reason=place.done_reason,
            centers=bytes(trajectory.game().center_counts()),
            players=self._players,
            start=header.start_strategy,
            first_power=header.assigned_powers[0],
            zlib=join_chunks(chunks),
        )
