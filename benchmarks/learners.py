"""What a learner's tools cost.

python -m benchmarks.learners shards | priorities | peak
python -m benchmarks.learners epoch FOLDER    # of 100,000 games; made if it is not there
"""

import asyncio
import contextlib
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks import pipelines
from benchmarks.costs import Cost, cpu_of, rate_of
from diplo_gen import GameDataset, GameStream, ReplayClient, generate_trajectory, make_batch
from diplo_gen.data.game_files.stored_games import StoredGames
from diplo_gen.data.store.run_reader import GameFilter

_RANDOM = "--players=random", "--record=compact", "--update-phases=32"


def shards() -> None:
    def read(nb_shards: int) -> Cost:
        with pipelines.serving(*_RANDOM) as server, contextlib.ExitStack() as stack:
            enter, address = stack.enter_context, server.address
            streams = [enter(GameStream(address, shard=(i, nb_shards))) for i in range(nb_shards)]
            threads, replay = enter(ThreadPoolExecutor(nb_shards)), enter(ReplayClient(address))
            before = cpu_of(server.process)
            for version in range(1, 31):
                # Ranks take each step at the same time.
                list(threads.map(GameStream.read_quota, streams))
                list(threads.map(GameStream.commit, streams))
                list(threads.map(GameStream.new_version, streams, [version] * nb_shards))
            return Cost(replay.stats()["total_phases"], cpu_of(server.process) - before)

    one, four = zip(*((read(1), read(4)) for _ in range(3)), strict=True)
    print(f"Four shards cost the server {rate_of(one) / rate_of(four):.2f} times one reader")


def priorities() -> None:
    seconds = {100_000: 0.0, 1_000_000: 0.0}
    with contextlib.ExitStack() as stack:
        replays = {}
        for size in seconds:
            server = stack.enter_context(pipelines.serving(*_RANDOM))
            replays[size] = replay = stack.enter_context(ReplayClient(server.address))
            with GameStream(server.address, name=None) as stream:
                while replay.stats()["total_phases"] < size:
                    stream.read_quota()
                    stream.new_version()
                stream.read_quota()  # Play is then at rest.
            replay.sample_stretches(1, by_priority=True)
        for seed in range(200):
            for size, replay in replays.items():
                start = time.monotonic()
                drawn = replay.sample_stretches(64, seed, by_priority=True)
                seconds[size] += time.monotonic() - start
                replay.update_priorities({it.key: 1 + it.key % 7 for it in drawn})
    for size, own in seconds.items():
        print(f"64 stretches by priority from {size:,} phases: {own * 5:.1f} ms")


def _peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def peak() -> None:
    for_zlib = {"hparams": {"seed": 1}, "output_format": "zlib"}
    game = asyncio.run(generate_trajectory(["random"], None, None, **for_zlib))
    before = psutil.Process().memory_info().rss
    size = sum(array.nbytes for array in make_batch([game] * 300).as_dict().values())
    print(
        f"make_batch peaks at {(_peak_bytes() - before) / size:.2f} times its {size / 1e6:.0f} MB"
    )


def epoch(folder: str) -> None:
    if not Path(folder).exists():
        pipelines.fill_with_short_games(Path(folder), 100_000)
    start = time.process_time()
    nb_phases = sum(map(len, GameDataset(folder).batches(256, shuffle=True, seed=0)))
    shuffled, most = Cost(nb_phases, time.process_time() - start), _peak_bytes()
    stored = StoredGames([Path(folder)], None, GameFilter())
    games, start = [stored.read(place) for place in range(len(stored))], time.process_time()
    nb_phases = sum(len(make_batch(games[it : it + 1000])) for it in range(0, len(games), 1000))
    share = rate_of([shuffled]) / rate_of([Cost(nb_phases, time.process_time() - start)])
    print(f"A shuffled epoch runs at {share:.0%} of make_batch, in {most / 1e6:.0f} MB")


if __name__ == "__main__":
    {it.__name__: it for it in (shards, priorities, peak, epoch)}[sys.argv[1]](*sys.argv[2:])
