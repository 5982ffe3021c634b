"""The Replay service of stream.proto."""

import asyncio
import json
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

import grpc

from diplo_gen.base.errors import InputError
from diplo_gen.data.game_files.checks import check_game, parse_game
from diplo_gen.data.store.item import Item, item_of
from diplo_gen.data.store.replay import Ranks, Windows, sample_entries
from diplo_gen.data.store.stretches import Stretches
from diplo_gen.data.targets.meaning import check_meaning
from diplo_gen.engine.maps import recorded_map
from diplo_gen.generator.sizing import Sizes
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.codecs import inflate
from diplo_gen.protos.stream_pb2_grpc import ReplayServicer
from diplo_gen.server.state import CallRefusedError, ServerState
from diplo_gen.server.status import disk_hold, hparams_in_force

MOST_SAMPLES = 10_000
_MOST_PRIORITIES = 100_000
_REPLAY_MOVES = "its window moves as play goes on; keep a buffer of the quotas that you have read"


class ReplayService(ReplayServicer):
    """gRPC calls it on the server's event loop. Only `Save` and `UpdatePriorities` write.

    A game to be saved is checked in a thread, and one that is refused leaves nothing behind.
    """

    def __init__(self, state: ServerState, sizes: Sizes) -> None:
        self._state, self._sizes = state, sizes
        self._checker = ThreadPoolExecutor(1)  # Each game that is being checked takes memory.
        self._windows, self._stretches = Windows(state.folder), Stretches(state.folder)
        state.budget.before_drop = self._stretches.forget_segment

    async def Stats(self, window: pb.Window, context: object) -> pb.StatsReply:
        state = self._state
        nb_games, totals = len(self._ranks(window)), state.folder.committed
        return pb.StatsReply(
            nb_games=nb_games,
            total_games=totals.games,
            total_phases=totals.phases,
            total_transitions=totals.transitions,
            version=state.throttle.counters.version,
            disk_bytes=state.budget.used_bytes,
            quota=state.hparams.nb_transitions_per_update,
            gamma=state.hparams.gamma,
            reward_fn=state.hparams.reward_fn,
            position=state.folder.epochs.position_of(totals.offset),
        )

    async def FindPosition(self, request: pb.PositionRequest, context: object) -> pb.PositionReply:
        self._state.check_offset(request.offset)
        return pb.PositionReply(position=self._state.folder.epochs.position_of(request.offset))

    async def Settings(self, request: pb.SettingsRequest, context: object) -> pb.SettingsReply:
        return pb.SettingsReply(hparams=json.dumps(hparams_in_force(self._state, self._sizes)))

    async def Sample(self, request: pb.SampleRequest, context: object) -> AsyncIterator[pb.Item]:
        state = self._state
        state.refuse_if_repeatable("sampling from replay", _REPLAY_MOVES)
        if not 0 <= request.count <= MOST_SAMPLES:
            raise InputError(f"count should be 0 to {MOST_SAMPLES}, not {request.count}")
        ranks = self._ranks(request.window)
        if request.count and not ranks:
            raise InputError("there is no complete game in the window to sample from")
        seed = request.seed if request.HasField("seed") else None
        for entry in sample_entries(state.folder.index, ranks, request.count, seed):
            if not state.folder.index.entry_at(entry.offset):
                # The disk budget has dropped it while the others were sent.
                (entry,) = sample_entries(state.folder.index, self._ranks(request.window), 1, None)
            yield state.fill_item(pb.Item(), entry)

    async def SampleStretches(
        self, request: pb.StretchRequest, context: object
    ) -> AsyncIterator[pb.Stretch]:
        state, seed = self._state, request.seed if request.HasField("seed") else None
        state.refuse_if_repeatable("sampling from replay", _REPLAY_MOVES)
        if not 0 <= request.count <= MOST_SAMPLES:
            raise InputError(f"count should be 0 to {MOST_SAMPLES}, not {request.count}")
        if request.last_phases < 0:
            raise InputError("a window cannot be negative")
        nb_left = request.count
        while nb_left:  # The disk budget may drop some while the others are sent.
            drawn = self._stretches.draw(nb_left, seed, request.last_phases, request.by_priority)
            for key, probability in zip(drawn.keys, drawn.probabilities, strict=True):
                if entry := state.folder.index.entry_at(key):
                    stretch = pb.Stretch(probability=probability, nb_stretches=drawn.nb_stretches)
                    state.fill_item(stretch.item, entry)
                    nb_left -= 1
                    yield stretch

    async def UpdatePriorities(
        self, request: pb.PrioritiesRequest, context: object
    ) -> pb.PrioritiesReply:
        if len(request.priorities) > _MOST_PRIORITIES:
            raise InputError(f"one call may update {_MOST_PRIORITIES:,} priorities")
        nb_updated = self._stretches.update(dict(request.priorities))
        self._state.commit_soon()
        return pb.PrioritiesReply(nb_updated=nb_updated)

    async def Save(self, request: pb.SaveRequest, context: object) -> pb.SaveReply:
        state = self._state
        state.refuse_if_repeatable("an outside game", "its place in the stream is when it arrives")
        item = await asyncio.wrap_future(self._checker.submit(self._checked_item, request.zlib))
        is_new = not state.folder.has_game(item.game_id)
        if is_new and state.folder.is_own_id(item.game_id):
            raise InputError(
                "the game is refused: its id is of the kind that this run gives its own"
            )
        if is_new and state.throttle.disk_holder is not None:
            raise CallRefusedError(grpc.StatusCode.RESOURCE_EXHAUSTED, disk_hold(state))
        if is_new and not await state.accept(item):
            raise CallRefusedError(
                grpc.StatusCode.FAILED_PRECONDITION,
                "the game is refused: its decisions are older than max_policy_lag allows",
            )
        state.settle()
        return pb.SaveReply(is_new=is_new)

    def _checked_item(self, payload: bytes) -> Item:
        try:
            game = parse_game(inflate(payload))
            if recorded_map(game.map) != self._state.hparams.map:
                raise InputError(f"this run is on the map {self._state.hparams.map}")
            check_game(game, follows_rules=True)
            check_meaning(game, self._state.hparams)
        except InputError as error:
            raise InputError(f"the game is refused: {error}") from None
        return item_of(game, payload, game_number=None)

    def _ranks(self, window: pb.Window) -> Ranks:
        if min(window.last_games, window.last_versions) < 0:
            raise InputError("a window cannot be negative")
        version = self._state.throttle.counters.version
        rollbacks = self._state.versions.lineage.rollbacks
        return self._windows.ranks(window.last_games, window.last_versions, version, rollbacks)
