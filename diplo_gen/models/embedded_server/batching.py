"""Server-side batching: how requests queue, join into a batch, and get their part of the answer."""

import math
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from diplo_gen.models.embedded_server.config import BatchingSettings
from diplo_gen.models.embedded_server.metrics import ServerMetrics
from diplo_gen.models.embedded_server.runtime import Arrays, Runtime
from diplo_gen.models.embedded_server.status import StatusError, failed_precondition, invalid

_PER_MODEL_FILE = "batching_params.pbtxt"


class _Queue(NamedTuple):
    """Requests share batches if they agree on all of this."""

    runtime: Runtime
    settings: BatchingSettings
    signature_name: str
    outputs: tuple[str, ...]


class _Task(NamedTuple):
    inputs: Arrays
    nb_rows: int
    came_at: float
    deadline: float
    answer: Future[Arrays]


@dataclass(eq=False)
class _MergedRequests:
    queue: _Queue
    due_at: float  # It takes more requests until a thread is free to run it, even after this.
    tasks: list[_Task] = field(default_factory=list)

    @property
    def room(self) -> int:
        return self.queue.settings.most_batch_rows - sum(task.nb_rows for task in self.tasks)


class BatchScheduler:
    """Owns the waiting batches and the threads that run them.

    Request threads call `submit`, which never blocks. A failed run fails every request in its
    batch.
    """

    def __init__(
        self, settings: BatchingSettings, is_per_model: bool, metrics: ServerMetrics
    ) -> None:
        self._settings = settings
        self._is_per_model = is_per_model
        self._metrics = metrics
        self._waiting: list[_MergedRequests] = []
        self._changed = threading.Condition()
        self._is_closed = False
        for _ in range(settings.nb_threads):
            threading.Thread(target=self._work, daemon=True).start()

    def wrap(self, runtime: Runtime, folder: Path) -> Runtime:
        if not self._is_per_model:
            return _BatchedRuntime(runtime, self._settings, self)
        file = folder / _PER_MODEL_FILE
        return (
            _BatchedRuntime(runtime, BatchingSettings.read(file), self)
            if file.exists()
            else runtime
        )

    def close(self) -> None:
        """What is waiting is run at once, and the threads end."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def submit(self, queue: _Queue, inputs: Arrays, deadline: float) -> list[Future[Arrays]]:
        """An answer for each part of the request, in order."""
        nb_rows, limit = count_rows(inputs), queue.settings.most_request_rows
        if nb_rows > limit:
            raise invalid(f"a request of {nb_rows} rows is larger than max_batch_size, {limit}")
        answers: list[Future[Arrays]] = []
        with self._changed:
            start, now = 0, time.monotonic()
            for batch in self._make_room(queue, nb_rows, now):
                size = min(batch.room, nb_rows - start)
                part = {name: array[start : start + size] for name, array in inputs.items()}
                answers.append(Future())
                batch.tasks.append(_Task(part, size, now, deadline, answers[-1]))
                start += size
                if not batch.room:
                    batch.due_at = now
            self._changed.notify_all()
        return answers

    def _make_room(self, queue: _Queue, nb_rows: int, now: float) -> list[_MergedRequests]:
        """The batches that the request goes into."""
        settings = queue.settings
        queued = [batch for batch in self._waiting if batch.queue == queue]
        room = queued[-1].room if queued else 0
        reused = queued[-1:] if room >= nb_rows or (room and settings.splits_requests) else []
        nb_rows_left = max(0, nb_rows - room) if reused else max(1, nb_rows)
        nb_new = math.ceil(nb_rows_left / settings.most_batch_rows)
        if self._is_closed or len(queued) + nb_new > settings.most_enqueued:
            raise StatusError(StatusCode.UNAVAILABLE, "the batch scheduling queue is full")
        if queued and nb_new:
            queued[-1].due_at = now
        new = [_MergedRequests(queue, now + settings.timeout_seconds) for _ in range(nb_new)]
        self._waiting += new
        return reused + new

    def _work(self) -> None:
        while batch := self._next_batch():
            try:
                for task, outputs in zip(batch.tasks, self._run(batch), strict=True):
                    task.answer.set_result(outputs)
            except Exception as error:
                code = error.code if isinstance(error, StatusError) else StatusCode.INTERNAL
                for task in batch.tasks:
                    task.answer.set_exception(StatusError(code, str(error)))
            del batch  # An idle thread must not keep a version loaded.

    def _next_batch(self) -> _MergedRequests | None:
        with self._changed:
            while self._waiting or not self._is_closed:
                due_times = [batch.due_at for batch in self._waiting]
                wait = min(due_times) - time.monotonic() if due_times else None
                if wait is not None and (wait <= 0 or self._is_closed):
                    return self._waiting.pop(due_times.index(min(due_times)))
                self._changed.wait(wait)
        return None

    def _run(self, batch: _MergedRequests) -> list[Arrays]:
        runtime, settings, signature_name, wanted = batch.queue
        now, deadline = time.monotonic(), max(task.deadline for task in batch.tasks)
        for task in batch.tasks:
            self._metrics.record_queuing(now - task.came_at)
        if now >= deadline:
            message = "the request timed out waiting in the batching queue"
            raise StatusError(StatusCode.RESOURCE_EXHAUSTED, message)
        inputs = merge([task.inputs for task in batch.tasks], settings)
        outputs = runtime.run(signature_name, inputs, wanted, deadline)
        return split(outputs, [task.nb_rows for task in batch.tasks], count_rows(inputs))


class _BatchedRuntime:
    def __init__(
        self, runtime: Runtime, settings: BatchingSettings, scheduler: BatchScheduler
    ) -> None:
        self._runtime, self._settings, self._scheduler = runtime, settings, scheduler
        self.signatures, self.device = runtime.signatures, runtime.device

    def run(
        self, signature_name: str, inputs: Arrays, outputs: Sequence[str], deadline: float
    ) -> Arrays:
        queue = _Queue(self._runtime, self._settings, signature_name, tuple(outputs))
        return join([answer.result() for answer in self._scheduler.submit(queue, inputs, deadline)])


_HIGHEST_PADDED_RANK = 6


def count_rows(inputs: Arrays) -> int:
    if not inputs or any(array.ndim == 0 for array in inputs.values()):
        raise invalid("with batching on, every input needs at least one dimension")
    sizes = {name: len(array) for name, array in inputs.items()}
    if len(set(sizes.values())) > 1:
        raise invalid(f"with batching on, the inputs' first dimensions must be equal: {sizes}")
    return max(sizes.values())


def merge(requests: Sequence[Arrays], settings: BatchingSettings) -> Arrays:
    merged = {}
    for name in requests[0]:
        arrays = [request[name] for request in requests]
        if settings.pads:
            arrays = _padded(name, arrays)
        if len({array.shape[1:] for array in arrays}) > 1:
            raise failed_precondition(
                f"the requests of a batch differ in the shape of {name}: make them alike, or set "
                "pad_variable_length_inputs"
            )
        nb_rows = sum(map(len, arrays))
        size = next((size for size in settings.allowed_sizes if size >= nb_rows), nb_rows)
        merged[name] = np.concatenate([*arrays, arrays[-1][:1].repeat(size - nb_rows, axis=0)])
    return merged


def split(outputs: Arrays, sizes: Sequence[int], nb_rows_run: int) -> list[Arrays]:
    """Outputs keep the batch's width. Rows that only rounded it up are dropped."""
    for name, array in outputs.items():
        if array.shape[:1] != (nb_rows_run,):
            raise failed_precondition(
                f"the output {name} of shape {list(array.shape)} cannot be split among the "
                f"{nb_rows_run} rows of the batch"
            )
    return [
        {name: array[end - size : end] for name, array in outputs.items()}
        for size, end in zip(sizes, np.cumsum(sizes), strict=True)
    ]


def join(parts: Sequence[Arrays]) -> Arrays:
    """The answer to a request that was spread over batches."""
    if len(parts) == 1:
        return parts[0]
    try:
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    except ValueError:
        message = "the parts of a split request were answered in different shapes"
        raise StatusError(StatusCode.INTERNAL, message) from None


def _padded(name: str, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Each is filled out with its own first element, not with zeros."""
    if len({array.ndim for array in arrays}) > 1:
        raise failed_precondition(f"the requests of a batch differ in the rank of {name}")
    if arrays[0].ndim > _HIGHEST_PADDED_RANK:
        raise invalid(f"only ranks 1 to {_HIGHEST_PADDED_RANK} can be padded, not that of {name}")
    widest = tuple(map(max, zip(*(array.shape[1:] for array in arrays), strict=True)))

    def pad(array: NDArray[Any]) -> NDArray[Any]:
        if array.shape[1:] == widest:
            return array
        if not array.size:
            raise invalid(f"the input {name} is empty, and so cannot be padded")
        padded = np.empty((len(array), *widest), array.dtype)
        padded.fill(array.flat[0])
        padded[tuple(map(slice, array.shape))] = array
        return padded

    return [pad(array) for array in arrays]
