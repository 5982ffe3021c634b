"""What a consumer receives."""

import functools
from dataclasses import dataclass, field

from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.codecs import zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame


@dataclass(frozen=True)
class StreamItem:
    offset: int  # to resume after this item, pass this
    is_full_game: bool
    nb_transitions: int  # the learner's, that no earlier item held
    game_id: str
    zlib: bytes = field(repr=False)

    @functools.cached_property
    def game(self) -> SavedGame:
        return zlib_to_proto(self.zlib, SavedGame)


def item_from_proto(item: pb.Item) -> StreamItem:
    return StreamItem(item.offset, item.is_full_game, item.nb_transitions, item.game_id, item.zlib)
