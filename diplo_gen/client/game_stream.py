"""`GameStream`: the learner's end of the stream."""

import asyncio
import functools
import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import grpc

from diplo_gen.base.errors import InputError, RunError, VersionError, unknown_name
from diplo_gen.client.channel import Channel, Reply, Request, as_json, checked_number
from diplo_gen.client.inbox import Inbox
from diplo_gen.client.shards import checked_shard, position_suffix, without_suffix
from diplo_gen.client.tensorboard import EventFile
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.codecs import zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame


@dataclass(frozen=True)
class StreamItem:
    """A partial or complete game, as the server stores it. `make_batch` takes it.

    Attributes:
        offset: Its number in the run folder.
        is_full_game: Whether it is a complete game.
        nb_transitions: The learner's, that no earlier item held. So it is 0 for a complete game
            that follows its partial games, which a server with `update_phases: 0` does not make.
        game_id: The same in all the items of a game.
        zlib: The `SavedGame`, compressed.
        position: Give it to `GameStream` to resume after this item.
        resume_phase: A `StreamDataset` has committed its phases before this one. Otherwise it is 0.
    """

    offset: int
    is_full_game: bool
    nb_transitions: int
    game_id: str
    zlib: bytes = field(repr=False)
    position: str
    resume_phase: int = field(repr=False)

    @functools.cached_property
    def game(self) -> SavedGame:
        """The game, parsed when it is first asked for."""
        return zlib_to_proto(self.zlib, SavedGame)


def item_from_proto(item: pb.Item, suffix: str = "") -> StreamItem:
    return StreamItem(
        item.offset,
        item.is_full_game,
        item.nb_transitions,
        item.game_id,
        item.zlib,
        item.position + suffix,
        item.resume_phase,
    )


log = logging.getLogger(__name__)

_KINDS = {
    "transitions": pb.ReadRequest.TRANSITIONS,
    "games": pb.ReadRequest.GAMES,
    "all": pb.ReadRequest.ALL,
}
_ITEMS_AHEAD = 32
_PROCESS = secrets.token_hex(8)


class _Mark(NamedTuple):
    """How far a stream has been read."""

    offset: int
    position: str
    total_transitions: int


class _Arrival(NamedTuple):
    """What comes next in the stream: an item, a quota's end, or both. Neither says that play is
    held, and that there is no more to read."""

    item: StreamItem | None = None
    total_transitions: int = 0
    end: pb.QuotaEnd | None = None

    def end_of_update(self, began: _Mark) -> pb.QuotaEnd | None:
        """Its end, if an update that began there has a whole quota by now."""
        return self.end if self.end and began.total_transitions <= self.end.latest_start else None


class GameStream:
    """The items of `diplo-gen serve`, in order and without end. A server's restart is waited out.

    It is a context manager and an iterator, plain or async, and owns a thread that reads a few
    items ahead. Under `async with` or `async for`, the methods that only send something return a
    future at once.

    Args:
        address: HOST:PORT of the server, or tls://HOST:PORT.
        name: Under which the server stores commits. With None it keeps no position, and no games on
            disk. If somebody else is reading under the name, this stream warns and has none.
        kind: "transitions" gives each phase once, as early as it can. "games" gives complete games,
            and "all" gives both.
        position: Reading starts after it, or else after the name's last commit, or else at the
            oldest item.
        shard: (i, n) makes it the i-th of n readers of the name, with all the items of some games.
        token: The server's. By default it is `DIPLO_GEN_TOKEN`, or in `DIPLO_GEN_TOKEN_FILE`.
        tls_ca: The file of the certificate to trust. With it, the connection uses TLS.
        insecure: Whether the token may cross the network without TLS.
        connect_timeout: Seconds to wait for a server that has never answered.
        tensorboard: A folder in which `log_metrics` also writes TensorBoard's files, with the
            transitions read as the step. It needs the extra `tensorboard`.

    Raises:
        InputError: For a bad argument. Entering or reading raises it if the server cannot be
            reached, or refuses the token.
        LostPlaceError: On entering or reading, if the server does not hold what follows the
            position.
    """

    def __init__(
        self,
        address: str,
        name: str | None = "learner",
        kind: str = "transitions",
        position: str | None = None,
        *,
        shard: tuple[int, int] | None = None,
        token: str | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        insecure: bool = False,
        connect_timeout: float = 30.0,
        tensorboard: str | os.PathLike[str] | None = None,
    ) -> None:
        if kind not in _KINDS:
            raise unknown_name("kind", kind, _KINDS)
        self._shard = checked_shard(shard)
        self._suffix = position_suffix(self._shard)
        self._request = pb.ReadRequest(
            shard=self._shard,
            name=name or "",
            kind=_KINDS[kind],
            position="" if position is None else without_suffix(position, self._shard),
            reader_id=self._choose_id(),
        )
        self._may_have_resumed = bool(name or position)
        self._events = None if tensorboard is None else EventFile(tensorboard)
        self._channel = Channel(address, token, tls_ca, connect_timeout, insecure)
        self._inbox: Inbox[_Arrival] = Inbox(_ITEMS_AHEAD)
        self._opened: Future[_Mark] = Future()
        self._rival = ""  # the server's warning, if this is a name's second reader
        self._last_read: _Mark | None = None
        self._update_began: _Mark | None = None
        self._passed_end: pb.QuotaEnd | None = None  # of this update, if it has been read past
        self._is_reading = False  # whether it has tried to, since its last new_version
        self._announced = pb.NewVersionRequest()
        self._bad_version = pb.BadVersion()
        self._telling = threading.Lock()
        self._sender: ThreadPoolExecutor | None = None  # in async use
        self._sent: list[Future[None]] = []
        threading.Thread(target=self._receive, daemon=True).start()

    def _choose_id(self) -> str:
        return f"{_PROCESS}/{secrets.token_hex(8)}"

    @property
    def position(self) -> str:
        """Of the last item read, or of where reading started. Keep it in a checkpoint.

        It is refused by another run folder, and by a restored backup of this one.
        """
        return self._mark.position

    @property
    def offset(self) -> int:
        """Of the last item read, or the one that reading started after."""
        return self._mark.offset

    @property
    def _mark(self) -> _Mark:
        return self._last_read or self._opened.result()

    def read(self, timeout: float | None = None) -> StreamItem | None:
        """Blocks until the next item comes.

        Args:
            timeout: The most seconds to wait. None is no limit.

        Returns:
            The item, or None if none has come in time or the stream is closed.

        Raises:
            VersionError: Once, if the version last given to `new_version` cannot play.
            LostPlaceError: The server has come back without what follows the last item.
        """
        give_up_at = time.monotonic() + (timeout or 0)
        while arrival := self._take(None if timeout is None else give_up_at - time.monotonic()):
            if arrival.end:
                self._report(arrival.end.offset)
            elif not arrival.item:
                self._ask_for_more(self.offset)
            if item := self._note_read(arrival):
                return item
        return None

    def read_quota(self) -> list[StreamItem]:
        """Blocks until the items of one update have come, through the end of the next quota.

        After any error, the items that it had taken are read again.

        Returns:
            The items. With those that were read since the last update, they hold at least a quota
            of transitions, so there are none if `read` has passed that end. A shard gets its share
            of them, which may be none too.

        Raises:
            VersionError: As in `read`.
            LostPlaceError: As in `read`.
            InputError: The kind is "games", and they carry no count of transitions.
            RunError: The stream is closed meanwhile.
        """
        taken: list[_Arrival] = []
        try:
            taken += self._take_quota()
        except BaseException:
            self._inbox.put_back(taken)
            raise
        return [arrival.item for arrival in taken if arrival.item]

    def iter_quota(self) -> Iterator[StreamItem]:
        """Reads what `read_quota` does, for a learner that steps meanwhile. It raises the same.

        Returns:
            An iterator over the items, each as it comes.
        """
        return filter(None, map(self._note_read, self._take_quota()))

    def _take_quota(self) -> Iterator[_Arrival]:
        """The position moves only at the end, so another thread commits no item in between."""
        began, end = self._update_began or self._opened.result(), self._passed_end
        offset = self.offset
        while not end:
            if not (arrival := self._take(None)):
                raise RunError("the stream has been closed")
            yield arrival
            if item := arrival.item:
                offset = item.offset
                if self._request.kind == pb.ReadRequest.GAMES and not item.nb_transitions:
                    raise InputError(
                        "complete games carry no count of transitions unless the server has "
                        "update_phases 0; read a quota with kind='transitions'"
                    )
            elif not (arrival.end or self._update_began):  # It has released nothing yet.
                self._ask_for_more(offset)
            end = arrival.end_of_update(began)
        mark = _Mark(end.offset, end.position + self._suffix, end.total_transitions)
        # The server must know of this before it sees the model that is learnt from it.
        self._channel.call(self._channel.stream.Progress, self._progress(end.offset))
        self._last_read = max(mark, self._mark)
        self._begin_update()

    def _begin_update(self) -> None:
        self._update_began, self._passed_end = self._mark, None

    def _take(self, timeout: float | None) -> _Arrival | None:
        self._is_reading = True
        return self._inbox.take(timeout)

    def _note_read(self, arrival: _Arrival) -> StreamItem | None:
        began = self._update_began or self._opened.result()
        self._passed_end = arrival.end_of_update(began) or self._passed_end
        if item := arrival.item:
            self._last_read = _Mark(item.offset, item.position, arrival.total_transitions)
        return item

    def _progress(self, offset: int) -> pb.ProgressRequest:
        return pb.ProgressRequest(name=self._request.name, shard=self._shard, offset=offset)

    def _report(self, offset: int) -> None:
        self._channel.post(self._channel.stream.Progress, self._progress(offset))

    def _ask_for_more(self, offset: int) -> None:
        """If the call is lost, so is the connection, and the next one brings the hold again."""
        request = self._progress(offset)
        request.is_starved = True
        self._channel.post(self._channel.stream.Progress, request)

    def commit(self, position: str | None = None) -> Any:
        """Stores where this name resumes. Only a commit lets the server drop old games.

        Args:
            position: What was read after it comes again. By default it is that of the last item
                read.

        Returns:
            None once it is stored, or in async use a future of that.

        Raises:
            InputError: The stream has no name, or is the second reader of one, or the position is
                another shard's.
            LostPlaceError: The server does not know the position.
        """
        plain = without_suffix(self.position if position is None else position, self._shard)
        self._opened.result()
        if not self._request.name:
            raise InputError(self._rival or "a stream without a name has no position to commit")
        request = pb.CommitRequest(
            name=self._request.name,
            shard=self._shard,
            position=plain,
            reader_id=self._request.reader_id,
        )
        return self._send(self._channel.stream.Commit, request)

    def new_version(self, version: int | None = None) -> Any:
        """Releases what this stream has read, so that play fills the next quota.

        Args:
            version: If given, the release waits until that version of the model plays, and the next
                read raises `VersionError` if it cannot. Saying the same one again releases no more.
                A number below the one that plays rolls back to it.

        Returns:
            None once the server has been told, or in async use a future of that.

        Raises:
            InputError: The version is no whole number from 0 up.
        """
        version = checked_number("version", version)
        if version is None or version != self._announced_version:
            self._begin_update()
            offset = self.offset if self._is_reading and not self._rival else 0
            self._is_reading = False
            self._announced = pb.NewVersionRequest(
                name=self._request.name, shard=self._shard, version=version, offset=offset
            )
        self._tell_of_bad_version()
        return self._send(self._channel.stream.NewVersion, self._announced)

    @property
    def _announced_version(self) -> int | None:
        return self._announced.version if self._announced.HasField("version") else None

    def set_hparams(self, hparams: Mapping[str, Any]) -> Any:
        """Changes the server's curriculum or quota. Games that are in play keep their settings.

        Args:
            hparams: New weights for `start_strategy` or `league`, a `temperature`, or an
                `nb_transitions_per_update`.

        Returns:
            None once they hold, or in async use a future of that.

        Raises:
            InputError: For any other hparam, or a bad value. Nothing has changed.
        """
        return self._send(
            self._channel.stream.SetHparams,
            pb.SetHparamsRequest(hparams=as_json("hparams", hparams)),
        )

    def log_metrics(self, metrics: Mapping[str, float]) -> Any:
        """Stores the learner's own figures for `report`, the dashboard and `/metrics`.

        Args:
            metrics: Numbers by name. A server takes 64 names, of 1 to 100 printable characters. Up
                to seven that are named TITLE/LINE share a chart, in which a power's line has its
                colour.

        Returns:
            None once they are stored, or in async use a future of that.

        Raises:
            InputError: For any other name, or a value that is no number.
        """
        try:
            request = pb.MetricsRequest(values={name: float(it) for name, it in metrics.items()})
        except (TypeError, ValueError, AttributeError, RuntimeError, OverflowError):
            raise InputError(f"metrics should be numbers by name, not {metrics!r:.80}") from None
        request.call_id = secrets.randbits(64)
        channel, events, last_read = self._channel, self._events, self._last_read

        def store() -> None:
            request.total_transitions = self._count_transitions(last_read)
            channel.call(channel.stream.LogMetrics, request)
            if events:
                events.write(request.values, request.total_transitions)

        return self._do(store)

    def _count_transitions(self, last_read: _Mark | None) -> int:
        """Those read, also before a restart. A stream that is not read counts those played."""
        if last_read:
            return last_read.total_transitions
        start = self._opened.result()
        if start.offset and self._may_have_resumed:
            return start.total_transitions
        return self._channel.call(self._channel.replay.Stats, pb.Window()).total_transitions

    def log_settings(self, settings: Mapping[str, Any]) -> Any:
        """Stores the learner's own settings in run.json, so that `report` tells runs apart by them.

        Args:
            settings: Plain values by name. Runs that differ only in `seed` are still averaged.

        Returns:
            None once they are stored, or in async use a future of that.

        Raises:
            InputError: If there are none, over 64 KiB of them, or some that JSON cannot hold.
        """
        request = pb.LearnerSettingsRequest(settings=as_json("settings", settings))
        return self._send(self._channel.stream.LogSettings, request)

    def close(self) -> None:
        """Commits nothing. From another thread, it ends a loop that is waiting for an item."""
        self._inbox.end()
        self._channel.close()
        events, self._events = self._events, None
        if events:
            events.close()

    def __enter__(self) -> Self:
        self._opened.result()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> StreamItem:
        if (item := self.read()) is None:
            raise StopIteration
        return item

    async def __aenter__(self) -> Self:
        await asyncio.shield(asyncio.wrap_future(self._opened))
        return self.__aiter__()

    async def __aexit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        try:
            if error_type is None:
                await asyncio.gather(*map(asyncio.wrap_future, self._sent))
        finally:
            self.close()

    def __aiter__(self) -> Self:
        self._sender = self._sender or ThreadPoolExecutor(1)
        return self

    async def __anext__(self) -> StreamItem:
        while (item := self.read(timeout=0)) is None:
            if self._channel.closed.is_set():
                raise StopAsyncIteration
            await self._inbox.wait_until_ready()
        return item

    def _send(
        self, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request
    ) -> "asyncio.Future[None] | None":
        def call() -> None:
            self._channel.call(method, request)

        return self._do(call)

    def _do(self, call: Callable[[], None]) -> "asyncio.Future[None] | None":
        """In async use it only begins, after the calls before it."""
        if self._sender is None or not _is_on_event_loop():
            call()
            return None
        self._sent = [sent for sent in self._sent if not sent.done()]
        self._sent.append(self._sender.submit(call))
        return asyncio.wrap_future(self._sent[-1])

    def _tell_of_bad_version(self) -> None:
        with self._telling:
            bad = self._bad_version
            if bad.cause and bad.version == self._announced_version:
                self._bad_version = pb.BadVersion()
                message = f"version {bad.version} of the model cannot play: {bad.cause}"
                self._inbox.interrupt(VersionError(message, bad.version))

    def _receive(self) -> None:
        try:
            while True:
                self._channel.patiently(self._follow)
        except Exception as error:
            self._inbox.end(error)
            self._channel.close()
            if not self._opened.done():
                self._opened.set_exception(error)

    def _follow(self) -> None:
        """Keeps the request at the last item received, for the next connection to go on from."""
        request = self._request
        for reply in self._channel.follow(self._channel.stream.Read, request):
            if reply.run_id:
                self._note_start(reply)
            elif reply.HasField("bad_version"):
                self._bad_version = reply.bad_version
                self._tell_of_bad_version()
            elif reply.is_held:
                self._inbox.put([_Arrival()])
            elif reply.items or reply.HasField("quota_end"):
                request.position = reply.quota_end.position or reply.items[-1].position
                self._inbox.put(self._arrivals(reply))

    def _note_start(self, reply: pb.ReadReply) -> None:
        if self._opened.done():
            if self._last_read:  # The server forgot it with the last connection.
                self._report(self._last_read.offset)
            return
        if reply.warning:
            log.warning("%s", reply.warning)
            self._rival = reply.warning
            self._request.name = ""
        self._request.run_id = reply.run_id
        self._request.position = reply.start_position
        position = reply.start_position + self._suffix
        self._opened.set_result(_Mark(reply.start_offset, position, reply.start_transitions))

    def _arrivals(self, reply: pb.ReadReply) -> list[_Arrival]:
        arrivals = [
            _Arrival(item_from_proto(item, self._suffix), item.total_transitions)
            for item in reply.items
        ]
        if reply.HasField("quota_end"):
            last = arrivals.pop() if arrivals else _Arrival()
            arrivals.append(last._replace(end=reply.quota_end))
        return arrivals


def _is_on_event_loop() -> bool:
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False
