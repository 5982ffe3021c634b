"""A learner's figures as TensorBoard's files."""

import os
import secrets
import time
from collections.abc import Mapping

from diplo_gen.base.errors import InputError, require_extra
from diplo_gen.base.files import user_path


class EventFile:
    """A new file in the folder, so that a restart or another rank overwrites nothing."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        require_extra("tensorboard", "tensorboardX", "writing TensorBoard's files")
        # SummaryWriter would change names, and hold figures back in a queue that a kill loses.
        from tensorboardX.event_file_writer import EventsWriter

        path = user_path(os.fspath(folder)).absolute()  # The library takes "s3:x" for a bucket.
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._writer = EventsWriter(str(path / "events"), f".{secrets.token_hex(4)}")
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error.strerror}") from None

    def write(self, figures: Mapping[str, float], step: int) -> None:
        from tensorboardX.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), step=step)
        for name, value in figures.items():
            event.summary.value.add(tag=name, simple_value=value)
        self._writer.write_event(event)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
