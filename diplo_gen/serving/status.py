"""A refusal, with the status code that TensorFlow Serving would give."""

import grpc


class StatusError(Exception):
    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message[:1024])
        self.code = code
