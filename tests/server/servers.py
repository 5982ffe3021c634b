"""A real `diplo-gen serve` for a test."""

import json
import urllib.error
import urllib.request

from diplo_gen import GameStream
from tests.commands import Background, children_of, wait_for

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
    given = {k: json.dumps(v) if isinstance(v, list) else v for k, v in (DEFAULTS | flags).items()}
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

    def health(self, **headers):
        try:
            return 200, self.get("/healthz", **headers)
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def model_server(self):
        return wait_for(lambda: children_of(self.process, "diplo_gen.models.embedded_server"))[0]

    def status(self):
        return json.loads(self.get("/status"))

    def wait_until_paused(self):
        """Returns the status once nothing more is on its way."""
        return wait_for(lambda: (status := self.status())["at_rest"] and status)

    def stream(self, kind="transitions", **options):
        stream = GameStream(self.address, kind=kind, **options)
        stream.server, stream.kind = self, kind
        return stream


def read_transitions(stream, count):
    items = []
    while count > 0:
        items.append(stream.read(timeout=60))
        count -= items[-1].nb_transitions
    return items


def drain(stream):
    """All that a stream gets until its server is at rest, where the server says that it ends."""
    end, items = stream.server.wait_until_paused()["offset"], []
    with stream.server.stream(name=None, kind="all", position=stream.position) as ahead:
        while ahead.offset < end:
            item = ahead.read(60)
            is_repeat = item.is_full_game and not item.nb_transitions
            wanted = {"all": True, "games": item.is_full_game, "transitions": not is_repeat}
            if wanted[stream.kind]:
                items.append(stream.read(60))
    return items


def count(items):
    return sum(item.nb_transitions for item in items)


def versions_in(items):
    played = [phase for it in items for phase in it.game.phases[it.game.start_phase_ix : -1]]
    return {version for phase in played for version in phase.model_versions.values()}


def phases_in(items):
    """Each new phase, as its game and its place there."""
    return [
        (item.game_id, item.game.first_phase_ix + ix)
        for item in items
        for ix in range(item.game.start_phase_ix, len(item.game.phases) - 1)
    ]
