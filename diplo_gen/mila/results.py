"""The labels of orders' results, such as `BOUNCE`."""

from collections.abc import Iterable, Mapping

_LABELS = ("no convoy", "bounce", "void", "cut", "dislodged", "disrupted", "disband", "maybe")


class OrderResult(str):
    """A label such as "bounce", with MILA's `code` and `message`."""

    __slots__ = ()

    @property
    def message(self) -> str:
        return str(self)

    @property
    def code(self) -> int:
        return 10001 + _LABELS.index(self) if self in _LABELS else 0

    def __bool__(self) -> bool:
        """MILA's labels are no strings, so even the empty `OK` is true."""
        return True

    def __repr__(self) -> str:
        return f"{self.code}:{self}"


Results = dict[str, list[OrderResult]]  # by unit

OK = OrderResult("")
NO_CONVOY, BOUNCE, VOID, CUT, DISLODGED, DISRUPTED, DISBAND, MAYBE = map(OrderResult, _LABELS)


def as_results(labels_by_unit: Mapping[str, Iterable[object]]) -> Results:
    """Some files write a label as `10002:bounce`."""
    return {
        unit: [OrderResult(str(label).rpartition(":")[2]) for label in labels]
        for unit, labels in labels_by_unit.items()
    }
