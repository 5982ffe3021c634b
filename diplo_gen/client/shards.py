"""A reader's shard, and the mark that its positions carry so that no other shard takes them."""

import operator

from diplo_gen.base.errors import InputError
from diplo_gen.protos import stream_pb2 as pb

MOST_SHARDS = 1000


def checked_shard(shard: tuple[int, int] | None) -> pb.Shard:
    try:
        index, count = map(operator.index, (0, 1) if shard is None else shard)
    except (TypeError, ValueError):
        index, count = 0, 0
    if not 0 <= index < count <= MOST_SHARDS:
        raise InputError(f"shard {shard!r:.60} should be (i, n), with 0 <= i < n <= {MOST_SHARDS}")
    return pb.Shard(index=index, count=count)


def position_suffix(shard: pb.Shard) -> str:
    return f"@{shard.index}/{shard.count}" if shard.count > 1 else ""


def offset_in(position: str) -> int:
    return int(position.partition("@")[0].partition("+")[0].rpartition(":")[2])


def without_suffix(position: str, shard: pb.Shard) -> str:
    """A position of the whole stream suits any shard."""
    if not isinstance(position, str):
        raise InputError(
            f"a position is a string from stream.position or item.position, not {position!r:.60}; "
            "ReplayClient.position_at turns a stored offset into one"
        )
    plain, mark, whose = position.strip().partition("@")
    if mark and mark + whose != position_suffix(shard):
        raise InputError(
            f"the position is of shard {whose:.20}, not {shard.index}/{shard.count}. To change the "
            "number of shards, have each old one open its position and commit, and then open the "
            "new ones without a position"
        )
    return plain
