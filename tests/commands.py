"""Runs diplo-gen as a user would."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
# -P keeps the checkout's sources from hiding an installed package.
COMMAND = [sys.executable, "-P", "-m", "diplo_gen"]


def diplo_gen(*words, **options):
    options = {"capture_output": True, "text": True, "cwd": ROOT, "timeout": 240} | options
    return subprocess.run([*COMMAND, *map(str, words)], **options)


def wait_for(condition, seconds=90):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def children_of(process, module):
    """The children of a psutil process that run `python -m module`."""
    found = []
    for child in process.children():
        with contextlib.suppress(psutil.Error):
            if module in child.cmdline():
                found.append(child)
    return found


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def wait_until_idle(processes, unless=lambda: False):
    """A process that polls or plays never gets there, and a busy machine only delays it."""

    def is_idle():
        before = cpu_seconds(processes)
        time.sleep(0.3)
        are_asleep = all(process.status() == psutil.STATUS_SLEEPING for process in processes)
        return are_asleep and cpu_seconds(processes) == before

    wait_for(lambda: unless() or is_idle())


class Background:
    """A command that is killed on leaving the block."""

    def __init__(self, *words, **options):
        self._errors = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = psutil.Popen(
            [*COMMAND, *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            start_new_session=True,
            **{"cwd": ROOT} | options,
        )

    @property
    def errors(self):
        return Path(self._errors.name).read_text()

    def read_line(self):
        line = self.process.stdout.readline()
        assert line, self.errors
        return line.strip()

    def workers(self):
        return children_of(self.process, "diplo_gen.generator")

    def finish(self, seconds=120):
        """Waits for the end, and returns the exit status and the rest of the output."""
        output = self.process.communicate(timeout=seconds)[0]
        return self.process.returncode, output

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self._errors.close()
