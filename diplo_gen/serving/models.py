"""The loaded version of each model, kept up with its folder."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import grpc

from diplo_gen.config.errors import InputError
from diplo_gen.inference.model_folders import find_versions
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.serving.saved_model import SavedModelRuntime
from diplo_gen.serving.status import StatusError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60.0


class Servable(NamedTuple):
    version: int
    runtime: SavedModelRuntime


class ServedModel:
    """Serves the highest version. The old one answers until a new one has loaded."""

    def __init__(
        self, name: str, base_path: Path, load: Callable[[Path], SavedModelRuntime]
    ) -> None:
        """Raises InputError if there is no version that loads."""
        self.name = name
        self._base_path = base_path
        self._load = load
        self._failed: tuple[int, float] | None = None  # a version, and when to try it again
        self._servable = self._load_version(*self._find_newest())

    def resolve(self, spec: pb.ModelSpec) -> Servable:
        servable = self._servable
        if spec.HasField("version_label"):
            message = f"Unrecognized servable version label: {spec.version_label}"
            raise StatusError(grpc.StatusCode.INVALID_ARGUMENT, message)
        if spec.HasField("version") and spec.version.value != servable.version:
            message = f"Servable not found for request: Specific({self.name}, {spec.version.value})"
            raise StatusError(grpc.StatusCode.NOT_FOUND, message)
        return servable

    def poll(self) -> None:
        """From one thread only."""
        try:
            version, folder = self._find_newest()
        except InputError:
            return
        is_resting = (
            self._failed and self._failed[0] == version and time.monotonic() < self._failed[1]
        )
        if version == self._servable.version or is_resting:
            return
        try:
            self._servable = self._load_version(version, folder)
        except InputError as error:
            self._failed = version, time.monotonic() + _RETRY_SECONDS
            log.warning("%s; version %d goes on serving", error, self._servable.version)

    def _find_newest(self) -> tuple[int, Path]:
        try:
            versions = find_versions(self._base_path)
        except OSError as error:
            raise InputError(f"cannot read {self._base_path}: {error.strerror}") from None
        if not versions:
            raise InputError(f"{self._base_path} has no version folder, such as 1/")
        return max(versions.items())

    def _load_version(self, version: int, folder: Path) -> Servable:
        try:
            runtime = self._load(folder)
        except Exception as error:
            reason = " ".join(str(error).split())[:300]
            raise InputError(f"cannot load the model {folder.resolve()}: {reason}") from error
        log.info("serving version %d of %s", version, self.name)
        return Servable(version, runtime)
