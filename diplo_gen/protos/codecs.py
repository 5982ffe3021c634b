"""Messages to and from bytes and zlib streams."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message
from isal import igzip_lib, isal_zlib

from diplo_gen.base.errors import InputError

M = TypeVar("M", bound=Message)

# A full record of the longest possible game, 100 years, stays far below this.
MAX_GAME_BYTES = 64 << 20

_LEVEL = 1
_PIECE_BYTES = 120_000  # small enough that malloc reuses its memory
_ZLIB_HEADER = b"\x78\x9c"
_EMPTY_FINAL_BLOCK = b"\x03\x00"
_ADLER_MODULUS = 65521


def proto_to_bytes(proto: Message) -> bytes:
    """Serialises a message.

    Args:
        proto: Any protobuf message.

    Returns:
        Its bytes.
    """
    return proto.SerializeToString()


def bytes_to_proto(data: bytes, cls: type[M]) -> M:
    """Parses a message.

    Args:
        data: Its bytes.
        cls: Its class, such as `SavedGame`.

    Returns:
        The message.

    Raises:
        InputError: The bytes are no such message.
    """
    try:
        return cls.FromString(data)
    except DecodeError as error:
        raise InputError(f"the bytes are not a {cls.__name__}: {error}") from error


def proto_to_zlib(proto: Message) -> bytes:
    """Serialises and compresses a message.

    Args:
        proto: Any protobuf message.

    Returns:
        One ordinary zlib stream.
    """
    return join_chunks([deflate_chunk(proto_to_bytes(proto))])


def zlib_to_proto(data: bytes, cls: type[M]) -> M:
    """Inflates and parses a message.

    Args:
        data: Exactly one zlib stream.
        cls: The message's class, such as `SavedGame`.

    Returns:
        The message.

    Raises:
        InputError: The stream is damaged, inflates to over 64 MiB, or holds no such message.
    """
    return bytes_to_proto(inflate(data), cls)


def inflate(data: bytes) -> bytes:
    return b"".join(inflate_in_pieces(data))


def inflate_in_pieces(data: bytes) -> Iterator[bytes]:
    """The content of exactly one whole zlib stream, of at most MAX_GAME_BYTES."""
    stream, size = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_ZLIB), 0
    while not stream.eof:
        try:
            piece = stream.decompress(data, _PIECE_BYTES)
        except isal_zlib.error as error:  # type: ignore[misc]
            raise InputError(f"the zlib stream is damaged: {error}") from error
        data, size = b"", size + len(piece)
        if size > MAX_GAME_BYTES:
            limit = f"{MAX_GAME_BYTES >> 20} MiB"
            raise InputError(f"the game inflates to more than the limit of {limit}")
        if not piece and not stream.eof:
            raise InputError("the zlib stream is cut off")
        yield piece
    if stream.unused_data:
        raise InputError("the zlib stream is followed by other bytes")


class Chunk(NamedTuple):
    """Bytes compressed once, ready to be a part of any number of zlib streams."""

    deflated: bytes
    adler32: int
    size: int


def deflate_chunk(content: bytes) -> Chunk:
    stream = isal_zlib.compressobj(_LEVEL, wbits=-isal_zlib.MAX_WBITS)
    deflated = stream.compress(content) + stream.flush(isal_zlib.Z_FULL_FLUSH)
    return Chunk(deflated, isal_zlib.adler32(content), len(content))


def stored_chunk(content: bytes) -> Chunk:
    """For a few bytes, which are not worth starting the compressor. At most 65,535."""
    header = struct.pack("<BHH", 0, len(content), len(content) ^ 0xFFFF)
    return Chunk(header + content, isal_zlib.adler32(content), len(content))


def join_chunks(chunks: Iterable[Chunk]) -> bytes:
    """One ordinary zlib stream of the chunks' contents, end to end."""
    parts = [_ZLIB_HEADER]
    low, high = 1, 0
    for chunk in chunks:
        parts.append(chunk.deflated)
        high = (high + (chunk.adler32 >> 16) + chunk.size * (low - 1)) % _ADLER_MODULUS
        low = (low + (chunk.adler32 & 0xFFFF) - 1) % _ADLER_MODULUS
    return b"".join([*parts, _EMPTY_FINAL_BLOCK, struct.pack(">HH", high, low)])
