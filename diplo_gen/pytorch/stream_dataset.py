"""`StreamDataset`: the stream inside a DataLoader."""

import contextlib
import dataclasses
import functools
import multiprocessing
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
import torch.distributed
import torch.utils.data

from diplo_gen.base.errors import InputError
from diplo_gen.base.numbers import as_whole
from diplo_gen.client.channel import Channel, checked_number
from diplo_gen.client.relay import Relay
from diplo_gen.client.shards import checked_shard, offset_in, position_suffix, without_suffix
from diplo_gen.config.values import checked_address
from diplo_gen.data.batches.batch import Batch
from diplo_gen.data.batches.make_batch import make_batch
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.pytorch.bookmarks import Bookmark, Bookmarks, Rows


class StreamDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """The stream as dicts of `Batch`'s arrays, without end. Give the loader `batch_size=None`.

    The arrays are tensors, but for `game_ids`, which is a list. Each worker of each rank reads its
    own shard of the name, so every phase comes once, and all ranks need the same number of workers.
    It can be pickled, and the workers forked or spawned. They take turns at the first batch of an
    epoch.

    A batch is done once the learner has read from it or, if it uses `mark`, has marked it. What a
    loader has only fetched is not. A new iteration goes on after the batches that are done.

    Args:
        address: HOST:PORT of the server, or tls://HOST:PORT.
        name: Under which the shards commit.
        batch_size: The phases of each batch.
        shard: This process's rank and the number of ranks. By default they are torch.distributed's.
        auto_commit: True has `new_version` commit the batches that are done, so a restart goes on
            from that version's data. False counts only marked batches, and never commits by itself.
            By default it commits until the learner uses `mark`, `state_dict` or `load_state_dict`.
        token: As for `GameStream`.
        tls_ca: As for `GameStream`.
        insecure: As for `GameStream`.
        connect_timeout: Seconds to wait for a server that has never answered.

    Raises:
        InputError: For a bad argument. Iterating raises it if the server cannot be reached, if the
            name has another reader, or if one batch for each worker takes over ten quotas, or over
            2 * (`max_policy_lag` + 1).
    """

    def __init__(
        self,
        address: str,
        name: str = "learner",
        batch_size: int = 256,
        *,
        shard: tuple[int, int] | None = None,
        auto_commit: bool | None = None,
        token: str | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        insecure: bool = False,
        connect_timeout: float = 30.0,
    ) -> None:
        checked_shard(shard)
        if not name:
            raise InputError("a StreamDataset needs a name, under which its shards commit")
        self._name, self._batch_size = name, as_whole("batch_size", batch_size, least=1)
        self._rank, self._auto_commit = shard or _distributed_rank(), auto_commit
        self._access: dict[str, Any] = {
            "address": checked_address(address),
            "token": token,
            "tls_ca": tls_ca and os.fspath(tls_ca),
            "insecure": insecure,
            "connect_timeout": connect_timeout,
        }
        self._bookmarks = Bookmarks(follows_reads=auto_commit is not False)
        self._nb_iterations = 0  # of the loader's worker that has this copy

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is spawned is in no process group, so the rank travels with it."""
        return vars(self) | {"_rank": self._rank or _distributed_rank()}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rank, nb_ranks = self._rank or _distributed_rank() or (0, 1)
        if not (worker := torch.utils.data.get_worker_info()):
            return self._read_shard((int(rank), int(nb_ranks)))
        _end_with_the_learner(os.getpid())
        # A loader always begins with its first worker. If that always had the same shard, short
        # epochs would leave the others ever further behind.
        turn = self._bookmarks.next_shard + self._nb_iterations + worker.id
        self._nb_iterations += 1
        shard = rank * worker.num_workers + turn % worker.num_workers
        return self._read_shard((int(shard), int(nb_ranks * worker.num_workers)))

    def _read_shard(self, shard: tuple[int, int]) -> Iterator[dict[str, Any]]:
        start = self._bookmarks.uncommitted(shard)
        settings = {"name": self._name, "shard": shard, "position": start and start.position}
        with contextlib.closing(Relay(self._bookmarks.key, self._access | settings)) as relay:
            for batch, place in self._cut_batches(relay, shard, start.phase_ix if start else 0):
                arrays = batch.as_dict()
                rows = Rows(game_ids=arrays.pop("game_ids").tolist())
                rows.update({name: torch.from_numpy(array) for name, array in arrays.items()})
                rows.key, rows.place = self._bookmarks.key, place
                yield rows

    def _cut_batches(
        self, relay: Relay, shard: tuple[int, int], first_phase: int
    ) -> Iterator[tuple[Batch, Bookmark]]:
        size, position = self._batch_size, relay.first_position
        parts: list[Batch] = []
        befores: list[str] = []  # by row: the position before its item
        # A persistent worker must finish what its loader has asked for before a new epoch begins.
        is_ahead, nb_fetched = torch.utils.data.get_worker_info() is not None, 0
        while True:
            items = relay.read(sum(int(part.mask.sum()) for part in parts), nb_fetched)
            if first_phase > items[0].resume_phase:
                items[0] = dataclasses.replace(items[0], resume_phase=first_phase)
            first_phase = 0
            rows = make_batch(items)
            if any(item.resume_phase for item in items):
                rows = rows[
                    rows.phase_ix >= np.array([it.resume_phase for it in items])[rows.game_ix]
                ]
            positions = [position, *(item.position for item in items)]
            position = positions[-1]
            befores += [positions[number] for number in rows.game_ix]
            parts.append(rows)
            if len(befores) < size:
                continue
            rows = Batch.join(parts)
            for end in range(size, len(rows) + 1, size):
                after = (
                    (befores[end], int(rows.phase_ix[end])) if end < len(rows) else (position, 0)
                )
                yield rows[end - size : end], Bookmark(shard, *after)
            nb_sent = len(rows) // size * size
            nb_fetched = int(rows.mask[nb_sent - size : nb_sent].sum()) if is_ahead else 0
            parts, befores = [rows[nb_sent:]] if nb_sent < len(rows) else [], befores[nb_sent:]

    def mark(self, batch: Mapping[str, Any]) -> None:
        """Notes that the learner is done with a batch. From then on, only marked ones are done.

        Args:
            batch: Just as the loader gave it.

        Raises:
            InputError: It is a copy, or the loader has a `batch_size`.
        """
        if not isinstance(batch, Rows):
            raise InputError(
                "mark takes a batch just as a DataLoader with batch_size=None gives it"
            )
        self._leave_commits_to_the_learner()
        self._bookmarks.mark(batch.place)

    def state_dict(self) -> dict[str, Any]:
        """Says where this rank's workers go on after the batches that are done.

        Returns:
            Plain values, to save with the weights. They hold whatever is committed later, and for
            any number of workers.
        """
        self._leave_commits_to_the_learner()
        places = self._bookmarks.places
        nb_shards = next((count for _, count in places), 0)
        rank, nb_ranks = self._rank or _distributed_rank() or (0, 1)
        if not places or len(places) < nb_shards // nb_ranks:
            # A worker that has given no batch yet is still where it was last committed.
            places = {
                (number, count): place
                for (number, count), place in self._find_commits().items()
                if not places or (count, number * nb_ranks // count) == (nb_shards, rank)
            } | places
        return {"places": [*map(dataclasses.astuple, places.values())]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes back to a checkpoint. Load every rank's before any rank iterates.

        Args:
            state: From `state_dict`.

        Raises:
            LostPlaceError: The server does not hold what follows it.
        """
        self._leave_commits_to_the_learner()
        self._commit(Bookmark((shard[0], shard[1]), *rest) for shard, *rest in state["places"])
        self._bookmarks.clear()  # The loader may now have another number of workers.

    def commit(self) -> None:
        """Has the server store where the done batches end, so that it may drop the games before."""
        self._commit(self._bookmarks.all_uncommitted())
        self._bookmarks.note_committed()

    def _commit(self, places: Iterable[Bookmark]) -> None:
        with contextlib.closing(Channel(**self._access)) as channel:
            for place in places:
                shard = checked_shard(place.shard)
                request = pb.CommitRequest(
                    name=self._name,
                    shard=shard,
                    position=without_suffix(place.position, shard),
                    resume_phase=place.phase_ix,
                    reader_id=self._bookmarks.key,
                )
                channel.call(channel.stream.Commit, request)

    def _find_commits(self) -> dict[tuple[int, int], Bookmark]:
        with contextlib.closing(Channel(**self._access)) as channel:
            reply = channel.call(channel.stream.FindCommits, pb.CommitsRequest(name=self._name))
        found = {}
        for commit in reply.commits:
            shard = commit.shard.index, commit.shard.count
            position = commit.position + position_suffix(commit.shard)
            found[shard] = Bookmark(shard, position, commit.resume_phase)
        return found

    def _leave_commits_to_the_learner(self) -> None:
        """A commit beyond its checkpoint would let the server drop what a restart needs."""
        self._auto_commit = self._auto_commit or False

    def new_version(self, version: int | None = None) -> None:
        """Releases the batches that are done, and commits them as `auto_commit` says.

        Args:
            version: As for `GameStream.new_version`. Every rank calls it, with the same number.

        Raises:
            InputError: The version is no whole number from 0 up.
        """
        done = (offset_in(place.position) for place in self._bookmarks.places.values())
        request = pb.NewVersionRequest(
            name=self._name,
            version=checked_number("version", version),
            offset=max(done, default=-1),
        )
        if self._auto_commit is not False:
            self.commit()
        with contextlib.closing(Channel(**self._access)) as channel:
            channel.call(channel.stream.NewVersion, request)


@functools.cache
def _end_with_the_learner(worker_pid: int) -> None:
    """A worker that waits for a batch would outlive a killed learner, and keep reading its name."""

    def watch() -> None:
        if learner := multiprocessing.parent_process():
            learner.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _distributed_rank() -> tuple[int, int] | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return None
