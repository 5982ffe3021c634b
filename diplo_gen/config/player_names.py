"""The text of players' names, `NAME(key=value,…)`, alone and in lists.

A model's path may hold commas, brackets and `=`. Where a text could be read in two ways, the
reading that names a folder which is there wins.
"""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from diplo_gen.base.files import user_path

_MODEL_PATH = re.compile(r"(?:model|search):(.+)", re.IGNORECASE)
_SETTINGS = re.compile(r"\(([^()/:]*)\)$")
# A path comes after a colon, so brackets with none between them are in one name.
_OPENS, _CLOSES = re.compile(r"\([^():]*$"), re.compile(r"[^():]*\)")
_MOST_PIECES = 100  # that commas cut one path into


def split_name(name: str) -> tuple[str, str]:
    """The player, and the text between the brackets of its settings."""
    name = name.strip()
    found = _SETTINGS.search(name)
    if not found or _is_folder(name) or (_MODEL_PATH.match(name) and "=" not in found[1]):
        return name, ""
    return name[: found.start()].rstrip(), found[1]


def join_name(player: str, settings: str) -> str:
    """`split_name` takes it apart again, even beside a folder that has this very name."""
    if not settings:
        return player
    while _is_folder(f"{player}({settings})"):
        player += " "
    return f"{player}({settings})"


def as_name(entry: Any) -> str:
    """From a name, or from a mapping with the key `player` and that player's settings."""
    if isinstance(entry, Mapping):
        fields = {str(key).strip().lower(): value for key, value in entry.items()}
        player = fields.pop("player", None)
        if not isinstance(player, str):
            raise ValueError("a mapping should give a name as `player`, beside its settings")
        for key, value in fields.items():
            if not isinstance(value, str | int | float) or re.search("[,()/:]", f"{key}{value}"):
                raise ValueError(f"the setting {key:.40} of {player:.200} should be a number")
        player, written = split_name(player)
        pairs = [written, *(f"{key}={value}" for key, value in fields.items())]
        entry = join_name(player, ",".join(filter(None, pairs)))
    if not isinstance(entry, str):
        raise ValueError("should be the names of players, such as model,random")
    return entry.strip() if ":" in entry else entry.strip().lower()


def as_names(value: Any) -> list[str]:
    """From text with commas, from one mapping, or from a list of names and mappings."""
    if isinstance(value, str):
        return [*map(as_name, split_list(value))]
    entries = value if isinstance(value, list | tuple) else [value]
    return [*map(as_name, with_whole_brackets(entries))]


def with_whole_brackets(pieces: Sequence[Any]) -> list[Any]:
    """Undoes the cuts at commas inside brackets, which YAML also makes in `[a(b=1,c=2), d]`."""
    entries: list[Any] = []
    opened = None  # the place of the entry whose bracket is open
    for piece in pieces:
        if opened is not None and isinstance(piece, str) and _CLOSES.match(piece):
            entries[opened:] = [",".join([*entries[opened:], piece])]
        else:
            entries.append(piece)
        if not isinstance(piece, str):
            opened = None
        elif re.search("[():]", piece):
            opened = len(entries) - 1 if _OPENS.search(piece) else None
    return entries


def split_list(text: str) -> list[str]:
    """At commas, but not inside brackets or a path, as in model:sweep/lr=0.1,width=8/models."""
    pieces, names = with_whole_brackets(text.split(",")), []
    while pieces:
        is_path = _MODEL_PATH.match(pieces[0].strip())
        end = _nb_pieces_in_path(pieces[:_MOST_PIECES]) if is_path else 1
        names.append(",".join(pieces[:end]))
        del pieces[:end]
    return names


def split_weight(entry: str) -> tuple[str, str]:
    """The name and the weight of `name=weight`. A name alone has the weight 1."""
    name, equals, number = entry.rpartition("=")
    is_in_name = number.rstrip().endswith(")")
    if _MODEL_PATH.match(entry.strip()):
        is_in_name |= "/" in number or (_is_model_here(entry) and not _is_model_here(name))
    return (name, number) if equals and not is_in_name else (entry, "1")


def _nb_pieces_in_path(pieces: list[str]) -> int:
    """As many as make a folder that is there. No other player's name has a slash without a colon,
    so such a piece belongs to the path even before that exists."""
    count = 1
    for end, piece in enumerate(pieces[1:], 2):
        joined = ",".join(pieces[:end])
        unweighted = joined.rpartition("=")[0] if "=" in piece else joined
        is_path = "/" in piece and not any(":" in other for other in pieces[count:end])
        if is_path or _is_model_here(joined) or _is_model_here(unweighted):
            count = end
    return count


def _is_model_here(name: str) -> bool:
    return _is_folder(split_name(name)[0])


def _is_folder(name: str) -> bool:
    match = _MODEL_PATH.fullmatch(name.strip())
    return match is not None and os.path.isdir(user_path(match[1]))  # noqa: PTH112
