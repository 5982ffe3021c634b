"""The entries of the hparam `start_strategy`, read as people type them."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.config.documents import read_start_list
from diplo_gen.config.values import (
    STRICT,
    Paths,
    Whole,
    describe_mistake,
    fold,
    folded,
    parse_weights,
    weights_as_text,
)

_MOST_ENTRIES = 100
_LONGEST_NAME = 100
_PHASE_TYPES = {"MOVEMENT": "M", "RETREAT": "R", "ADJUSTMENT": "A", "BUILD": "A"}


def _as_points(value: Any) -> Any:
    points = value if isinstance(value, Mapping) else {0: value}
    if not points or any(isinstance(it, bool) for it in points.values()):
        raise ValueError("should be a number, or numbers by version such as {0: 3, 200: 0}")
    return points


def _in_order(points: dict[int, float]) -> dict[int, float]:
    return dict(sorted(points.items()))


Schedule = Mapping[int, float]  # by version
_Version = Annotated[Whole, Field(ge=0)]
_FromZero = Annotated[
    dict[_Version, Annotated[float, Field(ge=0, le=1e9)]],
    BeforeValidator(_as_points),
    AfterValidator(_in_order),
]
_FromOne = Annotated[
    dict[_Version, Annotated[float, Field(ge=1, le=1e9)]],
    BeforeValidator(_as_points),
    AfterValidator(_in_order),
]


def value_at(schedule: Schedule, version: int) -> float:
    """Linear between its points, and constant beyond them."""
    if len(schedule) == 1:
        return next(iter(schedule.values()))
    return float(np.interp(version, list(schedule), list(schedule.values())))


def _as_ends(value: Any) -> Any:
    """From [3, 5], from 3-5, or from one number."""
    ends = re.split(r"\s*(?:-|,|\.\.)\s*", value.strip()) if isinstance(value, str) else value
    ends = ends if isinstance(ends, list | tuple) else [ends]
    if len(ends) not in (1, 2):
        raise ValueError("should be a number, or the first and the last such as [3, 5]")
    return ends[0], ends[-1]


def _rising(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] > ends[1]:
        raise ValueError("should have the lower end first")
    return ends


def _as_letters(value: Any) -> str:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    words = text.upper().replace(",", " ").split()
    letters = set("".join(_PHASE_TYPES.get(word.removesuffix("S"), word) for word in words))
    if not letters or letters - set("MRA"):
        raise ValueError("should be some of M (movement), R (retreats) and A (adjustments)")
    return "".join(letter for letter in "MRA" if letter in letters)


_Ends = Annotated[tuple[Whole, Whole], BeforeValidator(_as_ends), AfterValidator(_rising)]


class Entry(pydantic.BaseModel):
    model_config = STRICT

    kind: str
    name: str
    weight: _FromZero = {0: 1.0}


class FilteredEntry(Entry):
    years: _Ends | None = None
    phase_types: Annotated[str, BeforeValidator(_as_letters)] = "MRA"
    centers: _Ends | None = None  # the first seat's, at the start


class UniformEntry(FilteredEntry):
    games: Paths = ()


class BackplayEntry(UniformEntry):
    """What is not set comes from the hparams that start with `backplay_`."""

    window: _FromOne | None = None
    growth: Whole | None = Field(None, ge=0)
    final_centers: Whole | None = Field(None, ge=0, le=34)


class OwnGamesEntry(FilteredEntry):
    last_games: _FromOne = {0: 1000.0}
    priority: Annotated[Literal["uniform", "value_error"], folded("_")] = "uniform"


class RandomOpeningEntry(Entry):
    phases: _FromZero = {0: 2.0}
    player: Annotated[str, folded("_")] = "random"


class PositionsEntry(Entry):
    files: Paths = Field(min_length=1)
    phase: str | None = None  # With it, the files are saved games.
    power: str | None = None


class ClassEntry(Entry):
    """Its other keys are the class's own arguments."""

    model_config = STRICT | {"extra": "allow"}


_KINDS: dict[str, type[Entry]] = {
    "beginning": Entry,
    "uniform": UniformEntry,
    "backplay": BackplayEntry,
    "random_opening": RandomOpeningEntry,
    "own_games": OwnGamesEntry,
    "positions": PositionsEntry,
}


def parse_entries(value: Any) -> tuple[Entry, ...]:
    """From a name, from weights by name, or from a list. InputError names the entry and key."""
    given = _as_list(value)
    if not 0 < len(given) <= _MOST_ENTRIES:
        raise InputError(f"it should have 1 to {_MOST_ENTRIES} entries, not {len(given)}")
    entries = tuple(_parse_entry(number, fields) for number, fields in enumerate(given, 1))
    names = [entry.name.lower() for entry in entries]
    for entry in entries:
        if names.count(entry.name.lower()) > 1:
            raise InputError(f"two entries are called {entry.name!r}; give each its own name")
    # The sum is linear between the entries' points, so it can only be 0 at one of them.
    for version in sorted({version for entry in entries for version in entry.weight}):
        if not any(value_at(entry.weight, version) for entry in entries):
            when = f" at version {version}" if version else ""
            raise InputError(f"every entry's weight is 0{when} ({', '.join(names):.200})")
    return entries


def _as_list(value: Any) -> list[Any]:
    if _is_list_as_text(value):
        value = read_start_list(value)
    if isinstance(value, str):
        return _as_list(value.split(","))
    if isinstance(value, Mapping) and "kind" not in map(fold, value):
        return [{"kind": kind, "weight": weight} for kind, weight in value.items()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_list_as_text(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(("[", "{"))


def _parse_entry(number: int, given: Any) -> Entry:
    if isinstance(given, str):
        kind, equals, weight = given.partition("=")
        given = {"kind": kind, "weight": weight.strip() if equals else None}
    if not isinstance(given, Mapping):
        raise InputError(f"entry {number} should be like {{kind: beginning}}, not {given!r:.60}")
    fields = {_key_of(key): value for key, value in given.items()}
    if not isinstance(fields.get("kind"), str) or not fields["kind"].strip():
        raise InputError(f"entry {number} has no kind; choose from {', '.join(_KINDS)}")
    kind = fold(fields["kind"]).strip()
    name = str(kind if fields.get("name") in (None, "") else fields["name"]).strip()
    try:
        if len(name) > _LONGEST_NAME:
            raise InputError(f"a name has up to {_LONGEST_NAME} characters")
        for character in name:
            if character in ",=" or not character.isprintable():
                raise InputError(f"a name cannot contain {character!r}")
        if ":" not in kind:
            fields = _known_fields(kind, fields)
        elif fields.get("weight") is None:
            fields.pop("weight", None)
        return _KINDS.get(kind, ClassEntry).model_validate(fields | {"kind": kind, "name": name})
    except pydantic.ValidationError as error:
        problem = describe_mistake(error, fields, "")
    except InputError as error:
        problem = str(error)
    raise InputError(f"entry {number} ({name!r:.110}): {problem}")


def _key_of(key: object) -> str:
    """A class's own arguments keep their spelling."""
    return str(fold(key) if fold(key) in Entry.model_fields else key)


def _known_fields(kind: str, given: Mapping[str, Any]) -> dict[str, Any]:
    if kind not in _KINDS:
        raise unknown_name("kind", kind, _KINDS)
    fields = {fold(key).replace("centres", "centers"): value for key, value in given.items()}
    for key in fields:
        if key not in _KINDS[kind].model_fields:
            raise unknown_name("key", key, _KINDS[kind].model_fields)
    return {key: value for key, value in fields.items() if value not in (None, "")}


def as_stored(value: Any) -> str | tuple[dict[str, Any], ...]:
    """One spelling for each meaning, in JSON's types. A lone kind stays its name."""
    entries = parse_entries(value)
    try:
        stored = [it.model_dump(mode="json", exclude_defaults=True) for it in entries]
    except ValueError:
        raise InputError("a class's arguments should be numbers, text, lists or dicts") from None
    if all(
        own.keys() <= Entry.model_fields.keys() and it.name == it.kind and len(it.weight) == 1
        for own, it in zip(stored, entries, strict=True)
    ):
        weights = {it.kind: value_at(it.weight, 0) for it in entries}
        return entries[0].kind if [*weights.values()] == [1] else weights_as_text(weights)
    return tuple(stored)


def with_absolute_paths(value: Any) -> list[dict[str, Any]]:
    changed = []
    for entry in parse_entries(value):
        fields = entry.model_dump()
        for key in {"games", "files"} & type(entry).model_fields.keys():
            fields[key] = [os.path.realpath(os.path.expanduser(it)) for it in fields[key]]  # noqa: PTH111
        changed.append(fields)
    return changed


def reweighed(value: Any, weights: Any) -> list[dict[str, Any]]:
    """The same entries with other weights. One that `weights` does not name gets 0."""
    entries = parse_entries(value)
    if _is_list_as_text(weights) or not isinstance(weights, str | Mapping):
        raise InputError("a running server takes only weights, such as beginning=5,uniform=3")
    if isinstance(weights, str):
        try:
            weights = parse_weights(weights)
        except ValueError as error:
            raise InputError(f"it {error}") from None
    names = {fold(entry.name.lower()): entry.name for entry in entries}
    by_name = {}
    for name, weight in weights.items():
        known = name if name in names.values() else names.get(fold(name.lower()))
        if known is None:
            raise unknown_name("entry", name, names.values())
        by_name[known] = weight
    return [entry.model_dump() | {"weight": by_name.get(entry.name, 0)} for entry in entries]
