"""Starts the embedded model server as a child, so that TensorFlow stays out of this process."""

import logging
import shutil
import tempfile
import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Self

from diplo_gen.base.errors import InputError, RunError, require_extra
from diplo_gen.base.processes import Child
from diplo_gen.models.embedded_server.model_folders import (
    BUNDLED_VERSION,
    check_base_path,
    check_model_path,
    is_version_folder,
)

log = logging.getLogger(__name__)

# By name: one version, a folder of versions, or None for the bundled network.
ModelPaths = Mapping[str, Path | None]


class EmbeddedServerChild:
    """Owns the model server's process, and a temporary folder with links to single versions.

    Making it blocks until the models are loaded. If one cannot be, that raises InputError and
    leaves nothing behind. It serves each model's newest version, and every version of the names
    in `all_versions`, whose folders may start empty. Its user calls `revive` from time to time.
    """

    def __init__(self, models: ModelPaths, all_versions: Collection[str] = ()) -> None:
        self._all_versions = list(all_versions)
        for name, path in models.items():
            if path is None:
                require_extra("serving", "tensorflow", "the bundled network")
            elif name in all_versions:
                check_base_path(path)
            else:
                check_model_path(path)
        self._folder = Path(tempfile.mkdtemp(prefix="diplo-gen-models-"))
        self._base_paths = {name: self._base_path(name, path) for name, path in models.items()}
        self._port = 0
        self._launch()
        try:
            self._has_answered.wait()
            self._raise_if_failed()
        except BaseException:
            self.close()
            raise

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self._port}"

    def revive(self) -> None:
        """Starts the server again, on the same port, if it has died. Does not wait for it."""
        if (status := self._child.process.poll()) is None or self._reader.is_alive():
            return
        try:
            self._raise_if_failed()
        except InputError as error:
            raise RunError(str(error)) from None
        log.warning("the model server died with status %d; restarting it", status)
        self._child.stop()
        self._launch()

    def close(self) -> None:
        self._child.stop()
        shutil.rmtree(self._folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _base_path(self, name: str, path: Path | None) -> str:
        path = path or BUNDLED_VERSION
        if not is_version_folder(path):
            return str(path.absolute())
        link = self._folder / name / (path.name if path.name.isdecimal() else "1")
        link.parent.mkdir()
        link.symlink_to(path.absolute())
        return str(link.parent)

    def _launch(self) -> None:
        settings = {
            "folder": str(self._folder),
            "port": self._port,
            "models": self._base_paths,
            "all_versions": self._all_versions,
        }
        self._has_answered = threading.Event()
        self._is_serving = False
        self._error = ""
        with (self._folder / "output").open("wb") as output:
            self._child = Child("diplo_gen.models.embedded_server", settings, output)
        self._reader = threading.Thread(target=self._read_reports, daemon=True)
        self._reader.start()

    def _read_reports(self) -> None:
        try:
            while fields := self._child.read_report():
                if "port" in fields:
                    self._port, self._is_serving = fields["port"], True
                    self._has_answered.set()
                else:
                    log.warning("model server: %s", fields["warning"])
        except InputError as error:
            self._error = str(error)
        self._has_answered.set()

    def _raise_if_failed(self) -> None:
        if self._error:
            raise InputError(self._error)
        if not self._is_serving:
            last_lines = (self._folder / "output").read_text(errors="replace").splitlines()[-20:]
            raise RunError("\n".join(["the embedded model server failed to start:", *last_lines]))
