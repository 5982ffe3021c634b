"""The services of docker/compose.yaml as local processes."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.commands import COMMAND, ROOT, Background, wait_for
from tests.model_servers import ServerProcess, free_ports, server_command

DOCKER = ROOT / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
_PORTS = ("8500", "8501", "8600", "8601")


class Containers:
    """Runs each service here: a mount is a folder, and every host is loopback on a free port."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        (folder / "tmp").mkdir()
        server = folder / "bin/tensorflow_model_server"
        server.parent.mkdir()
        server.write_text(f'#!/bin/sh\nexec {shlex.join(server_command())} "$@"\n')
        server.chmod(0o755)
        for file in shutil.copytree(ROOT / "serving", folder / "serving").glob("*.config"):
            file.write_text(self._translate("serving", file.read_text()))

    def _mounts(self, name):
        for mount in SERVICES[name]["volumes"]:
            is_short = isinstance(mount, str)
            source, target = (
                mount.split(":")[:2] if is_short else (mount["source"], mount["target"])
            )
            (self.folder / Path(source).name).mkdir(exist_ok=True)
            yield target, str(self.folder / Path(source).name)

    def _translate(self, name, text):
        places = dict(self._mounts(name))
        text = re.sub(r"\$\{\w+:-(.*?)}", r"\1", text).replace("$$", "$")
        text = re.sub(r"\b8[56]0[01]\b", lambda port: str(self.ports[port[0]]), text)
        text = re.sub(r"0\.0\.0\.0|\b(serving|generator)(?=:\d)", "127.0.0.1", text)
        # A KeyError here is a path that the service has not mounted.
        return re.sub(r"(?<!\w)/(models|data|secrets|config)\b", lambda it: places[it[0]], text)

    def words(self, name, words=None):
        return [self._translate(name, word) for word in words or SERVICES[name]["command"]]

    def environment(self, name):
        given = SERVICES[name].get("environment", {})
        own = {key: self._translate(name, it) for key, it in given.items()}
        path = f"{self.folder / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        return os.environ | own | {"PATH": path, "TMPDIR": str(self.folder / "tmp")}

    def run_init(self):
        shell, flags, script = self.words("init")
        script = script.replace("diplo-gen ", " ".join([*COMMAND, ""]))
        subprocess.run([shell, flags, script], env=self.environment("init"), check=True)

    def start(self, name, *more):
        return Background(*self.words(name)[1:], *more, env=self.environment(name))

    @contextlib.contextmanager
    def serving(self, *more):
        """The model server, once it is healthy. Its base paths are in `folder`/models."""
        words = self.words("serving", SERVICES["serving"]["entrypoint"]) + self.words("serving")
        words += ["--model_config_file_poll_wait_seconds=1", *more]  # It then starts sooner.
        ports = self.ports["8500"], self.ports["8501"]
        with ServerProcess(words, *ports, env=self.environment("serving")) as server:
            wait_for(lambda: self.is_healthy("serving"))
            yield server

    def is_healthy(self, name):
        words = ["sh", "-c", *self.words(name, SERVICES[name]["healthcheck"]["test"][1:])]
        return (
            subprocess.run(words, env=self.environment(name), capture_output=True).returncode == 0
        )
