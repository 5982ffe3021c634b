"""The versions of one model in a command's own server, which goes back to the last good one."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from grpc import StatusCode

from diplo_gen.models.embedded_server.status import StatusError
from diplo_gen.models.embedded_server.versions import Load, Retries, ServedModel, Version
from diplo_gen.models.embedded_server.watchdog import hung_after
from diplo_gen.models.model_folders import fingerprint, is_version_folder
from diplo_gen.protos.serving_config_pb2 import ModelConfig
from diplo_gen.protos.serving_pb2 import ModelVersionStatus

_RETRY_SECONDS = 60.0  # of a load, which may have failed only for want of memory
_LONGEST_LOAD_SECONDS = 600.0
_NB_WATCHED = 3  # Of the unusable versions, only the highest are looked at for a change.


class _Unusable(NamedTuple):
    fingerprint: str
    error: StatusError
    retry_at: float


class FallbackModel(ServedModel):
    """Passes over a version that failed to load or was rejected, until its files change.

    It holds on to the version before the one in service, since a learner may have pruned that from
    the disk by the time its successor turns out bad. Its base path may also be a single version.
    `report` is told what is being loaded, and how that went.
    """

    def __init__(self, config: ModelConfig, load: Load, report: Callable[..., object]) -> None:
        super().__init__(config, load, Retries(most=0))
        self._report = report
        self._on_disk: Mapping[int, Path] = {}
        self._unusable: dict[int, _Unusable] = {}
        self._loads: dict[int, tuple[str, float]] = {}  # the fingerprint and time of each
        self._previous: tuple[int, Version] | None = None

    @property
    def failure(self) -> StatusError | None:
        is_last_hope = self._unusable and self._on_disk.keys() <= self._unusable.keys()
        return self._unusable[max(self._unusable)].error if is_last_hope else None

    def find(self) -> dict[int, Path] | None:
        path = Path(self.config.base_path)
        if is_version_folder(path):
            return {int(path.name) if path.name.isdecimal() else 1: path}
        return super().find()

    def aspire(self, found: Mapping[int, Path]) -> None:
        self._on_disk, unusable = found, self._unusable
        for rank, number in enumerate(sorted(unusable, reverse=True)):
            if number not in found or (
                rank < _NB_WATCHED
                and (
                    time.monotonic() >= unusable[number].retry_at
                    or fingerprint(found[number]) != unusable[number].fingerprint
                )
            ):
                del unusable[number]
                if number not in found:
                    self._report(removed=[self.config.name, number])
        usable = {number: path for number, path in found.items() if number not in unusable}
        good = max(self.available, default=None)
        if good is not None and good < max(unusable, default=good):
            usable.setdefault(good, Path(self.config.base_path, str(good)))  # It was pruned.
        super().aspire(usable)

    def exclude(self, number: int, cause: str, of_files: str) -> None:
        """Passes over this version for as long as its files have that fingerprint."""
        error = StatusError(StatusCode.UNKNOWN, f"version {number} cannot play: {cause}")
        self._unusable[number] = _Unusable(of_files, error, math.inf)

    def reject(self, number: int, cause: str, seen_at: float) -> None:
        """It gave a bad answer at that time. If it has been loaded anew since, nothing is done."""
        of_files, loaded_at = self._loads.get(number, ("", math.inf))
        if seen_at < loaded_at:
            return
        self.exclude(number, cause, of_files)
        if self._previous and self._previous[0] == number:
            self._previous = None
        if number in self.available:
            self._found = {}
            others = {other: it for other, it in self.versions.items() if other != number}
            self.versions = dict([self._previous]) if self._previous else others
            self._previous = None
        self.aspire(self._on_disk)

    def _try_loading(self, number: int, folder: Path, nb_failures: int) -> Version:
        self._previous = None  # The loader can then reuse its session.
        of_files = fingerprint(folder)
        self._report(loading=[self.config.name, number, of_files])
        with hung_after(_LONGEST_LOAD_SECONDS):
            version = super()._try_loading(number, folder, nb_failures)
        if version.error:
            retry_at = time.monotonic() + _RETRY_SECONDS
            self._unusable[number] = _Unusable(of_files, version.error, retry_at)
            self._found = {other: path for other, path in self._found.items() if other != number}
            self._report(failed=[self.config.name, number, str(version.error).partition(": ")[2]])
            return Version(ModelVersionStatus.END, error=version.error, is_wanted=False)
        self._loads = {n: it for n, it in self._loads.items() if n in self.available}
        self._loads[number] = of_files, time.time()
        before = max(self.available, default=number)
        if before < number and not self.config.model_version_policy.HasField("all"):
            self._previous = before, self.versions[before]
        self._report(loaded=[self.config.name, number, version.runtime and version.runtime.device])
        return version

    def _drop_unwanted(self) -> None:
        if any(it.is_wanted for it in self.versions.values()) or not self._unusable:
            super()._drop_unwanted()
        self._ended.clear()  # Nobody asks this server about them.
