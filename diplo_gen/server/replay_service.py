"""The Replay service of stream.proto."""

import asyncio
from collections.abc import AsyncIterator, Sequence

import grpc

from diplo_gen.config.errors import InputError
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.codecs import zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.server.hub import Hub
from diplo_gen.server.replies import RefusalError, fill_item
from diplo_gen.store.checks import check_game
from diplo_gen.store.item import Item, item_of
from diplo_gen.store.replay import Windows, sample_entries

MOST_SAMPLES = 10_000


class ReplayService:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._windows = Windows(hub.folder.index)

    async def stats(self, window: pb.Window) -> pb.StatsReply:
        hub = self._hub
        nb_games, totals = len(self._ranks(window)), hub.folder.committed
        return pb.StatsReply(
            nb_games=nb_games,
            total_games=totals.games,
            total_phases=totals.phases,
            total_transitions=totals.transitions,
            version=hub.throttle.version,
            disk_bytes=hub.budget.used_bytes,
            quota=hub.throttle.quota,
            gamma=hub.hparams.gamma,
        )

    async def settings(self, request: pb.SettingsRequest) -> pb.SettingsReply:
        return pb.SettingsReply(hparams=self._hub.hparams.model_dump_json())

    async def sample(self, request: pb.SampleRequest) -> AsyncIterator[pb.Item]:
        hub = self._hub
        if not 0 <= request.count <= MOST_SAMPLES:
            raise InputError(f"count should be 0 to {MOST_SAMPLES}, not {request.count}")
        ranks = self._ranks(request.window)
        if request.count and not ranks:
            raise InputError("there is no complete game in the window to sample from")
        seed = request.seed if request.HasField("seed") else None
        for entry in sample_entries(hub.folder.index, ranks, request.count, seed):
            if not hub.folder.index.first("WHERE offset = ?", entry.offset):
                # The disk budget has dropped it while the others were sent.
                (entry,) = sample_entries(hub.folder.index, self._ranks(request.window), 1, None)
            yield fill_item(pb.Item(), entry, hub)

    async def save(self, request: pb.SaveRequest) -> pb.SaveReply:
        hub = self._hub
        item = await asyncio.to_thread(self._checked_item, request.zlib)
        is_new = not hub.folder.has_game(item.game_id)
        if is_new and hub.folder.is_own_id(item.game_id):
            raise InputError(
                "the game is refused: its id is of the kind that this run gives its own"
            )
        if is_new and hub.holds_disk is not None:
            raise RefusalError(grpc.StatusCode.RESOURCE_EXHAUSTED, hub.waiting_for())
        if is_new and not await hub.accept(item):
            raise RefusalError(
                grpc.StatusCode.FAILED_PRECONDITION,
                "the game is refused: its decisions are older than max_policy_lag allows",
            )
        hub.publish()
        return pb.SaveReply(is_new=is_new)

    def _checked_item(self, payload: bytes) -> Item:
        try:
            game = zlib_to_proto(payload, SavedGame)
            if (game.map or "standard") != self._hub.hparams.map:
                raise InputError(f"this run is on the map {self._hub.hparams.map}")
            check_game(game, follows_rules=True)
        except InputError as error:
            raise InputError(f"the game is refused: {error}") from None
        return item_of(game, payload, game_number=None)

    def _ranks(self, window: pb.Window) -> Sequence[int]:
        if min(window.last_games, window.last_versions) < 0:
            raise InputError("a window cannot be negative")
        self._hub.publish()
        return self._windows.ranks(window.last_games, window.last_versions)
