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
    """Serves the highest version, or all. The old one answers until a new one has loaded."""

    def __init__(
        self,
        name: str,
        base_path: Path,
        load: Callable[[Path], SavedModelRuntime],
        all_versions: bool,
    ) -> None:
        """Raises InputError if a version does not load."""
        self.name = name
        self._base_path = base_path
        self._load = load
        self._all_versions = all_versions
        self._retry_at: dict[int, float] = {}
        self.loaded = {n: self._load_version(n, path) for n, path in self._find_wanted().items()}

    def resolve(self, spec: pb.ModelSpec) -> Servable:
        loaded = self.loaded
        if spec.HasField("version_label"):
            message = f"Unrecognized servable version label: {spec.version_label}"
            raise StatusError(grpc.StatusCode.INVALID_ARGUMENT, message)
        version = spec.version.value if spec.HasField("version") else max(loaded, default=0)
        if version not in loaded:
            message = f"Servable not found for request: Specific({self.name}, {version})"
            raise StatusError(grpc.StatusCode.NOT_FOUND, message)
        return loaded[version]

    def poll(self) -> None:
        """From one thread only."""
        try:
            wanted = self._find_wanted()
        except InputError:
            return
        for version, folder in wanted.items():
            if version in self.loaded or time.monotonic() < self._retry_at.get(version, 0):
                continue
            try:
                self.loaded = self.loaded | {version: self._load_version(version, folder)}
            except InputError as error:
                self._retry_at[version] = time.monotonic() + _RETRY_SECONDS
                log.warning("%s; version %d goes on serving", error, max(self.loaded, default=0))
        kept = {version: self.loaded[version] for version in wanted if version in self.loaded}
        if kept or self._all_versions:
            self.loaded = kept

    def _find_wanted(self) -> dict[int, Path]:
        try:
            versions = find_versions(self._base_path)
        except OSError as error:
            raise InputError(f"cannot read {self._base_path}: {error.strerror}") from None
        if self._all_versions:
            return versions
        if not versions:
            raise InputError(f"{self._base_path} has no version folder, such as 1/")
        return dict([max(versions.items())])

    def _load_version(self, version: int, folder: Path) -> Servable:
        try:
            runtime = self._load(folder)
        except Exception as error:
            reason = " ".join(str(error).split())[:300]
            raise InputError(f"cannot load the model {folder.resolve()}: {reason}") from error
        log.info("serving version %d of %s", version, self.name)
        return Servable(version, runtime)
