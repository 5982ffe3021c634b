"""Drives diplo-gen from outside only, so that no change inside it calls for a change here."""

import contextlib
import json
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

PINS = Path(__file__).with_name("pins")
COMMAND = [sys.executable, "-P", "-m", "diplo_gen"]


def pinned_lines(name):
    lines = (PINS / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def diplo_gen(*words, cwd=None):
    """The output of a command that has to succeed."""
    result = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Served(NamedTuple):
    address: str
    url: str

    def get(self, route):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url + route, timeout=60) as reply:
            return reply.headers.get_content_type(), reply.read().decode()

    def status(self):
        return json.loads(self.get("/status")[1])

    def wait_for(self, condition):
        """Returns the first status that meets the condition."""
        deadline = time.monotonic() + 120
        while not condition(status := self.status()):
            assert time.monotonic() < deadline, status
            time.sleep(0.1)
        return status


@contextlib.contextmanager
def serving(folder, *flags):
    words = ["serve", "--out", folder, "--port=0", "--http-port=0", *flags]
    with subprocess.Popen([*COMMAND, *map(str, words)], stdout=subprocess.PIPE, text=True) as child:
        try:
            _, _, address, _, _, url, *_ = child.stdout.readline().split()
            yield Served(address, url)
        finally:
            child.terminate()
    assert child.returncode == 0
