"""Reads a loader's shard in a fresh process, since gRPC may hang in a fork of its user."""

import json
import logging
import pickle
import queue
from collections.abc import Mapping
from typing import Any

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.processes import Child, report, run_as_child
from diplo_gen.client.game_stream import GameStream, StreamItem
from diplo_gen.config.repeatable import unrepeatable
from diplo_gen.protos import stream_pb2 as pb

_MOST_ITEMS = 16  # in one answer


class Relay:
    """Owns that process. Making it and `read` block, and raise what the stream raises.

    Args:
        reader_id: Tells the dataset from other readers of its name.
        settings: GameStream's arguments.
    """

    def __init__(self, reader_id: str, settings: Mapping[str, Any]) -> None:
        self._child = Child(__name__, {"reader_id": reader_id, **settings})
        try:
            self.first_position: str = self._answer()["position"]
        except BaseException:
            self.close()
            raise

    def read(self, nb_gathered: int, nb_fetched: int) -> list[StreamItem]:
        """Returns at least one item. The arguments are as in stream.proto's ProgressRequest."""
        self._child.send({"nb_gathered": nb_gathered, "nb_fetched": nb_fetched})
        items: list[StreamItem] = pickle.loads(self._answer()["payload"])
        return items

    def close(self) -> None:
        self._child.stop()

    def _answer(self) -> dict[str, Any]:
        if fields := self._child.read_report():
            return fields
        raise RunError("the process that reads the stream has ended")


class _LoadersStream(GameStream):
    """A loader takes its workers' batches in turn, so one that has none stops them all."""

    def __init__(self, reader_id: str, **settings: Any) -> None:
        self._reader_id = reader_id
        self._need = pb.ProgressRequest()
        super().__init__(**settings)
        self._opened.result()
        if self._rival:
            raise InputError(self._rival)
        settings_reply = self._channel.call(self._channel.replay.Settings, pb.SettingsRequest())
        if json.loads(settings_reply.hparams).get("repeatable"):
            reason = "its batches do not end where quotas do; use GameStream.read_quota"
            raise unrepeatable("StreamDataset", reason)

    def read_some(self, counts: dict[str, Any]) -> list[StreamItem]:
        """Waits for one item, and takes those that have come with it."""
        self._need = pb.ProgressRequest(is_starved=True, holds_up_others=True, **counts)
        items = [next(self)]
        while len(items) < _MOST_ITEMS and (following := self._inbox.peek()) and following.item:
            items.append(next(self))
        return items

    def _choose_id(self) -> str:
        return self._reader_id

    def _ask_for_more(self, offset: int) -> None:
        request = self._progress(offset)
        request.MergeFrom(self._need)
        self._channel.call(self._channel.stream.Progress, request)


def _serve(settings: dict[str, Any], requests: "queue.SimpleQueue[Any]") -> None:
    logging.basicConfig(format="diplo-gen: %(message)s")
    stream = _LoadersStream(**settings)
    report(position=stream.position)
    while True:
        report(payload=pickle.dumps(stream.read_some(requests.get())))


if __name__ == "__main__":
    _requests: "queue.SimpleQueue[Any]" = queue.SimpleQueue()
    run_as_child(lambda settings: _serve(settings, _requests), _requests.put)
