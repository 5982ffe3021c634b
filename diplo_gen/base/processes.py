"""Child processes that never outlive their parent.

They are started with `python -m`, not with multiprocessing: that would import the caller's main
module again in each child, and with it whatever framework the caller's learner uses.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import math
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from diplo_gen.base.errors import InputError, RunError

_CHILD_DEFAULTS = {
    # Idle threads of these libraries spin, and the children already fill the cores.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}


def import_for_good(name: str) -> ModuleType:
    """For a process's main work. Collections would go through all that it imports, for nothing."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def tune_memory() -> None:
    """For processes that are all ours, once their modules are imported."""
    gc.freeze()  # Collections need not go through those modules again and again.
    # glibc would hand each large buffer back to the kernel, and fault it in again for the next.
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(mmap_threshold, 32 << 20)
        set_option(trim_threshold, 64 << 20)
        set_option(top_pad, 64 << 20)  # A thread's spare heap is kept by this, not by the above.


def interrupt_on_sigterm() -> None:
    """Has SIGTERM raise KeyboardInterrupt, as Ctrl-C does, and sees that neither is lost.

    Python drops an exception that is raised in a finaliser, such as the one that unloads a model.
    """

    def signal_again(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            report_dropped(dropped)
            return
        # Later, since one that came now would be raised in this hook, and dropped too.
        timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM))
        timer.daemon = True
        timer.start()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report_dropped, sys.unraisablehook = sys.unraisablehook, signal_again


def count_cores() -> int:
    """Those that this process may run on, or fewer if its cgroup has a CPU quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    nb_cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return math.ceil(min(nb_cores, cpu_quota()))


def cpu_quota(root: Path = Path("/")) -> float:
    """In cores: the least of this process's cgroup and those above it, of version 1 or 2."""
    # In a container the mount is the container's own cgroup, whatever path is listed for it.
    mount, groups, quotas = root / "sys/fs/cgroup", {Path()}, [math.inf]
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                groups |= {own, *own.parents}
    for group in groups:
        old = [mount / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in ([mount / group / "cpu.max"], old):
            with contextlib.suppress(OSError, ValueError):  # No limit is "max", or -1.
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0 and period > 0:
                    quotas.append(quota / period)
    return min(quotas)


def allow_more_files() -> int:
    """Raises this process's limit on open files as far as it may, and returns it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = max(soft, 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536))
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    return most


def import_path() -> list[str]:
    """This process's, for one that may run in another folder."""
    return [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100


class Child:
    """A process that runs `python -m module`, where that module calls `run_as_child`.

    The two exchange JSON lines over the child's standard input: first what it is `given`, which is
    not an argument because other users could read a token there, and then messages both
    ways. Ctrl-C does not reach it, and it ends by itself if this process dies.
    """

    def __init__(self, module: str, given: object, output: int | IO[Any] | None = None) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module],
                env={**_CHILD_DEFAULTS, **os.environ, "PYTHONPATH": os.pathsep.join(import_path())},
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._socket, self._reports = ours, ours.makefile("rb")
        self.send(given)

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # The reader of its reports sees that it is gone.
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def read_report(self) -> dict[str, Any] | None:
        """Blocks. Returns None once the child is gone, and raises the error that ended it."""
        try:
            fields: dict[str, Any] = json.loads(self._reports.readline())
            if size := fields.get("payload"):
                fields["payload"] = self._reports.read(size)
        except (ConnectionError, ValueError):  # It was killed, or stopped here.
            return None
        if "error" in fields:
            raise (InputError if fields["is_users_mistake"] else RunError)(fields["error"])
        return None if size and len(fields["payload"]) < size else fields

    def stop(self, grace_seconds: float = 0) -> None:
        """Returns when it is gone. It is killed if it has not obeyed SIGTERM within the grace."""
        if grace_seconds:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(grace_seconds)
        self.process.kill()
        self.process.wait()
        self._reports.close()
        self._socket.close()


def run_as_child(main: Callable[[Any], object], on_message: Callable[[Any], object] = id) -> None:
    """The other end of `Child`. `main` takes what it was given, and `on_message` each later one."""

    def read_messages() -> None:
        with contextlib.suppress(ConnectionError, ValueError):
            for line in messages:
                on_message(json.loads(line))
        os._exit(0)

    def watch_parent() -> None:
        while os.getppid() == parent:  # A fork of the parent would keep the connection open.
            time.sleep(1)
        os._exit(0)

    parent, messages = os.getppid(), os.fdopen(os.dup(0), "rb")
    given = json.loads(messages.readline())
    for target in (read_messages, watch_parent):
        threading.Thread(target=target, daemon=True).start()
    tune_memory()
    try:
        main(given)
    except (InputError, RunError) as error:
        report(error=str(error), is_users_mistake=isinstance(error, InputError))


def report(payload: bytes = b"", **fields: object) -> None:
    """Sends the fields from a child to its parent's `read_report`. A payload goes as it is."""
    line = json.dumps(fields | ({"payload": len(payload)} if payload else {})).encode() + b"\n"
    with contextlib.suppress(ConnectionError), open(0, "wb", closefd=False) as parent:
        parent.write(line + payload)
