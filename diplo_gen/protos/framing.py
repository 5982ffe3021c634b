"""DipNet's framing: each record is a protobuf varint length and then that many bytes."""

import io
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.protos.codecs import MAX_GAME_BYTES

_LONGEST_PREFIX = 5


class Record(NamedTuple):
    start_byte: int  # of its length prefix
    end: int
    payload: bytes


class TornRecordError(InputError):
    """The file ends inside a record that is sound so far, as after an interrupted write."""

    def __init__(self, name: str, start_byte: int) -> None:
        super().__init__(f"{name} is cut off in the record at offset {start_byte}")
        self.start_byte = start_byte


def damaged_record(name: str, start_byte: int, reason: object) -> InputError:
    return InputError(f"{name} is damaged at offset {start_byte}: {reason}")


def length_prefix(length: int) -> bytes:
    prefix = bytearray()
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length])


def payload_of(record: bytes) -> bytes | None:
    """None unless the bytes are exactly one record."""
    start = next((size for size, byte in enumerate(record[:_LONGEST_PREFIX], 1) if byte < 0x80), 0)
    return record[start:] if record[:start] == length_prefix(len(record) - start) else None


def starts_like_zlib(data: bytes) -> bool:
    return len(data) >= 2 and data[0] == 0x78 and int.from_bytes(data[:2]) % 31 == 0


def read_records(file: io.BufferedIOBase, name: str, start_byte: int = 0) -> Iterator[Record]:
    """Reads on from where the file stands, which is `start_byte`. `name` is for errors."""
    while True:
        length = 0
        for prefix_size in range(1, _LONGEST_PREFIX + 1):
            byte = file.read(1)
            if not byte and prefix_size == 1:
                return
            if not byte:
                raise TornRecordError(name, start_byte)
            length |= (byte[0] & 0x7F) << 7 * (prefix_size - 1)
            if byte[0] < 0x80:
                break
        if not 0 < length <= MAX_GAME_BYTES:
            raise damaged_record(name, start_byte, f"a record cannot have the length {length}")
        payload = file.read(length)
        if len(payload) < length:
            if _is_wrongly_framed(payload):
                raise damaged_record(name, start_byte, "the record's length does not fit its data")
            raise TornRecordError(name, start_byte)
        end = start_byte + prefix_size + length
        yield Record(start_byte, end, payload)
        start_byte = end


def _is_wrongly_framed(payload: bytes) -> bool:
    """Whether a record that seems cut off holds a zlib stream that is whole, or broken."""
    if not starts_like_zlib(payload):
        return False
    stream = zlib.decompressobj()
    try:
        stream.decompress(payload, MAX_GAME_BYTES)
    except zlib.error:
        return True
    return stream.eof
