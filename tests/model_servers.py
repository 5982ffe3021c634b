"""A model server as a process: the binary that TF_MODEL_SERVER names, or else the embedded one."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from diplo_gen import InputError
from tests.commands import COMMAND, wait_for

IS_REAL = bool(os.environ.get("TF_MODEL_SERVER"))


def embedded_only(reason):
    return pytest.mark.skipif(IS_REAL, reason=f"not for TensorFlow Serving: {reason}")


def server_command():
    if not IS_REAL:
        return [*COMMAND, "model-server"]
    name = os.environ["TF_MODEL_SERVER"]
    binary = shutil.which(name) or pytest.exit(f"TF_MODEL_SERVER names no program: {name}")
    return [str(Path(binary).absolute())]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class ServerProcess(contextlib.AbstractContextManager):
    """Entering it waits for its ports, and raises InputError with the log if it ends instead."""

    def __init__(self, words, port, rest_port, **options):
        self.address = f"127.0.0.1:{port}"
        self.rest_port = rest_port
        self._ports = port, rest_port
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        environment = options.pop("env", os.environ) | {"TF_CPP_MIN_LOG_LEVEL": "0"}
        self.process = psutil.Popen(
            words, stdout=self._log, stderr=subprocess.STDOUT, env=environment, **options
        )

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            wait_for(lambda: self.process.poll() is not None or all(map(is_open, self._ports)))
            if self.process.poll() is not None:
                raise InputError(self.log)
            on_failure.pop_all()
        return self

    def __exit__(self, *exception):
        if self.process.poll() is None:
            self.process.terminate()  # Killing `docker run` would leave its container.
        self.process.wait(60)
        self._log.close()


def server_process(*flags):
    """On free ports. Write each flag as one word, `--name=value`: TensorFlow reads no other."""
    port, rest_port = free_ports(2)
    words = ["--model_name=player", f"--port={port}", f"--rest_api_port={rest_port}", *flags]
    values = dict(word.partition("=")[::2] for word in words)
    ports = int(values["--port"]), int(values["--rest_api_port"])
    return ServerProcess([*server_command(), *words], *ports)
