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
    """An item that holds new phases, as it was drawn. `make_batch` takes it.

    Attributes:
        probability: Of this stretch, in each draw.
        nb_stretches: How many it was drawn from.
    """

    probability: float
    nb_stretches: int

    @property
    def key(self) -> int:
        """Names it in `ReplayClient.update_priorities`."""
        return self.offset


class ReplayClient:
    """Draws stored games from `diplo-gen serve`, and stores those of an outside actor.

    It is a context manager. Each call blocks until it is answered, and waits out a server's
    restart.

    Args:
        address: HOST:PORT of the server, or tls://HOST:PORT.
        token: As for `GameStream`.
        tls_ca: As for `GameStream`.
        insecure: As for `GameStream`.
        connect_timeout: Seconds to wait for a server that has never answered.

    Raises:
        InputError: For a bad argument. Any call raises it if the server cannot be reached, or
            refuses the token.
    """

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
        """Counts the games of a window, and describes the run.

        Args:
            last_games: As for `sample`.
            last_versions: As for `sample`.

        Returns:
            The window's `nb_games`; the run's `total_games`, `total_phases`, `total_transitions`,
            `disk_bytes`, `version`, `quota`, `gamma` and `reward_fn`; and the `position` of the
            stream's end.

        Raises:
            InputError: A limit is no whole number from 0 up.
        """
        window = _window(last_games, last_versions)
        reply = self._channel.call(self._channel.replay.Stats, window)
        return {name: getattr(reply, name) for name in reply.DESCRIPTOR.fields_by_name}

    def position_at(self, offset: int) -> str:
        """Converts an offset, for a checkpoint that holds only that number.

        An offset does not say which folder it is of, so keep the position from then on.

        Args:
            offset: An item's, or 0 for the place before all items.

        Returns:
            The position after the item that now has this offset.

        Raises:
            LostPlaceError: The server has no such place.
        """
        request = pb.PositionRequest(offset=checked_number("offset", offset) or 0)
        return self._channel.call(self._channel.replay.FindPosition, request).position

    def save(self, game: SavedGame | bytes) -> bool:
        """Stores a game of an outside actor, and puts it on the stream.

        Args:
            game: A complete game, or its zlib stream. It must be on the run's map, state no other
                reward, gamma or penalty than the run's, have finite rewards and returns for every
                phase, and have orders that lead from each position to the next. Its values,
                probabilities, texts and feature arrays are checked too.

        Returns:
            False if its id was there already, so that nothing was stored.

        Raises:
            InputError: The game fails a check.
            StaleGameError: It is older than `max_policy_lag` allows. After a rollback, so is one of
                a version above the one that plays.
            BusyError: A consumer keeps the disk full. Try again later.
        """
        payload = game if isinstance(game, bytes) else proto_to_zlib(game)
        return self._channel.call(self._channel.replay.Save, pb.SaveRequest(zlib=payload)).is_new

    def sample(
        self, count: int, seed: int | None = None, last_games: int = 0, last_versions: int = 0
    ) -> list[StreamItem]:
        """Draws complete games, uniformly and with replacement.

        Args:
            count: How many, 10,000 at most.
            seed: Repeats the draws from the same window.
            last_games: Draws only from so many of the newest. 0 sets no limit.
            last_versions: Draws only from the games of so many of the newest versions that have
                one. That leaves out any version above the one that plays, and any game that an
                abandoned version has played. 0 sets no limit.

        Returns:
            An item for each draw.

        Raises:
            InputError: A number is out of range, or the window has no game.
        """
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
        """Draws items that hold new phases, with replacement. `update_phases` sets their length.

        Args:
            count: How many, 10,000 at most.
            seed: Repeats the draws from the same window and priorities.
            last_phases: Draws only from the newest stretches that hold so many phases. 0 sets no
                limit.
            by_priority: Draws in proportion to the priorities, and not uniformly. Until a stretch
                has its own, it borrows the highest that was held when it came, or has 1 if there
                was none. A borrowed priority never stays above the window's highest.

        Returns:
            A stretch for each draw, with its probability.

        Raises:
            InputError: A number is out of range, or there is nothing to draw.
        """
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
        """Stores priorities in the run folder.

        Args:
            priorities: Numbers from 0 to 1e30 by `Stretch.key`, 100,000 at most.

        Returns:
            How many were set. A stretch that the disk budget has dropped is passed over.

        Raises:
            InputError: A key is unknown, or a priority is bad. None has been set.
        """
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
        """Forgets a consumer of the stream, so that the disk budget keeps nothing for it.

        Args:
            name: The one that its `GameStream` had.

        Raises:
            InputError: The server has no such consumer.
        """
        self._channel.call(self._channel.stream.DropConsumer, pb.DropConsumerRequest(name=name))

    def close(self) -> None:
        """Ends the connection. A call that waits in another thread raises `RunError`."""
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
