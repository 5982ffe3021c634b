"""Parses saved games without their legal orders and feature arrays, which are most of the work."""

import functools
from typing import cast

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from diplo_gen.protos.codecs import bytes_to_proto, zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame

_HEAVY_FIELDS = {"possible_orders", "prev_orders_state", "board_state", "influence", "homes"}


def parse_lightly(zlib: bytes) -> SavedGame:
    """It has SavedGame's other fields, but is not an instance of it. Its bytes have them all."""
    return zlib_to_proto(zlib, _light_class())


def parse_plain_lightly(data: bytes) -> SavedGame:
    return bytes_to_proto(data, _light_class())


@functools.cache
def _light_class() -> type[SavedGame]:
    file = descriptor_pb2.FileDescriptorProto.FromString(SavedGame.DESCRIPTOR.file.serialized_pb)
    for message in file.message_type:
        for field in [field for field in message.field if field.name in _HEAVY_FIELDS]:
            message.field.remove(field)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    descriptor = pool.FindMessageTypeByName(SavedGame.DESCRIPTOR.full_name)
    return cast("type[SavedGame]", message_factory.GetMessageClass(descriptor))
