"""The dicts that hold a game's history, sorted as the phases are played."""

import functools
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, Self

from diplo_gen.data.game_files.dialects import phase_order
from diplo_gen.mila.refusals import refuse_press


@functools.lru_cache(maxsize=1024)
def phase_rank(name: str) -> tuple[str, int, int]:
    """Sorts short names, with FORMING first."""
    return ("", 0, 0) if name == "FORMING" else phase_order(name)


class PhaseName(str):
    """A short name, which is less than those of later phases."""

    __slots__ = ()

    def __lt__(self, other: str) -> bool:
        return phase_rank(self) < phase_rank(other)

    def __le__(self, other: str) -> bool:
        return phase_rank(self) <= phase_rank(other)

    def __gt__(self, other: str) -> bool:
        return phase_rank(self) > phase_rank(other)

    def __ge__(self, other: str) -> bool:
        return phase_rank(self) >= phase_rank(other)


class Deferred:
    """Stands in a history for one of its own attributes, which is made when it is looked at."""

    __slots__ = ()


class ByPhase(MutableMapping[str, Any]):
    """One `field` of each phase, with the methods of MILA's SortedDict."""

    key_type = PhaseName
    val_type = dict

    def __init__(self, field: str) -> None:
        self._field = field
        self._entries: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        entry = self._entries[str(name)]
        return getattr(entry, self._field) if isinstance(entry, Deferred) else entry

    def __setitem__(self, name: str, value: Any) -> None:
        name = str(name)
        last = next(reversed(self._entries), name)
        self._entries[name] = value
        if phase_rank(name) < phase_rank(last):
            self._entries = {
                key: self._entries[key] for key in sorted(self._entries, key=phase_rank)
            }

    def __delitem__(self, name: str) -> None:
        del self._entries[str(name)]

    def __contains__(self, name: object) -> bool:
        return str(name) in self._entries

    def __iter__(self) -> Iterator[PhaseName]:
        return map(PhaseName, self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, key: str, value: Any) -> None:
        self[key] = value

    def fill(self, dct: Mapping[str, Any] | None) -> None:
        self.update(dct or {})

    def remove(self, key: str) -> Any:
        """Returns the value, or None if there was none."""
        return self.pop(key, None)

    def remove_sub(self, key_from: str | None = None, key_to: str | None = None) -> None:
        for name in self.sub_keys(key_from, key_to):
            del self[name]

    def clear(self) -> None:
        self._entries.clear()

    def sub_keys(self, key_from: str | None = None, key_to: str | None = None) -> list[PhaseName]:
        """Both ends are included, and None is no limit."""
        return [name for name in self if (key_from or name) <= name <= (key_to or name)]

    def sub(self, key_from: str | None = None, key_to: str | None = None) -> list[Any]:
        return [self[name] for name in self.sub_keys(key_from, key_to)]

    def key_from_index(self, index: int) -> PhaseName | None:
        is_inside = -len(self) <= index < len(self)
        return PhaseName(list(self._entries)[index]) if is_inside else None

    def get_previous_key(self, key: str) -> PhaseName | None:
        return max((name for name in self if name < key), default=None)

    def get_next_key(self, key: str) -> PhaseName | None:
        return min((name for name in self if name > key), default=None)

    def first_key(self) -> PhaseName:
        return PhaseName(list(self._entries)[0])  # noqa: RUF015 (an empty one raises IndexError)

    def last_key(self) -> PhaseName:
        return PhaseName(list(self._entries)[-1])

    def first_value(self) -> Any:
        return self[self.first_key()]

    def last_value(self) -> Any:
        return self[self.last_key()]

    def last_item(self) -> tuple[PhaseName, Any]:
        return self.last_key(), self.last_value()

    def reversed_items(self) -> Iterator[tuple[PhaseName, Any]]:
        return ((PhaseName(name), self[name]) for name in reversed(self._entries))

    def reversed_values(self) -> Iterator[Any]:
        return (value for _, value in self.reversed_items())

    def copy(self) -> Self:
        twin = type(self)(self._field)
        twin._entries = dict(self._entries)
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        """It shares the values, so that a search can copy a long game quickly."""
        return self.copy()


class NoMessages(ByPhase):
    """The messages of a phase."""

    __setitem__ = refuse_press

    def __init__(self, field: str = "") -> None:
        super().__init__(field)
