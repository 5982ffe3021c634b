"""`ReplayClient`: the replay service of `diplo-gen serve`."""

import os
from typing import Any, Self

from diplo_gen.base.errors import InputError
from diplo_gen.client.channel import Channel, checked_number
from diplo_gen.client.game_stream import StreamItem, item_from_proto
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.codecs import proto_to_zlib
from diplo_gen.protos.game_pb2 import SavedGame


class ReplayClient:
    """A window is the `last_games` newest complete games, or those of the `last_versions` newest
    model versions. 0 sets no limit. Calls wait out a server's restart, as GameStream does."""

    def __init__(
        self,
        address: str,
        *,
        token: str | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        connect_timeout: float = 30.0,
    ) -> None:
        self._channel = Channel(address, token, tls_ca, connect_timeout)

    def stats(self, last_games: int = 0, last_versions: int = 0) -> dict[str, Any]:
        window = _window(last_games, last_versions)
        reply = self._channel.call("Replay/Stats", window, pb.StatsReply)
        return {name: getattr(reply, name) for name in reply.DESCRIPTOR.fields_by_name}

    def save(self, game: SavedGame | bytes) -> bool:
        """A complete game, or its zlib stream. Returns False if its id was already there."""
        payload = game if isinstance(game, bytes) else proto_to_zlib(game)
        return self._channel.call("Replay/Save", pb.SaveRequest(zlib=payload), pb.SaveReply).is_new

    def sample(
        self, count: int, seed: int | None = None, last_games: int = 0, last_versions: int = 0
    ) -> list[StreamItem]:
        """Uniformly, with replacement."""
        window = _window(last_games, last_versions)
        if not 0 <= count < 2**31:
            raise InputError(f"count should be a number of games, not {count!r:.60}")
        request = pb.SampleRequest(window=window, count=count, seed=checked_number("seed", seed))
        return self._channel.patiently(
            lambda: [*map(item_from_proto, self._channel.stream("Replay/Sample", request, pb.Item))]
        )

    def drop_consumer(self, name: str) -> None:
        """Forgets a consumer of the stream, so that the disk budget keeps nothing for it."""
        self._channel.call("Stream/DropConsumer", pb.DropConsumerRequest(name=name), pb.Done)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _window(last_games: int, last_versions: int) -> pb.Window:
    return pb.Window(
        last_games=checked_number("last_games", last_games) or 0,
        last_versions=checked_number("last_versions", last_versions) or 0,
    )
