"""Which files of records a server wrote for its stream. Only those may ever be dropped.

run.json has their numbers, so a lost index loses nothing of it. A writer of the other sort starts
a new file, so that no file holds both sorts of game.
"""

from collections.abc import Iterable

# From the first number up to the second, which is None while the stream goes on adding files.
Spans = list[tuple[int, int | None]]


def contains(spans: Spans, number: int) -> bool:
    return any(first <= number and (end is None or number < end) for first, end in spans)


def is_open(spans: Spans) -> bool:
    return bool(spans) and spans[-1][1] is None


def last_switch(spans: Spans) -> int:
    """The number of the first file of the sort that was written last."""
    return (spans[-1][1] or spans[-1][0]) if spans else 0


def switched(spans: Spans, number: int) -> Spans:
    """With files of the other sort from this number on."""
    if not is_open(spans):
        return [*spans, (number, None)]
    first = spans[-1][0]
    return [*spans[:-1], (first, number)] if first < number else spans[:-1]


def all_but(numbers: Iterable[int], end: int) -> Spans:
    """The files before `end` that are not among these."""
    others = sorted(numbers)
    pairs = zip((0, *(it + 1 for it in others)), (*others, end), strict=True)
    return [(first, stop) for first, stop in pairs if first < stop]
