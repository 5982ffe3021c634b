"""Child processes that never outlive their parent.

They are started with `python -m`, not with multiprocessing: that would import the caller's main
module again in each child, and with it whatever framework the caller's learner uses.
"""

import contextlib
import ctypes
import gc
import json
import os
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO, Any

from diplo_gen.base.errors import InputError, RunError

_CHILD_DEFAULTS = {
    # Idle threads of these libraries spin, and the children already fill the cores.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}


def tune_memory() -> None:
    """For processes that are all ours, once their modules are imported."""
    gc.freeze()  # Collections need not go through those modules again and again.
    # glibc would hand each large buffer back to the kernel, and fault it in again for the next.
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(mmap_threshold, 32 << 20)
        set_option(trim_threshold, 64 << 20)
        set_option(top_pad, 64 << 20)  # A thread's spare heap is kept by this, not by the above.


def count_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def import_path() -> list[str]:
    """This process's, for one that may run in another folder."""
    return [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100


class Child:
    """A process that runs `python -m module`, where that module calls `run_as_child`.

    The two exchange JSON lines over the child's standard input: first what it is `given`, which is
    not an argument because other users could read a token there, and then its reports. Ctrl-C does
    not reach it, and it ends by itself if this process dies.
    """

    def __init__(self, module: str, given: object, output: int | IO[Any] | None = None) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module],
                env={**_CHILD_DEFAULTS, **os.environ, "PYTHONPATH": os.pathsep.join(import_path())},
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            ours.sendall(json.dumps(given).encode() + b"\n")
            self._reports = ours.makefile("rb")

    def read_report(self) -> dict[str, Any] | None:
        """Blocks. Returns None once the child is gone, and raises the error that ended it."""
        line = b""
        with contextlib.suppress(ConnectionError, ValueError):  # It was killed, or stopped here.
            line = self._reports.readline()
        fields = json.loads(line) if line.endswith(b"\n") else None
        if fields and "error" in fields:
            raise (InputError if fields["is_users_mistake"] else RunError)(fields["error"])
        return fields

    def stop(self, grace_seconds: float = 0) -> None:
        """Returns when it is gone. It is killed if it has not obeyed SIGTERM within the grace."""
        if grace_seconds:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(grace_seconds)
        self.process.kill()
        self.process.wait()
        self._reports.close()


def run_as_child(main: Callable[[Any], object], clean_up: Callable[[Any], object] = id) -> None:
    """The other end of `Child`. Both functions take what the child was given."""

    def exit_with_parent() -> None:
        # A fork of the parent keeps the connection open, so the parent's id is watched too.
        while os.getppid() == parent and not select.select([0], [], [], 1.0)[0]:
            pass
        clean_up(given)
        os._exit(0)

    parent, given = os.getppid(), json.loads(sys.stdin.readline())
    threading.Thread(target=exit_with_parent, daemon=True).start()
    tune_memory()
    try:
        main(given)
    except (InputError, RunError) as error:
        report(error=str(error), is_users_mistake=isinstance(error, InputError))


def report(**fields: object) -> None:
    """Sends the fields from a child to its parent's `read_report`."""
    with contextlib.suppress(ConnectionError):
        os.write(0, json.dumps(fields).encode() + b"\n")
