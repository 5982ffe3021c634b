"""Server-side batching: a queue for each version and signature, and threads that all share."""

import math
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from grpc import StatusCode

from diplo_gen.serving.config import BatchingSettings
from diplo_gen.serving.merging import count_rows, join, merge, split
from diplo_gen.serving.metrics import Metrics
from diplo_gen.serving.runtime import Arrays, Runtime
from diplo_gen.serving.status import StatusError, invalid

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
class _Batch:
    queue: _Queue
    due_at: float  # It takes more requests until a thread is free to run it, even after this.
    tasks: list[_Task] = field(default_factory=list)

    @property
    def room(self) -> int:
        return self.queue.settings.most_batch_rows - sum(task.nb_rows for task in self.tasks)


class BatchScheduler:
    def __init__(self, settings: BatchingSettings, is_per_model: bool, metrics: Metrics) -> None:
        self._settings = settings
        self._is_per_model = is_per_model
        self._metrics = metrics
        self._waiting: list[_Batch] = []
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
            raise invalid(f"the request has {nb_rows} rows, and max_batch_size is {limit}")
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

    def _make_room(self, queue: _Queue, nb_rows: int, now: float) -> list[_Batch]:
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
        new = [_Batch(queue, now + settings.timeout_seconds) for _ in range(nb_new)]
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

    def _next_batch(self) -> _Batch | None:
        with self._changed:
            while self._waiting or not self._is_closed:
                due_times = [batch.due_at for batch in self._waiting]
                wait = min(due_times) - time.monotonic() if due_times else None
                if wait is not None and (wait <= 0 or self._is_closed):
                    return self._waiting.pop(due_times.index(min(due_times)))
                self._changed.wait(wait)
        return None

    def _run(self, batch: _Batch) -> list[Arrays]:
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
        self.signatures = runtime.signatures

    def run(
        self, signature_name: str, inputs: Arrays, outputs: Sequence[str], deadline: float
    ) -> Arrays:
        queue = _Queue(self._runtime, self._settings, signature_name, tuple(outputs))
        return join([answer.result() for answer in self._scheduler.submit(queue, inputs, deadline)])
