"""`ReplayClient`: the replay service of `diplo-gen serve`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from diplo_gen.base.errors import InputError
from diplo_gen.client.channel import Channel, checked_number
from diplo_gen.client.game_stream import StreamItem, item_from_proto
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.codecs import proto_to_zlib
from diplo_gen.protos.game_pb2 import SavedGame


@dataclass(frozen=True)
class Stretch(StreamItem):
    """An item that holds new phases, as it was drawn. `make_batch` takes it."""

    probability: float  # of this one, in each draw
    nb_stretches: int  # that it was drawn from

    @property
    def key(self) -> int:
        return self.offset


class ReplayClient:
    """A window is the `last_games` newest complete games, or those of the `last_versions` newest
    model versions. 0 sets no limit. Calls wait out a server's restart, as GameStream does."""

    def __init__(
        self,
        address: str,
        *,
        token: str | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        insecure: bool = False,
        connect_timeout: float = 30.0,
    ) -> None:
        self._channel = Channel(address, token, tls_ca, connect_timeout, insecure)

    def stats(self, last_games: int = 0, last_versions: int = 0) -> dict[str, Any]:
        window = _window(last_games, last_versions)
        reply = self._channel.call(self._channel.replay.Stats, window)
        return {name: getattr(reply, name) for name in reply.DESCRIPTOR.fields_by_name}

    def position_at(self, offset: int) -> str:
        """The position after the item that now has this offset, or before all items for 0.

        An offset does not say which folder it is of, so keep the position from then on.
        """
        request = pb.PositionRequest(offset=checked_number("offset", offset) or 0)
        return self._channel.call(self._channel.replay.FindPosition, request).position

    def save(self, game: SavedGame | bytes) -> bool:
        """A complete game, or its zlib stream. Returns False if its id was already there."""
        payload = game if isinstance(game, bytes) else proto_to_zlib(game)
        return self._channel.call(self._channel.replay.Save, pb.SaveRequest(zlib=payload)).is_new

    def sample(
        self, count: int, seed: int | None = None, last_games: int = 0, last_versions: int = 0
    ) -> list[StreamItem]:
        """Uniformly, with replacement."""
        window = _window(last_games, last_versions)
        if not 0 <= count < 2**31:
            raise InputError(f"count should be a number of games, not {count!r:.60}")
        request = pb.SampleRequest(window=window, count=count, seed=checked_number("seed", seed))
        return self._channel.patiently(
            lambda: [
                *map(item_from_proto, self._channel.follow(self._channel.replay.Sample, request))
            ]
        )

    def sample_stretches(
        self, count: int, seed: int | None = None, last_phases: int = 0, by_priority: bool = False
    ) -> list[Stretch]:
        """With replacement, from the newest stretches that hold `last_phases` phases, or from
        all."""
        if not 0 <= count < 2**31:
            raise InputError(f"count should be a number of stretches, not {count!r:.60}")
        request = pb.StretchRequest(
            count=count,
            seed=checked_number("seed", seed),
            last_phases=checked_number("last_phases", last_phases) or 0,
            by_priority=by_priority,
        )

        def draw() -> list[Stretch]:
            return [
                Stretch(
                    **vars(item_from_proto(it.item)),
                    probability=it.probability,
                    nb_stretches=it.nb_stretches,
                )
                for it in self._channel.follow(self._channel.replay.SampleStretches, request)
            ]

        return self._channel.patiently(draw)

    def update_priorities(self, priorities: Mapping[int, float]) -> int:
        """By key. Returns how many were set: one that the disk budget has dropped is passed
        over."""
        try:
            numbers = {
                checked_number("a key", key) or 0: float(it) for key, it in dict(priorities).items()
            }
        except InputError:
            raise
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"priorities should be numbers by key, not {priorities!r:.60}"
            ) from None
        request = pb.PrioritiesRequest(priorities=numbers)
        return self._channel.call(self._channel.replay.UpdatePriorities, request).nb_updated

    def drop_consumer(self, name: str) -> None:
        """Forgets a consumer of the stream, so that the disk budget keeps nothing for it."""
        self._channel.call(self._channel.stream.DropConsumer, pb.DropConsumerRequest(name=name))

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
