"""What the two services share."""

import grpc

from diplo_gen.config.errors import InputError
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.hub import Hub
from diplo_gen.store.index import Entry


class RefusalError(Exception):
    def __init__(self, code: grpc.StatusCode, message: object) -> None:
        super().__init__(str(message))
        self.code = code


def fill_item(item: pb.Item, entry: Entry, hub: Hub) -> pb.Item:
    try:
        item.zlib = hub.folder.read(entry)
    except InputError as error:
        raise RefusalError(grpc.StatusCode.DATA_LOSS, error) from None
    item.offset, item.game_id = entry.offset, entry.game_id
    item.is_full_game, item.nb_transitions = bool(entry.is_full_game), entry.nb_learner_transitions
    return item
