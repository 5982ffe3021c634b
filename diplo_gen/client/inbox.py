"""A bounded queue from one thread to a reader that is plain or async."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Inbox(Generic[T]):
    """An async read that is cancelled takes nothing."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items: deque[T] = deque()
        self._changed = threading.Condition()
        self._wakers: list[Callable[[], object]] = []
        self._error: Exception | None = None
        self._interruption: Exception | None = None
        self._has_ended = False

    def put(self, items: Iterable[T]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._items) < self._capacity or self._has_ended)
            if not self._has_ended:
                self._items.extend(items)
                self._notify()

    def put_back(self, items: Sequence[T]) -> None:
        with self._changed:
            self._items.extendleft(reversed(items))

    def interrupt(self, error: Exception) -> None:
        """The next read raises it, and those after that go on as before."""
        with self._changed:
            self._interruption = error
            self._notify()

    def end(self, error: Exception | None = None) -> None:
        """An error is raised after the items before it. Without one, those are dropped."""
        with self._changed:
            if error is None:
                self._items.clear()
            if error is None or not self._has_ended:
                self._error, self._has_ended = error, True
            self._notify()

    def peek(self) -> T | None:
        with self._changed:
            return self._items[0] if self._items else None

    def take(self, timeout: float | None) -> T | None:
        """None after the time, or at the end."""
        with self._changed:
            self._changed.wait_for(self._is_ready, timeout)
            if interruption := self._interruption:
                self._interruption = None
                raise interruption
            if self._items:
                if len(self._items) == self._capacity:
                    self._changed.notify_all()
                return self._items.popleft()
            if self._error:
                raise self._error
            return None

    async def wait_until_ready(self) -> None:
        loop = asyncio.get_running_loop()
        ready = asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(ready.set)

        with self._changed:
            if self._is_ready():
                return
            self._wakers.append(wake)
        await ready.wait()

    def _is_ready(self) -> bool:
        return bool(self._items or self._has_ended or self._interruption)

    def _notify(self) -> None:
        self._changed.notify_all()
        while self._wakers:
            self._wakers.pop()()
