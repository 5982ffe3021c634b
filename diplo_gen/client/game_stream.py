"""`GameStream`: the learner's end of the stream."""

import asyncio
import contextlib
import functools
import logging
import os
import secrets
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import grpc

from diplo_gen.base.errors import InputError, RunError, VersionError, unknown_name
from diplo_gen.client.channel import Channel, Reply, Request, as_json, checked_number
from diplo_gen.client.inbox import Inbox
from diplo_gen.client.shards import checked_shard, position_suffix, without_suffix
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.codecs import zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame


@dataclass(frozen=True)
class StreamItem:
    offset: int
    is_full_game: bool
    nb_transitions: int  # the learner's, that no earlier item held
    game_id: str
    zlib: bytes = field(repr=False)
    position: str  # To resume after this item, pass this to GameStream.
    resume_phase: int = field(repr=False)  # Its phases before this one are committed.

    @functools.cached_property
    def game(self) -> SavedGame:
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
_SECONDS_BETWEEN_REPORTS = 0.05
_SECONDS_BETWEEN_LOOKS = 0.5
_PROCESS_SALT = secrets.token_hex(8)


class _Place(NamedTuple):
    offset: int
    position: str


class GameStream:
    """The items of `diplo-gen serve`, in order and without end. A server's restart is waited out.

    Reading starts after `position` if one is given, else after this name's last commit, else at
    the oldest item. With `name=None` the server keeps no position and holds nothing back.
    With `shard=(i, n)` it is the i-th of n readers of this name, and gets all the items of some
    games. `token` defaults to the environment's; `tls_ca` is the certificate to trust.

    It owns a thread that reads a few items ahead, and one that tells the server how far it has been
    read. Under `async with` or `async for`, `commit` and `new_version` return a future at once.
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
    ) -> None:
        if kind not in _KINDS:
            raise unknown_name("kind", kind, _KINDS)
        self._shard = own = checked_shard(shard)
        self._suffix = position_suffix(own)
        self._request = pb.ReadRequest(
            shard=own,
            name=name or "",
            kind=_KINDS[kind],
            position="" if position is None else without_suffix(position, own),
            process_id=f"{_PROCESS_SALT}-{os.getpid()}",
        )
        self._channel = Channel(address, token, tls_ca, connect_timeout, insecure)
        self._inbox: Inbox[StreamItem] = Inbox(_ITEMS_AHEAD)
        self._opened: Future[_Place] = Future()
        self._last_read: _Place | None = None
        self._quota = 0
        self._is_starved = self._holds_up_others = False
        self._has_news = threading.Event()  # for the server
        self._announced: int | None = None
        self._bad_version = pb.BadVersion()
        self._telling = threading.Lock()
        self._sender: ThreadPoolExecutor | None = None  # in async use
        self._sent: list[Future[None]] = []
        for target in (self._receive, self._report_progress):
            threading.Thread(target=target, daemon=True).start()

    @property
    def position(self) -> str:
        """Of the last item read, or of where reading started. Keep it in a checkpoint.

        It is refused by another run folder, and by a restored backup of this one.
        """
        return (self._last_read or self._opened.result()).position

    @property
    def offset(self) -> int:
        """Of the last item read, or the one that reading started after."""
        return (self._last_read or self._opened.result()).offset

    def read(self, timeout: float | None = None) -> StreamItem | None:
        """The next item. None if none comes in time, or the stream has been closed.

        Raises VersionError, once, if the version last given to `new_version` cannot play.
        """
        if (item := self._inbox.take(0)) is None:
            self._note_read(is_starved=True)
            item = self._inbox.take(timeout)
        if item is not None:
            self._last_read = _Place(item.offset, item.position)
            self._note_read(is_starved=False)
        return item

    def read_quota(self) -> list[StreamItem]:
        """The items of one update: a quota of transitions, and those that play overshot it by.

        A shard gets its share of those, which may be none. It blocks until they have come. If it
        raises, the items that it had taken are read again."""
        before = self._last_read
        items: list[StreamItem] = []
        try:
            items += self.iter_quota()
        except BaseException:
            self._inbox.put_back(items)
            self._last_read = before
            raise
        return items

    def iter_quota(self) -> Iterator[StreamItem]:
        """The items of `read_quota`, each as it comes, for a learner that steps meanwhile."""
        self._opened.result()
        if self._suffix:
            yield from self._iter_share()
            return
        nb_transitions = 0
        while nb_transitions < max(1, self._quota):
            # The quota may be lowered while this waits.
            if (item := self._read_or_raise(_SECONDS_BETWEEN_LOOKS)) is None:
                continue
            if self._request.kind == pb.ReadRequest.GAMES and not item.nb_transitions:
                raise InputError(
                    "complete games carry no count of transitions unless the server has "
                    "update_phases 0; read a quota with kind='transitions'"
                )
            nb_transitions += item.nb_transitions
            yield item
        request = pb.OvershootRequest(kind=self._request.kind, offset=self.offset)
        last = self._channel.call(self._channel.stream.FindOvershoot, request).last_offset
        while self.offset < last:
            if item := self._read_or_raise(_SECONDS_BETWEEN_LOOKS):
                yield item

    def _iter_share(self) -> Iterator[StreamItem]:
        """Only the server knows where a quota ends in the stream of all the shards."""
        name, kind = self._request.name, self._request.kind
        request = pb.QuotaRequest(name=name, shard=self._shard, kind=kind, offset=self.offset)
        reply = pb.QuotaReply()
        while not reply.end_position:
            self._inbox.raise_interruption()
            reply = self._channel.call(self._channel.stream.FindQuota, request)
            while self.offset < reply.last_offset:
                if item := self._read_or_raise(_SECONDS_BETWEEN_LOOKS):
                    yield item
        self._last_read = _Place(reply.end_offset, reply.end_position + self._suffix)

    def commit(self, position: str | None = None) -> Any:
        """Stores where this name resumes: after `position`, or after the last item read."""
        if not self._request.name:
            raise InputError("a stream without a name has no position to commit")
        plain = without_suffix(self.position if position is None else position, self._shard)
        request = pb.CommitRequest(name=self._request.name, shard=self._shard, position=plain)
        return self._send(self._channel.stream.Commit, request)

    def new_version(self, version: int | None = None) -> Any:
        """Releases the throttle: at once, or when the model server has `version`, and then once."""
        self._announced = version = checked_number("version", version)
        request = pb.NewVersionRequest(
            name=self._request.name, shard=self._shard, version=version, offset=self.offset
        )
        self._is_starved = False
        self._tell_of_bad_version()
        return self._send(self._channel.stream.NewVersion, request)

    def set_hparams(self, hparams: Mapping[str, Any]) -> Any:
        """Changes the weights in `start_strategy` or `league`, `temperature`, or the quota.

        Games that are already in play keep their settings.
        """
        return self._send(
            self._channel.stream.SetHparams,
            pb.SetHparamsRequest(hparams=as_json("hparams", hparams)),
        )

    def log_metrics(self, metrics: Mapping[str, float]) -> Any:
        """Shows the learner's own figures on the dashboard and in /metrics."""
        try:
            request = pb.MetricsRequest(values={name: float(it) for name, it in metrics.items()})
        except (TypeError, ValueError, AttributeError, RuntimeError, OverflowError):
            raise InputError(f"metrics should be numbers by name, not {metrics!r:.80}") from None
        return self._send(self._channel.stream.LogMetrics, request)

    def close(self) -> None:
        """Commits nothing. From another thread, it ends a loop that is waiting for an item."""
        self._inbox.end()
        self._channel.close()
        self._has_news.set()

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

        if self._sender is None or not _is_on_event_loop():
            call()
            return None
        self._sent = [sent for sent in self._sent if not sent.done()]
        self._sent.append(self._sender.submit(call))
        return asyncio.wrap_future(self._sent[-1])

    def _read_if_ready(self) -> StreamItem | None:
        """Unlike `read(0)`, it does not tell the server that this reader is starved."""
        return self.read(0) if len(self._inbox) else None

    def _read_or_raise(self, timeout: float) -> StreamItem | None:
        if (item := self.read(timeout)) is None and self._inbox.has_ended:
            raise RunError("the stream has been closed")
        return item

    def _note_read(self, is_starved: bool) -> None:
        if not (is_starved and self._is_starved):
            self._is_starved = is_starved
            self._has_news.set()

    def _report_progress(self) -> None:
        """A report that is lost is made again for as long as the reader is starved."""
        # Each report costs the server a call, so the shards of a name share one reader's rate.
        pause = min(_SECONDS_BETWEEN_REPORTS * (self._shard.count or 1), _SECONDS_BETWEEN_LOOKS)
        while True:
            self._has_news.wait(1.0 if self._is_starved else None)
            if self._channel.closed.wait(pause):
                return
            self._has_news.clear()
            if self._opened.done() and not self._opened.exception():
                request = pb.ProgressRequest(
                    name=self._request.name,
                    offset=self.offset,
                    is_starved=self._is_starved,
                    shard=self._shard,
                    holds_up_others=self._holds_up_others,
                )
                with contextlib.suppress(ValueError):  # The channel has just been closed.
                    self._channel.notify(self._channel.stream.Progress, request)

    def _tell_of_bad_version(self) -> None:
        with self._telling:
            bad = self._bad_version
            if bad.cause and bad.version == self._announced:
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
            self._has_news.set()
            if not self._opened.done():
                self._opened.set_exception(error)

    def _follow(self) -> None:
        """Keeps the request at the last item received, for the next connection to go on from."""
        request = self._request
        for reply in self._channel.follow(self._channel.stream.Read, request):
            self._quota = reply.quota
            if reply.items:
                request.position = reply.items[-1].position
                self._inbox.put(item_from_proto(it, self._suffix) for it in reply.items)
            elif reply.HasField("bad_version"):
                self._bad_version = reply.bad_version
                self._tell_of_bad_version()
            elif not self._opened.done():
                if reply.warning:
                    log.warning("%s", reply.warning)
                request.run_id = reply.run_id
                request.position = reply.start_position
                self._opened.set_result(
                    _Place(reply.start_offset, reply.start_position + self._suffix)
                )


def _is_on_event_loop() -> bool:
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False
