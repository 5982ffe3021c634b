"""Reads a stream in a fresh process, for one that is a fork. gRPC may hang in a fork of its
user."""

import base64
import dataclasses
import itertools
import logging
import queue
from collections.abc import Mapping
from typing import Any

from diplo_gen.base.errors import RunError
from diplo_gen.base.processes import Child, report, run_as_child
from diplo_gen.client.channel import Channel
from diplo_gen.client.game_stream import GameStream, StreamItem
from diplo_gen.client.shards import checked_shard, offset_in, without_suffix
from diplo_gen.protos import stream_pb2 as pb

_MOST_ITEMS = 16  # in one answer


@dataclasses.dataclass(frozen=True)
class Place:
    """Where one shard resumes: after a position, and at a phase of the next item unless that is
    0."""

    shard: tuple[int, int]
    position: str
    phase_ix: int = 0

    def is_after(self, other: "Place") -> bool:
        return (offset_in(self.position), self.phase_ix) > (
            offset_in(other.position),
            other.phase_ix,
        )

    def commit(self, channel: Channel, name: str) -> None:
        shard = checked_shard(self.shard)
        position = without_suffix(self.position, shard)
        request = pb.CommitRequest(
            name=name, shard=shard, position=position, resume_phase=self.phase_ix
        )
        channel.call(channel.stream.Commit, request)


class Relay:
    """Owns that process. Making it and `read` block, and raise what the stream raises.

    `settings` are GameStream's arguments.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._child = Child(__name__, settings)
        try:
            self.first_position: str = self._answer()["position"]
        except BaseException:
            self.close()
            raise

    def read(self) -> list[StreamItem]:
        """At least one."""
        self._child.send(None)
        return [
            StreamItem(**it | {"zlib": base64.b64decode(it["zlib"])})
            for it in self._answer()["items"]
        ]

    def close(self) -> None:
        self._child.stop()

    def _answer(self) -> dict[str, Any]:
        if fields := self._child.read_report():
            return fields
        raise RunError("the process that reads the stream has ended")


def _serve(settings: dict[str, Any], requests: "queue.SimpleQueue[Any]") -> None:
    logging.basicConfig(format="diplo-gen: %(message)s")
    with GameStream(**settings) as stream:
        # A loader takes its workers' batches in turn, so one that has none stops them all.
        stream._holds_up_others = True
        report(position=stream.position)
        while True:
            requests.get()
            items = [
                next(stream),
                *itertools.islice(iter(stream._read_if_ready, None), _MOST_ITEMS),
            ]
            report(items=[vars(it) | {"zlib": base64.b64encode(it.zlib).decode()} for it in items])


if __name__ == "__main__":
    _requests: "queue.SimpleQueue[Any]" = queue.SimpleQueue()
    run_as_child(lambda settings: _serve(settings, _requests), _requests.put)
