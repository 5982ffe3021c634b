"""A real `diplo-gen serve` for a test."""

import json
import urllib.request

from diplo_gen import GameStream
from tests.commands import Background, wait_for

DEFAULTS = {
    "players": "random",
    "seed": 1,
    "max_nb_years": 5,
    "workers": 1,
    "games_per_worker": 8,
    "update_phases": 4,
    "nb_transitions_per_update": 1500,
    "port": 0,
    "http_port": 0,
}


def flags_for(folder, **flags):
    given = DEFAULTS | flags
    return ["serve", "--out", folder, *(f"--{k}={v}" for k, v in given.items() if v is not None)]


class Server(Background):
    def __init__(self, folder, popen=None, **flags):
        super().__init__(*flags_for(folder, **flags), **(popen or {}))
        words = self.read_line().split()
        self.address, self.url = words[2], words[5]
        self.port = int(self.address.rpartition(":")[2])

    def get(self, route, context=None, **headers):
        request = urllib.request.Request(self.url + route, headers=headers)
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        with urllib.request.build_opener(*handlers).open(request, timeout=30) as reply:
            return reply.read().decode()

    def status(self):
        return json.loads(self.get("/status"))

    def wait_until_paused(self):
        wait_for(lambda: self.status()["paused"])

    def stream(self, **options):
        return GameStream(self.address, **options)


def read_transitions(stream, count):
    items = []
    while count > 0:
        items.append(stream.read(timeout=60))
        count -= items[-1].nb_transitions
    return items


def drain(stream):
    """What is left of a stream whose server is paused."""
    return list(iter(lambda: stream.read(timeout=1), None))


def count(items):
    return sum(item.nb_transitions for item in items)
