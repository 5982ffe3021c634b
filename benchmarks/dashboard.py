"""What an open dashboard costs the generator: `python -m benchmarks.dashboard`.

One server plays on while a client, in turns, stays away and asks what the page asks, as often.
The cost is the CPU time that the server's own process gains in the open turns,
over that of all the generator's processes. Throughput is shown too, but is noisier than 3%.
"""

import argparse
import http.client
import statistics
import threading
import time
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.costs import cpu_of
from benchmarks.pipelines import Server, serving
from diplo_gen import ReplayClient

SECONDS_BETWEEN_LOADS = 2
ROUTES = ("/status", "/charts?span=recent")


class Turn(NamedTuple):
    seconds: float
    nb_phases: int
    server_cpu: float
    workers_cpu: float  # and the embedded model server's


def look(url: str, until: threading.Event) -> None:
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    while not until.wait(SECONDS_BETWEEN_LOADS):
        for route in ROUTES:
            connection.request("GET", route)
            reply = connection.getresponse()
            if reply.status != 200 or not reply.read():
                raise RuntimeError(f"{route} answered {reply.status}")


def take_turn(server: Server, replay: ReplayClient, url: str | None, seconds: float) -> Turn:
    def counters() -> Turn:
        own, nb_phases = cpu_of(server.process), replay.stats()["total_phases"]
        return Turn(time.monotonic(), nb_phases, own, server.cpu_seconds() - own)

    before, is_over = counters(), threading.Event()
    threading.Timer(seconds, is_over.set).start()
    if url:
        look(url, is_over)
    is_over.wait()
    return Turn(*(now - then for now, then in zip(counters(), before, strict=True)))


def measure(players: str, seconds: float, nb_rounds: int) -> str:
    flags = f"--players={players}", "--max-disk-gb=2", "--nb-transitions-per-update=1e15"
    with serving(*flags) as server, ReplayClient(server.address) as replay:
        take_turn(server, replay, server.url, seconds)  # Games must have ended, to be sampled.
        turns = [take_turn(server, replay, url, seconds) for url in [None, server.url] * nb_rounds]
    shut, opened = (Turn(*map(sum, zip(*turns[n::2], strict=True))) for n in (0, 1))
    usual = shut.server_cpu / shut.workers_cpu * opened.workers_cpu
    cost = (opened.server_cpu - usual) / (usual + opened.workers_cpu)
    rates = [turn.nb_phases / turn.seconds for turn in turns]
    changes = [after / before - 1 for before, after in zip(rates[::2], rates[1::2], strict=True)]
    error = statistics.stdev(changes) / nb_rounds**0.5
    return f"| {players} | {cost:.1%} | {statistics.mean(changes):+.1%} ± {error:.1%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", nargs="+", default=["random", "model"])
    parser.add_argument("--seconds", type=float, default=15, help="of a turn")
    parser.add_argument("--rounds", type=int, default=4, help="at least 2")
    given = parser.parse_args()
    print("| players | CPU time added | change in phases a second |\n|---|--:|--:|")
    for players in given.players:
        print(measure(players, given.seconds, max(2, given.rounds)), flush=True)


if __name__ == "__main__":
    main()
