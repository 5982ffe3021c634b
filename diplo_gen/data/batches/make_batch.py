"""`make_batch`: from saved games to a Batch."""

import functools
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.base.numbers import as_plain
from diplo_gen.config.hparams import power_named
from diplo_gen.data.batches.batch import Batch
from diplo_gen.data.batches.memories import gather_memory
from diplo_gen.data.batches.vtrace import SETTINGS, UNSTATED
from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map, recorded_map
from diplo_gen.protos.codecs import bytes_to_proto, inflate_in_pieces
from diplo_gen.protos.framing import starts_like_zlib
from diplo_gen.protos.game_pb2 import ReturnMeaning, SavedGame


class HasZlib(Protocol):
    @property
    def zlib(self) -> bytes: ...


def make_batch(
    items: Iterable[HasZlib | SavedGame | bytes], powers: Sequence[str] | None = None
) -> Batch:
    """Turns games into arrays. Of a partial game, only the new phases become rows.

    The memory of a batch that you have dropped is kept for the next one, up to 128 MB.

    Args:
        items: Stream items, `SavedGame`s or their bytes, plain or zlib, all on one map. They may be
            full or compact, and ours or DipNet's.
        powers: The names of the powers to learn from. By default they are each game's
            `learner_powers`, or all the powers of a game that has none, as DipNet's.

    Returns:
        A batch with a row for each phase.

    Raises:
        InputError: An item is no game or is damaged, a power is unknown, or the maps differ.
    """
    return decode_games(items, powers)


def decode_games(
    items: Iterable[HasZlib | SavedGame | bytes],
    powers: Sequence[str] | None,
    shuffling_seed: int | None = None,
) -> Batch:
    """Writing the rows in shuffled order costs next to nothing, and moving them later does not."""
    games = [_as_bytes(item) for item in items]
    names = {recorded_map(_core.map_name_of(game).decode(errors="replace")) for game in games}
    if len(names) > 1:
        raise InputError(f"a batch is of games on one map, not {' and '.join(sorted(names))}")
    game_map = load_map(*names)
    wanted = [powers] if isinstance(powers, str) else as_plain(powers) or ()
    mask = game_map.mask_of(tuple({power_named(power, game_map.powers) for power in wanted}))
    arrays, ids, keys, meanings, memories = _core.decode_batch(
        game_map.core, games, mask, shuffling_seed
    )
    arrays["memory"] = gather_memory(arrays, memories)
    by_game = {
        "game_ids": np.array([it.decode(errors="replace") for it in ids], np.str_),
        "game_keys": np.array(keys, np.int64),
    }
    stated = list(map(_parse_meaning, meanings))
    for name in (*SETTINGS, "reward_id"):
        numbers = [getattr(it, name, UNSTATED) for it in stated]
        by_game[name] = np.array(numbers, np.float32 if name in SETTINGS else np.int32)
    return Batch(**arrays, **{name: own[arrays["game_ix"]] for name, own in by_game.items()})


@functools.lru_cache(maxsize=64)
def _parse_meaning(encoded: bytes) -> ReturnMeaning | None:
    return bytes_to_proto(encoded, ReturnMeaning) if encoded else None


def _as_bytes(item: HasZlib | SavedGame | bytes) -> bytes:
    if isinstance(item, bytes):
        return _core.trim_game(inflate_in_pieces(item)) if starts_like_zlib(item) else item
    if isinstance(item, SavedGame):
        return _core.trim_game([item.SerializeToString()])
    if not hasattr(item, "zlib"):
        raise InputError(
            f"a batch is made of stream items or saved games, not {type(item).__name__}"
        )
    return _as_bytes(item.zlib)
