"""Streams the values of a JSON file: one a line, one after another, or in one array."""

import codecs
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

LONGEST_VALUE = 64 << 20  # characters
_READ_SIZE = 1 << 20
_MOST_PARTS = 3_000_000  # of one value; each takes up to about 100 bytes once it is parsed
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")


class Value(NamedTuple):
    line: int
    value: Any
    problem: str | None = None  # why there is no value


def affordable_end(text: str, start: int = 0) -> int:
    """How far the text may be parsed without taking hundreds of megabytes."""
    nb_parts = 0
    for at in range(start, len(text) if len(text) - start > 2 * _READ_SIZE else 0, _READ_SIZE // 4):
        piece = text[at : at + _READ_SIZE // 4]
        nb_parts += piece.count(",") + piece.count(":") + piece.count("[") + 2 * piece.count("{")
        if nb_parts > _MOST_PARTS:
            return at
    return len(text)


class _TextBuffer:
    """The text of a file from some point on, extended on demand."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        start = file.read(4)
        # Only messages can hold other than ASCII, and they are not kept.
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(start))("replace")
        self.text = self._decoder.decode(start)
        self.start = 0
        self.line = 1
        self.indent = ""
        self.open_arrays = 0
        self.is_whole = False
        self.read_error: Exception | None = None

    def __len__(self) -> int:
        return len(self.text) - self.start

    def extend(self) -> None:
        """Doubles the text ahead. A read that fails ends it; what came before is kept."""
        parts, wanted = [self.text[self.start :]], max(len(self), _READ_SIZE)
        while wanted > 0 and not self.is_whole:
            try:
                data = self._file.read1(wanted)
            except (OSError, EOFError, zlib.error) as error:
                data, self.read_error = b"", error
            self.is_whole = not data
            parts.append(self._decoder.decode(data, self.is_whole))
            wanted -= len(data)
        self.text, self.start = "".join(parts), 0

    def advance(self, end: int) -> None:
        self.line += self.text.count("\n", self.start, end)
        self.start = end

    def skip_to_value(self) -> bool:
        while True:
            gap = _BETWEEN_VALUES.match(self.text, self.start)
            assert gap is not None
            self.indent = (self.indent + gap[0]).rpartition("\n")[2][:100]
            self.open_arrays += gap[0].count("[") - gap[0].count("]")
            self.advance(gap.end())
            if len(self) or self.is_whole:
                return len(self) > 0
            self.extend()

    def skip_broken_value(self) -> None:
        """Goes on to the next line that opens an object as deep as this one."""
        opening = "\n" + (self.indent if self.indent.isspace() else "") + "{"
        while (found := self.text.find(opening, self.start)) < 0 and not self.is_whole:
            self.advance(max(self.start, len(self.text) - len(opening)))
            self.extend()
        self.advance(found if found >= 0 else len(self.text))
        self.open_arrays *= found >= 0


def read_json_values(file: io.BufferedIOBase) -> Iterator[Value]:
    """Reports a broken value and goes on with the next. Memory holds one value at a time."""
    buffer, decoder = _TextBuffer(file), json.JSONDecoder()
    while buffer.skip_to_value():
        text = buffer.text[: affordable_end(buffer.text, buffer.start)]
        try:
            value, end = decoder.raw_decode(text, buffer.start)
        except json.JSONDecodeError as error:
            ran_out = error.msg.startswith("Unterminated") or len(text) - error.pos < 10
            is_too_dense = ran_out and len(text) < len(buffer.text)
            if (
                ran_out
                and not is_too_dense
                and not buffer.is_whole
                and len(buffer) <= LONGEST_VALUE
            ):
                buffer.extend()
                continue
            line = buffer.line + text.count("\n", buffer.start, error.pos)
            place = f" in line {line}" if line > buffer.line else ""
            found = text[error.pos : error.pos + 20].partition("\n")[0]
            invalid = f"it is not valid JSON ({error.msg.removesuffix(' at')}{place}, at {found!r})"
            if not ran_out:
                problem = invalid
            elif is_too_dense:
                problem = f"it has more than the limit of {_MOST_PARTS:,} parts"
            elif buffer.is_whole:
                rest = buffer.text[error.pos :]
                is_closed = not error.msg.startswith("Unterminated") and (
                    "}" in rest or "]" in rest
                )
                problem = invalid if is_closed else "it is cut off"
            else:
                problem = f"it is longer than the limit of {LONGEST_VALUE >> 20} MiB"
        except (RecursionError, ValueError):
            problem = "it is nested too deeply, or holds too long a number"
        else:
            yield Value(buffer.line, value)
            buffer.advance(end)
            continue
        yield Value(buffer.line, None, problem)
        buffer.skip_broken_value()
    if buffer.read_error:
        yield Value(buffer.line, None, f"the file is cut off or damaged ({buffer.read_error})")
    elif buffer.open_arrays > 0:
        yield Value(buffer.line, None, "the file is cut off: its array is not closed")
