"""Where a model's versions come from: a folder that this command loads, or an outside server."""

import asyncio
import contextlib
import logging
import math
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Protocol

from diplo_gen.base.errors import InputError
from diplo_gen.models.embedded_server.child import DiedLoadingError, EmbeddedServerChild, LoadError
from diplo_gen.models.inference.answer_checks import AnswerError
from diplo_gen.models.inference.backend import Backend, Endpoint, LoadState
from diplo_gen.models.inference.connecting import connect
from diplo_gen.models.inference.kernel_backend import KernelAddress, find_kernel_address
from diplo_gen.models.model_folders import (
    KERNEL_FILE,
    KINDS_OF_MODEL,
    find_versions,
    is_version_folder,
    stamp_of,
)

log = logging.getLogger(__name__)

_DEATHS_TO_BLAME_A_VERSION = 2


class Source(Protocol):
    """Its methods raise RunError while a server is away."""

    endpoint: Endpoint  # without a version, to name the model by

    async def list_versions(self, watched: Collection[int], in_full: bool) -> Collection[int]:
        """Those on offer, whether or not they load. The arguments are those of a `Backend`."""

    def stamp(self, version: int) -> str:
        """Of a listed version. It changes when the number comes to mean something else.

        That of a version which loads names its network, or is empty. It may block for the disk.
        """

    async def load(self, version: int, stamp: str) -> Endpoint | None:
        """None while it is not ready. Raises LoadError, or AnswerError if it is never to load."""

    def has(self, endpoint: Endpoint) -> bool:
        """Whether what was loaded still is."""

    def keep_only(self, endpoints: Collection[Endpoint]) -> None:
        """The others may be unloaded."""

    async def disconnect(self) -> None:
        """Lets go of the event loop. The source can still be used."""


class FolderSource:
    """One version, or a folder of them. The event loops of several threads may share it.

    A version stays on offer for as long as it is loaded, since a learner may have pruned it by the
    time that its successor turns out bad.
    """

    def __init__(self, name: str, path: Path, server: EmbeddedServerChild) -> None:
        self.endpoint = Endpoint("", name, folder=str(path))
        self._path, self._server = path, server
        self.is_single = is_version_folder(path)
        self._on_disk: Mapping[int, Path] = {}
        # By version and stamp. It is replaced and never changed, so threads need no lock.
        self._loaded: Mapping[tuple[int, str], Endpoint] = {}
        self._deaths: Counter[tuple[int, str]] = Counter()

    async def list_versions(self, watched: Collection[int], in_full: bool) -> Collection[int]:
        self._loaded = {key: place for key, place in self._loaded.items() if self.has(place)}
        if self.is_single:
            self._on_disk = {int(self._path.name) if self._path.name.isdecimal() else 1: self._path}
        else:
            with contextlib.suppress(OSError):
                self._on_disk = find_versions(self._path)
        # One that has gone from above the others was not pruned, but withdrawn.
        highest = max(self._on_disk, default=math.inf)
        return {*self._on_disk, *(version for version, _ in self._loaded if version < highest)}

    def stamp(self, version: int) -> str:
        """A player that names a single version keeps the weights that it was first given."""
        if self.is_single:
            return ""
        return stamp_of(self._folder_of(version)) or dict(self._loaded.keys()).get(version, "")

    async def load(self, version: int, stamp: str) -> Endpoint | None:
        key = version, stamp
        folder = self._folder_of(version)
        if key not in self._loaded and (self.is_single or folder.exists()):  # It may be pruned.
            try:
                endpoint = await self._load(version, folder)
            except DiedLoadingError as error:
                self._deaths[key] += 1
                if self._deaths[key] >= _DEATHS_TO_BLAME_A_VERSION:
                    raise AnswerError(str(error)) from None
                raise
            # Another caller may have been quicker, or the files may have changed as they loaded.
            if key in self._loaded or self.stamp(version) not in (stamp, ""):
                self._server.unload(endpoint)
            else:
                self._loaded = {**self._loaded, key: endpoint._replace(folder=self.endpoint.folder)}
        return self._loaded.get(key)

    def has(self, endpoint: Endpoint) -> bool:
        return isinstance(endpoint.address, KernelAddress) or self._server.has(endpoint)

    def keep_only(self, endpoints: Collection[Endpoint]) -> None:
        for endpoint in set(self._loaded.values()).difference(endpoints):
            self._server.unload(endpoint)
        self._loaded = {key: place for key, place in self._loaded.items() if place in endpoints}

    async def disconnect(self) -> None:
        pass

    def _folder_of(self, version: int) -> Path:
        return self._on_disk.get(version, self._path / str(version))

    async def _load(self, version: int, folder: Path) -> Endpoint:
        """The one place that chooses what runs a version that is on this machine."""
        name = self.endpoint.model_name
        if not is_version_folder(folder):  # No server need start for a copy that has just begun.
            raise LoadError(f"it holds no {KINDS_OF_MODEL}")
        try:
            if address := find_kernel_address(folder):
                return Endpoint(address, name, version)
        except (InputError, OSError) as error:
            raise LoadError(str(error)) from None
        is_changed = (folder / KERNEL_FILE).exists()
        change = "its graph or variables are not as diplo-gen wrote them"
        try:
            endpoint = await asyncio.wrap_future(self._server.load(name, version, folder))
        except LoadError as error:
            raise LoadError(f"{change}: {error}" if is_changed else str(error)) from None
        if is_changed:
            log.warning("%s runs in TensorFlow, and not in the kernel: %s", folder, change)
        return endpoint


class ServerSource:
    """A model on an outside server, which decides by itself what to load.

    Such a server reads a number's files only once. If the `folder` that it watches can be seen
    from here, a number whose files have been replaced since is not taken for the new weights.
    """

    def __init__(self, endpoint: Endpoint, folder: Path | None = None) -> None:
        self.endpoint, self._folder = endpoint, folder
        self._backend: Backend | None = None
        self._states: Mapping[int, LoadState] = {}
        self._files_loaded: dict[int, str] = {}  # the stamp that each had when it became ready

    async def list_versions(self, watched: Collection[int], in_full: bool) -> Collection[int]:
        self._backend = self._backend or connect(self.endpoint, waits=False)
        self._states = await self._backend.get_versions(watched, in_full)
        self._files_loaded = {
            version: self._files_loaded.get(version)
            or await asyncio.to_thread(self._stamp_on_disk, version)
            for version, state in self._states.items()
            if state.is_ready
        }
        return self._states.keys()

    def stamp(self, version: int) -> str:
        """It is why the version does not load, since nothing else is known of it."""
        on_disk = self._stamp_on_disk(version)
        if on_disk and on_disk != self._files_loaded.get(version, on_disk):
            return "the server still has the weights that this number had before; use a new one"
        return self._states[version].error

    async def load(self, version: int, stamp: str) -> Endpoint | None:
        if stamp:
            raise LoadError(stamp)
        endpoint = self.endpoint._replace(version=version)
        return endpoint if self.has(endpoint) else None

    def has(self, endpoint: Endpoint) -> bool:
        version = endpoint.version or 0
        return version in self._files_loaded and not self.stamp(version)

    def keep_only(self, endpoints: Collection[Endpoint]) -> None:
        pass

    async def disconnect(self) -> None:
        backend, self._backend = self._backend, None
        if backend:
            await backend.close()

    def _stamp_on_disk(self, version: int) -> str:
        return stamp_of(self._folder / str(version)) if self._folder else ""
