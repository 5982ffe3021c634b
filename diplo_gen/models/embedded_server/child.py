"""Runs the embedded model server as a child, so that TensorFlow stays out of this process."""

import logging
import secrets
import threading
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

from diplo_gen.base.dialling import PrivateAddress
from diplo_gen.base.errors import InputError, RunError, require_extra
from diplo_gen.base.files import unnamed_file
from diplo_gen.base.processes import Child
from diplo_gen.models.model_folders import (
    BUNDLED,
    check_base_path,
    check_model_path,
)

log = logging.getLogger(__name__)

ModelPaths = Mapping[str, Path]  # by name: one version, or a folder of versions

HEARTBEAT_SECONDS = 1.0
_MOST_FIRST_STARTS = 3
_LONGEST_PAUSE = 10.0  # between starts that fail
_DEATHS_TO_BLAME_A_VERSION = 2
_DEADLY = "the model server dies or hangs as it loads it"


class EmbeddedServerChild:
    """Owns the model server's process, and threads that start it again if it dies or hangs.

    Making it blocks until the models are loaded. If one has no version that loads, that raises
    InputError and leaves nothing behind, unless it `may_start_empty`. It serves each model's
    newest good version, and every version of the names in `all_versions`. Any thread may call it.
    """

    def __init__(
        self,
        models: ModelPaths,
        all_versions: Collection[str] = (),
        may_start_empty: bool = False,
        silence_seconds: float = 30.0,
    ) -> None:
        for name, path in models.items():
            if path in BUNDLED.values():
                require_extra("serving", "tensorflow", "the bundled network")
            elif name in all_versions:
                check_base_path(path)
            else:
                check_model_path(path)
        self._settings: dict[str, Any] = {
            "models": {name: str(path.absolute()) for name, path in models.items()},
            "all_versions": list(all_versions),
            "may_start_empty": list(models if may_start_empty else all_versions),
            "port": 0,
            "secret": secrets.token_urlsafe(),  # Any user of the machine can reach its port.
            "deadly": [],
            "deadly_cause": _DEADLY,
        }
        self.failures: dict[str, tuple[int, str]] = {}  # by model: the last version not to load
        self.device = ""
        self._silence_seconds, self._nb_silent_beats = silence_seconds, 0
        self._deaths: Counter[tuple[str, int, str]] = Counter()  # by the version being loaded
        self._error: Exception | None = None
        self._has_answered, self._is_closed = threading.Event(), threading.Event()
        self._child: Child | None = None
        self._starting = threading.Lock()
        for target in (self._keep_running, self._keep_watching):
            threading.Thread(target=target, daemon=True).start()
        try:
            self._has_answered.wait()
            if self._error:
                raise self._error
        except BaseException:
            self.close()
            raise

    @property
    def address(self) -> PrivateAddress:
        address = PrivateAddress(f"127.0.0.1:{self._settings['port']}")
        address.secret = self._settings["secret"]
        return address

    def reject(self, name: str, version: int, cause: str, seen_at: float) -> None:
        """Has the server go back to an earlier version, until this one's files change."""
        if child := self._child:
            child.send([name, version, cause, seen_at])

    def close(self) -> None:
        with self._starting:
            self._is_closed.set()
        if self._child:
            self._child.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _keep_running(self) -> None:
        nb_failed_starts = 0
        while not self._is_closed.wait(min(_LONGEST_PAUSE, nb_failed_starts / 2)):
            try:
                problem, nb_failed_starts = self._run_once(), 0
            except (InputError, RunError, OSError) as error:
                problem, nb_failed_starts = str(error), nb_failed_starts + 1
                is_final = isinstance(error, InputError) or nb_failed_starts == _MOST_FIRST_STARTS
                if is_final and not self._has_answered.is_set():
                    self._error = error
                    self._has_answered.set()
                    return
            if not self._is_closed.is_set():
                log.warning("%s; starting it again", problem)

    def _run_once(self) -> str:
        """Returns how the server ended. Raises an error if it never served."""
        with unnamed_file() as output:
            with self._starting:
                if self._is_closed.is_set():
                    return ""
                self._nb_silent_beats = 0
                self._child = child = Child(
                    "diplo_gen.models.embedded_server", self._settings, output
                )
            try:
                has_served = self._read_reports(child)
            finally:
                child.stop()
            if has_served:
                return f"the model server ended with status {child.process.returncode}"
            output.seek(max(0, output.seek(0, 2) - 2000))
            last_words = output.read().decode(errors="replace").strip()
            raise RunError(f"the embedded model server failed to start: {last_words or 'it died'}")

    def _read_reports(self, child: Child) -> bool:
        has_served, loading = False, None
        while fields := child.read_report():
            self._nb_silent_beats = 0
            match fields:
                case {"port": port}:
                    has_served, self._settings["port"] = True, port
                    self._settings["may_start_empty"] = list(self._settings["models"])
                    self._has_answered.set()
                case {"loading": [name, version, of_files]}:
                    loading = name, version, of_files
                case {"loaded": [name, version, device]}:
                    loading, self.device = None, device
                    if name in self.failures and self.failures[name][0] <= version:
                        del self.failures[name]
                case {"removed": [name, version]} if self.failures.get(name, (None,))[0] == version:
                    del self.failures[name]
                case {"failed": [name, version, cause]}:
                    loading, self.failures[name] = None, (version, f"it does not load: {cause}")
                case {"warning": warning}:
                    log.warning("model server: %s", warning)
        if loading:
            self._deaths[loading] += 1
            if self._deaths[loading] == _DEATHS_TO_BLAME_A_VERSION:
                self._settings["deadly"].append(loading)
                self.failures[loading[0]] = loading[1], _DEADLY
        return has_served

    def _keep_watching(self) -> None:
        """Counts beats, not seconds, so that a suspended machine loses no server."""
        while not self._is_closed.wait(HEARTBEAT_SECONDS):
            self._nb_silent_beats += 1
            if self._child and self._nb_silent_beats * HEARTBEAT_SECONDS > self._silence_seconds:
                log.warning(
                    "the model server has hung for %g s (see worker_timeout)", self._silence_seconds
                )
                self._nb_silent_beats = 0
                self._child.process.kill()
