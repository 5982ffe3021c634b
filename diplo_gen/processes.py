"""Child processes that never outlive their parent.

They are started with `python -m`, not with multiprocessing: that would import the caller's main
module again in each child, and with it whatever framework the caller's learner uses.
"""

import ctypes
import gc
import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import IO, Any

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


def start_child(
    module: str,
    arguments: Sequence[str],
    stdout: int | None = None,
    stderr: IO[Any] | None = None,
) -> subprocess.Popen[bytes]:
    """Runs a module that calls `exit_with_parent`. Ctrl-C does not reach it."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env={**_CHILD_DEFAULTS, **os.environ, "PYTHONPATH": os.pathsep.join(import_path())},
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )


def stop_child(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.wait()
    if child.stdin:
        child.stdin.close()


def exit_with_parent(clean_up: Callable[[], object] = lambda: None) -> None:
    """In a child: ends the process as soon as the parent is gone, however it went."""

    def watch() -> None:
        # A fork of the parent keeps the pipe open, so the parent's id is watched too.
        while os.getppid() == parent and not select.select([0], [], [], 1.0)[0]:
            pass
        clean_up()
        os._exit(0)

    parent = os.getppid()
    threading.Thread(target=watch, daemon=True).start()
