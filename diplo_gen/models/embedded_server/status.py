"""A refusal, with the status code that TensorFlow Serving would give.

- NOT_FOUND, HTTP 404: an unknown or unloaded model or version.
- INVALID_ARGUMENT, 400: an unknown label or output; a missing, extra or mistyped input. Nothing is
  cast, and shapes are not compared with the signature.
- FAILED_PRECONDITION, 400: an unknown signature; requests or outputs that cannot be batched.
- RESOURCE_EXHAUSTED, 429: a timeout in the batching queue; more calls than --grpc_max_threads.
- UNAVAILABLE, 503: the batching queue is full.
- DEADLINE_EXCEEDED, 504: the request is past its deadline.
"""

import time

from grpc import StatusCode

CODES_BY_NUMBER = {code.value[0]: code for code in StatusCode}


class StatusError(Exception):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message[:1024])
        self.code = code


def invalid(message: str) -> StatusError:
    return StatusError(StatusCode.INVALID_ARGUMENT, message)


def not_found(message: str) -> StatusError:
    return StatusError(StatusCode.NOT_FOUND, message)


def failed_precondition(message: str) -> StatusError:
    return StatusError(StatusCode.FAILED_PRECONDITION, message)


def check_deadline(deadline: float) -> None:
    """Deadlines are on the clock of `time.monotonic`, and infinite where there is none."""
    if time.monotonic() >= deadline:
        raise StatusError(StatusCode.DEADLINE_EXCEEDED, "the request timed out")
