"""The versions of one model, kept up with its folder by the rules of TensorFlow Serving."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from grpc import StatusCode

from diplo_gen.models.embedded_server.runtime import Runtime
from diplo_gen.models.embedded_server.status import StatusError
from diplo_gen.models.model_folders import find_versions, stamp_of, weights_digest
from diplo_gen.protos.serving_config_pb2 import ModelConfig, VersionPolicy
from diplo_gen.protos.serving_pb2 import ModelVersionStatus as Status
from diplo_gen.protos.serving_pb2 import StatusProto

log = logging.getLogger(__name__)

Load = Callable[[Path], Runtime]


class Retries(NamedTuple):
    most: int = 5
    seconds_apart: float = 60.0


@dataclass(frozen=True)
class Version:
    state: "Status.State.ValueType"
    runtime: Runtime | None = None
    error: StatusError | None = None
    nb_failures: int = 0
    retry_at: float = 0.0
    is_wanted: bool = True
    digest: str = ""  # of the files that were loaded; empty if they changed meanwhile

    def status(self, number: int) -> Status:
        health = StatusProto()
        if self.error:
            health.error_code, health.error_message = self.error.code.value[0], str(self.error)
        return Status(version=number, state=self.state, status=health)


def load_with_digest(load: Load, folder: Path) -> tuple[Runtime, str]:
    """The digest is empty if the network was written again while it loaded."""
    stamp = stamp_of(folder)
    digest = weights_digest(folder)
    runtime = load(folder)
    return runtime, digest if stamp_of(folder) in (stamp, "") else ""


def choose_versions(found: Mapping[int, Path], policy: VersionPolicy) -> list[int]:
    """The highest first."""
    numbers = sorted(found, reverse=True)
    if policy.HasField("all"):
        return numbers
    if policy.HasField("specific"):
        return [number for number in numbers if number in policy.specific.versions]
    return numbers[: max(1, policy.latest.num_versions)]


class ServedModel:
    """One thread at a time changes it. Any may read `versions`, which is replaced, not changed."""

    def __init__(self, config: ModelConfig, load: Load, retries: Retries) -> None:
        self.config = config
        self.versions: Mapping[int, Version] = {}
        # As in TensorFlow Serving, they are listed for good. Each has its error, if it had one.
        self._ended: dict[int, StatusError | None] = {}
        self._load = load
        self._retries = retries
        self._found: Mapping[int, Path] = {}
        self._complaint = ""
        self._is_starting = True

    @property
    def available(self) -> dict[int, Version]:
        return {number: it for number, it in self.versions.items() if it.runtime}

    @property
    def failure(self) -> StatusError | None:
        """Why a version that should be served is not."""
        return next((it.error for it in self.versions.values() if it.error and it.is_wanted), None)

    def statuses(self, only: int | None = None) -> list[Status]:
        """The highest first."""
        live = self.versions
        numbers = {*live, *list(self._ended)} if only is None else {only}
        return [
            (live.get(number) or Version(Status.END, error=self._ended[number])).status(number)
            for number in sorted(numbers, reverse=True)
            if number in live or number in self._ended
        ]

    def find(self) -> dict[int, Path] | None:
        """Reads the base path. None if that fails."""
        try:
            return find_versions(Path(self.config.base_path))
        except OSError as error:
            self._complain(f"cannot read {self.config.base_path}: {error.strerror}")
            return None

    def aspire(self, found: Mapping[int, Path]) -> None:
        """Chooses which of these versions to serve. `settle` then does it."""
        name, base_path = self.config.name, self.config.base_path
        wanted = choose_versions(found, self.config.model_version_policy)
        is_amiss = not wanted and not self.config.model_version_policy.HasField("all")
        self._complain(f"{base_path} has no version of {name} to serve yet" if is_amiss else "")
        before, self._found = self._found, {number: found[number] for number in wanted}
        if self._found == before:
            return
        versions = {n: replace(it, is_wanted=False) for n, it in self.versions.items()}
        for number in wanted:
            known = self.versions.get(number)
            if known and (known.is_wanted or known.runtime):
                versions[number] = replace(known, is_wanted=True)
            else:
                versions[number] = Version(Status.START)
        self.versions = versions

    def settle(self) -> None:
        """Loads the versions that are due, and only then drops those that they replace.

        The first call ends with the first version that loads, so that the model answers soon.
        """
        for number, folder in self._found.items():
            if self._is_starting and self.available:
                break
            version = self.versions[number]
            is_pending = version.state in (Status.START, Status.LOADING)
            if is_pending and time.monotonic() >= version.retry_at:
                self._set(number, replace(version, state=Status.LOADING))
                self._set(number, self._try_loading(number, folder, version.nb_failures))
        self._drop_unwanted()
        self._is_starting = False

    def retire(self) -> None:
        self._found = {}
        self.versions = {n: replace(it, is_wanted=False) for n, it in self.versions.items()}
        self._drop_unwanted()

    def _try_loading(self, number: int, folder: Path, nb_failures: int) -> Version:
        try:
            runtime, digest = load_with_digest(self._load, folder)
        except Exception as cause:
            code = cause.code if isinstance(cause, StatusError) else StatusCode.UNKNOWN
            reason = " ".join(str(cause).split())[:300]
            error = StatusError(code, f"cannot load version {number}, {folder.resolve()}: {reason}")
            if self.available and not nb_failures:
                log.warning("%s; version %d goes on serving", error, max(self.available))
            elif not (nb_failures or self._is_starting):  # Start-up reports it for itself.
                log.warning("%s", error)
            state = Status.LOADING if nb_failures < self._retries.most else Status.END
            retry_at = time.monotonic() + self._retries.seconds_apart
            return Version(state, None, error, nb_failures + 1, retry_at)
        log.info("serving version %d of %s on %s", number, self.config.name, runtime.device)
        return Version(Status.AVAILABLE, runtime, digest=digest)

    def _drop_unwanted(self) -> None:
        available = self.available
        has_no_heir = self._found and not available.keys() & self._found.keys()
        stand_in = max(available, default=None) if has_no_heir else None
        kept = {n: it for n, it in self.versions.items() if it.is_wanted or n == stand_in}
        self._ended |= {n: it.error for n, it in self.versions.items() if n not in kept}
        self.versions = kept

    def _set(self, number: int, version: Version) -> None:
        self.versions = {**self.versions, number: version}

    def _complain(self, complaint: str) -> None:
        if complaint and complaint != self._complaint:
            log.warning("%s", complaint)
        self._complaint = complaint
