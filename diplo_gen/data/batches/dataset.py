"""`GameDataset`: stored games to learn from, in bounded memory."""

import copy
import logging
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.files import user_path
from diplo_gen.base.numbers import as_plain, as_real, as_seed, as_whole
from diplo_gen.base.wording import counted
from diplo_gen.data.batches.batch import Batch
from diplo_gen.data.batches.make_batch import decode_games
from diplo_gen.data.game_files.identities import draw_for
from diplo_gen.data.game_files.stored_games import DroppedGameError, StoredGames
from diplo_gen.data.store.run_reader import GameFilter
from diplo_gen.engine.maps import load_map
from diplo_gen.protos.codecs import zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame

log = logging.getLogger(__name__)

Location = str | os.PathLike[str]

# A row takes 10 to 30 kB, and the caller's last batch keeps the rows before these in memory.
_ROWS_AT_ONCE = 6000


class GameDataset(Sequence[SavedGame]):
    """Stored complete games, as a sequence of `SavedGame`s in the order of their ids.

    It has the games that were there when it was made. It can be pickled, as a DataLoader's workers
    need. A slice of it is a data set too.

    Args:
        path: One or more run folders, which are read in place, or files and folders that
            `diplo-gen import` reads, which are converted first.
        map: Keeps only the games on this map.
        **filters: The viewer's: `ending`, `winner`, `leader`, `player`, `version`, `id` and
            `start`. They need a run folder. `player="model"` also finds the bundled model that
            `model` means.

    Raises:
        InputError: A path or a game cannot be read, or no game is on the map. Or a filter names a
            player, start, version or id that no game has, or an outcome that none could have.
    """

    def __init__(
        self, path: Location | Iterable[Location], *, map: str | None = None, **filters: object
    ) -> None:
        for key in filters:
            if key not in GameFilter._fields:
                raise unknown_name("filter", key, GameFilter._fields)
        wanted = GameFilter(**{key: str(it) for key, it in filters.items() if it is not None})
        given = [path] if isinstance(path, str | os.PathLike) else path
        paths = [user_path(os.fspath(it)) for it in given]
        if not paths:
            raise InputError("a data set needs at least one path")
        self._games = StoredGames(paths, load_map(map).name if map else None, wanted)
        self._places: NDArray[Any] = np.arange(len(self._games))
        self._nb_splits = 0
        if not self and (others := self._games.nb_on_other_maps):
            where = f"the map {map}" if map else "a supported map with supported rules"
            raise InputError(f"no game is on {where}; passed over {counted(others, 'game')}")
        if not self and any(wanted):
            log.warning("no game passes the filters %s", filters)

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> SavedGame: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> SavedGame | Self:
        if isinstance(index, slice):
            return self._of(self._places[index])
        place = int(self._places[operator.index(index)])
        payload = self._games.read(place)
        try:
            return zlib_to_proto(payload, SavedGame)
        except InputError as error:
            raise self._games.damage(place, error) from None

    @property
    def nb_phases(self) -> int:
        """The rows of one pass of `batches`."""
        return int(self._games.phase_counts()[self._places].sum())

    def split(self, share: float, seed: int = 0) -> tuple[Self, Self]:
        """Splits the games in two, by a hash of the seed and each game's identity.

        So a game stays on its side when its folder grows, or is copied, merged or imported. The
        parts can be split again, with any seed.

        Args:
            share: About how much goes to the first part, between 0 and 1.
            seed: Decides the sides.

        Returns:
            That share, and the rest.

        Raises:
            InputError: The share is out of range, or a side would be empty.
        """
        if not 0 < as_real("a split's share", share) < 1:
            raise InputError(f"a split's share should be between 0 and 1, not {share!r}")
        # A part's games all drew alike in the split that made it, so its own needs new draws.
        key = f"{as_seed(seed)} {self._nb_splits}"
        identities = self._games.identities()[self._places].tolist()
        is_first = np.array([draw_for(it, key) < share for it in identities], bool)
        if is_first.all() or not is_first.any():
            raise InputError(
                f"a split of {counted(len(self), 'game')} at {share} leaves one side empty "
                f"with seed {seed}; use more games, or another share or seed"
            )
        parts = self._of(self._places[is_first]), self._of(self._places[~is_first])
        for part in parts:
            part._nb_splits += 1
        return parts

    def batches(
        self,
        size: int,
        shuffle: bool = False,
        seed: int | None = None,
        powers: Sequence[str] | None = None,
    ) -> Iterator[Batch]:
        """Goes through every phase once, in bounded memory.

        Games that a server's disk budget has dropped meanwhile are passed over, with a warning.

        Args:
            size: The rows of each batch. The last may be short.
            shuffle: Takes the games in random order, and mixes about 6,000 phases at a time.
            seed: Decides that order.
            powers: As for `make_batch`.

        Returns:
            An iterator over the batches. A row's `game_ix` is its game's index in this data set.

        Raises:
            InputError: The size is no whole number from 1 up, or, once it is reached, a game is
                damaged.
        """
        random = np.random.default_rng(as_plain(seed)) if shuffle else None
        return self._batches(as_whole("size", size, least=1), random, powers)

    def _batches(
        self, size: int, random: np.random.Generator | None, powers: Sequence[str] | None
    ) -> Iterator[Batch]:
        order = random.permutation(len(self)) if random else np.arange(len(self))
        groups = np.cumsum(self._games.phase_counts()[self._places[order]]) // _ROWS_AT_ONCE
        rest: list[Batch] = []  # that the next batch starts with
        for games in np.split(order, np.flatnonzero(np.diff(groups)) + 1):
            payloads = self._read_kept(games)
            if not payloads:
                continue
            seed = int(random.integers(2**63)) if random else None
            rows = decode_games(payloads.values(), powers, seed)
            rows.game_ix[:] = np.array(list(payloads))[rows.game_ix]
            start = 0
            while (end := start + size - sum(map(len, rest))) <= len(rows):
                yield _joined([*rest, rows[start:end]])
                start, rest = end, []
            rest += [rows[np.arange(start, len(rows))]] if start < len(rows) else []
            del rows
        if rest:
            yield _joined(rest)

    def _read_kept(self, games: NDArray[Any]) -> dict[int, bytes]:
        payloads, dropped = {}, []
        for game_ix, place in zip(games.tolist(), self._places[games].tolist(), strict=True):
            try:
                payloads[game_ix] = self._games.read(place)
            except DroppedGameError as error:
                dropped.append(error)
        if dropped:
            log.warning("passed over %s: %s", counted(len(dropped), "game"), dropped[0])
        return payloads

    def _of(self, places: NDArray[Any]) -> Self:
        part = copy.copy(self)
        part._places = places
        return part


def _joined(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    batch = Batch.join(parts)
    batch.game_ix[:] = np.concatenate([part.game_ix for part in parts])
    return batch
