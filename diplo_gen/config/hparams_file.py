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


def read_hparams_file(path: Path) -> dict[str, Any]:
    """The file's settings, not yet validated."""
    text = read_small_text(path).replace("\N{NO-BREAK SPACE}", " ")
    try:
        try:
            settings = json.loads(text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError:
            settings = _read_yaml(text)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: neither YAML nor JSON: {error.problem}") from None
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
            raise InputError(f"{key} is set twice")
        settings[key] = value
    return settings


def _read_yaml(text: str) -> Any:
    """Leaves every value as text for its hparam to read. YAML's own guess takes 035 for 29."""
    root = yaml.compose(text.expandtabs(), Loader=yaml.BaseLoader)
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        return None
    return _without_repeats((key.value, _value_of(key.value, node)) for key, node in root.value)


def _value_of(key: str, node: yaml.Node) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return None if node.value.lower() in _NULLS else node.value
    if all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [item.value for item in node.value]
    raise InputError(f"{key} should be a value or a list of values; hparams are not nested")
