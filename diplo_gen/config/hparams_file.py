"""Reads hparams from YAML or JSON."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text
from diplo_gen.config.hparams import hparam_key

_NULLS = {"", "~", "null", "none"}
_MOST_VALUES = 20_000
_MOST_DEPTH = 20
_MOST_CHARACTERS = 2 << 20  # with tabs and aliases spelt out


def read_hparams_file(path: Path) -> dict[str, Any]:
    """The file's settings, not yet validated."""
    text = read_small_text(path).replace("\N{NO-BREAK SPACE}", " ")
    try:
        try:
            settings = json.loads(text, object_pairs_hook=_without_repeats)
        except InputError:
            raise
        except ValueError:  # YAML also takes JSON that has too long a number for Python.
            settings = _read_yaml(text)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: neither YAML nor JSON: {error.problem!s:.200}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is neither YAML nor JSON") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} should hold settings as 'name: value'")
    return settings


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for given_key, value in pairs:
        key = hparam_key(given_key)
        if key in settings:
            raise InputError(f"{key:.80} is set twice")
        settings[key] = value
    return settings


class _BoundedLoader(yaml.BaseLoader):
    """Gives up early on a file that would take long to parse."""

    nb_values = depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.nb_values, self.depth = self.nb_values + 1, self.depth + 1
        if self.nb_values > _MOST_VALUES or self.depth > _MOST_DEPTH:
            raise InputError(f"it has more than {_MOST_VALUES:,} values, or {_MOST_DEPTH} levels")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _read_yaml(text: str) -> Any:
    """Leaves every value as text for its hparam to read. YAML's own guess takes 035 for 29."""
    nb_characters = nb_values = 0

    def count(size: int) -> None:
        nonlocal nb_characters, nb_values
        nb_characters, nb_values = nb_characters + size, nb_values + 1
        if nb_characters > _MOST_CHARACTERS or nb_values > _MOST_VALUES:
            raise InputError("with its aliases spelt out, it is past the limit of its size")

    def text_of(node: yaml.Node, what: str) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise InputError(
                f"{what:.80} should be a value or a list of values; hparams are not nested"
            )
        count(len(node.value))
        return str(node.value)

    def value_of(key: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [text_of(item, key) for item in node.value]
        return None if (value := text_of(node, key)).lower() in _NULLS else value

    spaced = text.expandtabs()
    count(len(spaced) - len(text))
    root = yaml.compose(spaced, Loader=_BoundedLoader)
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        return None
    pairs = ((text_of(key, "a name"), node) for key, node in root.value)
    return _without_repeats((key, value_of(key, node)) for key, node in pairs)
