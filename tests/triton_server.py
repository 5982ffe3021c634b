"""A real Triton. TRITON_VENV names an environment with nvidia-pytriton and onnxruntime."""

import os
import socket
import sys
import sysconfig
from pathlib import Path

from tests.model_servers import ServerProcess, free_ports

TRITON_VENV = os.environ.get("TRITON_VENV")


def triton_process(repository, scratch):
    """It follows the repository's versions. Enter it to wait for its port."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Triton runs only on loopback"
    python = "{}.{}".format(*sys.version_info)
    packages = Path(TRITON_VENV, f"lib/python{python}/site-packages")
    triton = packages / "pytriton/tritonserver"
    # The package keeps a stub for each Python apart from the backend that looks for it.
    backend = scratch / "backends/python"
    backend.mkdir(parents=True)
    stubs = (triton / "python_backend_stubs" / python).iterdir()
    for file in (*(triton / "backends/python").iterdir(), *stubs):
        (backend / file.name).symlink_to(file)
    (port,) = free_ports(1)
    words = [
        triton / "bin/tritonserver",
        *(f"--model-repository={repository}", f"--backend-directory={backend.parent}"),
        *("--grpc-address=127.0.0.1", f"--grpc-port={port}"),
        *("--allow-http=false", "--allow-metrics=false", "--exit-timeout-secs=5"),
        *("--model-control-mode=poll", "--repository-poll-secs=1"),
        "--backend-config=python,shm-default-byte-size=4194304",
    ]
    libraries = packages / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")
    environment = os.environ | {
        "PATH": f"{TRITON_VENV}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        "PYTHONDONTWRITEBYTECODE": "1",  # Triton would take a cache for a change of the version.
    }
    return ServerProcess(words, port, port, env=environment)
