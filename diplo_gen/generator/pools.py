"""Where workers run."""

from concurrent.futures import Executor, Future
from typing import Protocol

from diplo_gen.base.processes import Child, count_cores
from diplo_gen.generator.worker import work


class WorkerHandle(Protocol):
    def has_started(self) -> bool:
        """False while the worker waits for a place to run, which may take any time."""
        return True

    def has_exited(self) -> bool: ...

    def stop(self) -> None:
        """The connection has been closed. Ends the worker if that is in the pool's power."""


class Pool(Protocol):
    replaces_workers: bool = True
    spans_machines: bool = False
    # The dearer a message is, the more items should share one.
    most_in_flight: int = 8  # the most items that a worker may have on their way
    gather_seconds: float = 0.0

    @property
    def nb_cores(self) -> int:
        """How many workers it takes to fill it."""
        return count_cores()

    def start_worker(self, address: str) -> WorkerHandle:
        """Starts `work(address)` somewhere."""


class _Process(WorkerHandle):
    def __init__(self, address: str) -> None:
        self._child = Child("diplo_gen.generator", address)

    def has_exited(self) -> bool:
        return self._child.process.poll() is not None

    def stop(self) -> None:
        self._child.stop()


class LocalPool(Pool):
    def start_worker(self, address: str) -> WorkerHandle:
        return _Process(address)


class _Submitted(WorkerHandle):
    def __init__(self, future: Future[None]) -> None:
        self._future = future

    def has_exited(self) -> bool:
        return self._future.done()

    def stop(self) -> None:
        self._future.cancel()


class ExecutorPool(Pool):
    """A caller's own executor, which stays the caller's to shut down."""

    replaces_workers = False

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        # A process pool forks at its first task, which must come before this process starts gRPC.
        executor.submit(int)

    def start_worker(self, address: str) -> WorkerHandle:
        return _Submitted(self._executor.submit(work, address))
