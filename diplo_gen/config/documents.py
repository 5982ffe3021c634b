"""Reads YAML or JSON that people have typed, within limits."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text

_NULLS = {"", "~", "null", "none"}
_MOST_VALUES = 20_000
_MOST_DEPTH = 20
_MOST_CHARACTERS = 2 << 20  # with aliases spelt out
_AS_SPACES = str.maketrans("\t\xa0", "  ")
_TAB_INDENT = re.compile(r"^ *+\t[ \t]*+[^\s#]", re.MULTILINE)
_SPACE_INDENT = re.compile(r"^ [ \t]*+[^\s#]", re.MULTILINE)
_FOREIGN_LINE = re.compile(r"^[ \t]*+(//|/\*|```)", re.MULTILINE)
_INTEGER = re.compile(r"[-+]?\d{1,100}(_\d{1,100})*", re.ASCII)
_REAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)


def read_document(path: Path) -> Any:
    """YAML's values stay text, for the setting to read: its own guess takes 035 for 29.

    Only the arguments of a user's class get a type, since nothing else knows what they should be.
    """
    return _parse(read_small_text(path), str(path))


def read_start_list(text: str) -> Any:
    """The entries of `start_strategy`, where they are given as one flag."""
    return _parse(text, "the list")


def _parse(text: str, source: str) -> Any:
    try:
        try:
            return json.loads(text, object_pairs_hook=_without_repeats)
        except InputError:
            raise
        except ValueError:  # YAML also takes JSON that has too long a number for Python.
            return _read_yaml(text)
    except yaml.MarkedYAMLError as error:
        if foreign := _FOREIGN_LINE.search(text):
            place = f"{source}, line {_line_of(foreign)}"
            raise InputError(
                f"{place}: neither YAML nor JSON has lines that start with {foreign[1]}"
            ) from None
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: neither YAML nor JSON: {error.problem!s:.200}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{source} is neither YAML nor JSON") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _read_yaml(text: str) -> Any:
    if (tab := _TAB_INDENT.search(text)) and _SPACE_INDENT.search(text):
        raise InputError(f"line {_line_of(tab)} is indented with a tab, and others with spaces")
    return _Converter().read(text)


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"{key:.80} is set twice")
        fields[key] = value
    return fields


class _BoundedLoader(yaml.BaseLoader):
    """Gives up early on a file that would take long to parse."""

    nb_values = depth = 0

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._layout = text.translate(_AS_SPACES) + "\0"

    def peek(self, index: int = 0) -> str:
        """The scanner finds the layout through this, and copies values from the text itself. So a
        tab or a no-break space separates words as a space does, and stays what it is in a value."""
        return self._layout[self.pointer + index]

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.nb_values, self.depth = self.nb_values + 1, self.depth + 1
        if self.nb_values > _MOST_VALUES or self.depth > _MOST_DEPTH:
            raise InputError(f"it has more than {_MOST_VALUES:,} values, or {_MOST_DEPTH} levels")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Converter:
    """Makes values of YAML's nodes, and counts them, since an alias is spelt out at each use."""

    def __init__(self) -> None:
        self._nb_characters = self._nb_values = 0

    def read(self, text: str) -> Any:
        root = yaml.compose(text, Loader=_BoundedLoader)
        return {} if root is None else self._convert(root, is_typed=False)

    def _count(self, size: int) -> None:
        self._nb_characters, self._nb_values = self._nb_characters + size, self._nb_values + 1
        if self._nb_characters > _MOST_CHARACTERS or self._nb_values > _MOST_VALUES:
            raise InputError("with its aliases spelt out, it is past the limit of its size")

    def _convert(self, node: yaml.Node, is_typed: bool) -> Any:
        if isinstance(node, yaml.ScalarNode):
            text = self._text_of(node)
            if is_typed:
                return text if node.style else _typed(text)
            return None if text.lower() in _NULLS else text
        self._count(0)
        if isinstance(node, yaml.SequenceNode):
            return [
                self._text_of(it)
                if isinstance(it, yaml.ScalarNode) and not is_typed
                else self._convert(it, is_typed)
                for it in node.value
            ]
        nodes = self._fields_of(node)
        kind = next((it.value for key, it in nodes.items() if key.lower() == "kind"), "")
        is_class = isinstance(kind, str) and ":" in kind
        return {
            key: self._convert(it, is_typed or (is_class and key.lower() != "name"))
            for key, it in nodes.items()
        }

    def _fields_of(self, node: yaml.Node) -> dict[str, yaml.Node]:
        """With those that `<<: *anchor` brings in. Its own win, and then the earlier anchor's."""
        if not isinstance(node, yaml.MappingNode):
            raise InputError("<< should be given a dict, or a list of dicts")
        fields = _without_repeats((self._text_of(key), value) for key, value in node.value)
        if merged := fields.pop("<<", None):
            for other in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                fields = self._fields_of(other) | fields
        return fields

    def _text_of(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise InputError("a name should be a word, not a list or a dict")
        self._count(len(node.value))
        return str(node.value)


def _typed(text: str) -> Any:
    """By the rules of YAML 1.2, where `no` and `1:30` are text."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _REAL.fullmatch(text):
        return float(text)
    return {"true": True, "false": False, "null": None, "~": None, "": None}.get(text.lower(), text)
