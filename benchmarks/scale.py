"""At ten times the usual size, does anything slow down or grow?

python -m benchmarks.scale games | folder | long [--minutes 30]
"""

import argparse
import itertools
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import free_model, loops, pipelines
from benchmarks.costs import Cost, print_row, rate_of, time_loop
from benchmarks.pipelines import COMMAND, serving
from diplo_gen import GameStream, ReplayClient, as_hparams
from diplo_gen.data.store.replay import Windows, sample_entries
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.data.store.run_reader import GameFilter, GameFinder, RunReader

_NB_STRETCHES = 6
_DISK_BUDGET_GB = 0.3


def games_in_play(_: argparse.Namespace) -> None:
    """The same games of a free model, which is not counted, on one worker."""
    print("| games a worker | CPU-µs a phase | memory, MB |\n|--:|--:|--:|")
    for games in (256, 2560, 2560, 256):
        with free_model.served() as flag:
            cost = pipelines.run(2560, flag, "--workers=1", f"--games-per-worker={games}")
        microseconds = 1e6 * cost.cpu_seconds / cost.nb_phases
        print_row(f"{games:,}", f"{microseconds:.0f}", f"{cost.memory / 1e6:.0f}")


def large_folder(_: argparse.Namespace) -> None:
    """Compact two-year games of random players: played, then imported into another folder."""
    print("| games | play, CPU-µs a phase | import, CPU-µs a phase | open, ms |", end="")
    print(" sample 64, ms | a filtered page of the viewer, ms |\n|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folders = {size: Path(scratch, str(size)) for size in (10_000, 100_000)}
        filling = {size: _time_filling(path, size) for size, path in folders.items()}
        # The folders take turns, since a machine's speed drifts by more than their size may matter.
        turns = [
            {size: _time_reading(path, seed) for size, path in folders.items()}
            for seed in range(50)
        ]
    for size in folders:
        reading = map(statistics.median, zip(*(turn[size] for turn in turns), strict=True))
        print_row(f"{size:,}", *(f"{figure:.1f}" for figure in (*filling[size], *reading)))


def _time_filling(path: Path, num_games: int) -> list[float]:
    """CPU-µs a phase to play the games, and to import them into `path`."""
    return [1e6 / rate_of([cost]) for cost in pipelines.fill_with_short_games(path, num_games)]


def _time_reading(path: Path, seed: int) -> list[float]:
    """CPU-ms to open the folder, to sample from it, and to filter it."""
    clocks = [time.process_time()]
    with RunFolder(path) as folder:
        clocks.append(time.process_time())
        for entry in sample_entries(folder.index, Windows(folder).ranks(0, 0), 64, seed):
            folder.read(entry)
        clocks.append(time.process_time())
    GameFinder(RunReader(path)).page(GameFilter(leader="FRANCE"))
    clocks.append(time.process_time())
    return [1e3 * (end - start) for start, end in itertools.pairwise(clocks)]


def long_serve(given: argparse.Namespace) -> None:
    """The bundled model, with a learner that publishes a copy of it after each quota."""
    print("| minute | version | multiple | server, MB | workers, MB |", end="")
    print(" model server, MB | most on disk, MB |\n|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        models, out = Path(scratch, "models"), Path(scratch, "run")
        subprocess.run([*COMMAND, "init-model", models], check=True, capture_output=True)
        flags = f"--players=model:{models}", f"--max-disk-gb={_DISK_BUDGET_GB}"
        with (
            serving(*flags, out=out) as server,
            GameStream(server.address) as stream,
            ReplayClient(server.address) as replay,
        ):
            versions, start, before = (
                itertools.count(2),
                time.monotonic(),
                Cost(0, server.cpu_seconds()),
            )
            for stretch in range(1, _NB_STRETCHES + 1):
                minute, most_on_disk, peer = stretch * given.minutes / _NB_STRETCHES, 0, []
                while time.monotonic() < start + 60 * minute:
                    pipelines.read_quota(stream, as_hparams(None).nb_transitions_per_update)
                    peer.append(time_loop(loops.mila, seconds=1))
                    time.sleep(given.step_seconds)
                    _publish_copy(models, version := next(versions))
                    stream.commit()
                    stream.new_version(version)
                    most_on_disk = max(most_on_disk, _size_of(out))
                now = Cost(replay.stats()["total_phases"], server.cpu_seconds())
                rate = (now.nb_phases - before.nb_phases) / (now.cpu_seconds - before.cpu_seconds)
                sizes, before = [*_memory_of(server.process), most_on_disk], now
                megabytes = [f"{size / 1e6:.0f}" for size in sizes]
                print_row(f"{minute:g}", version, f"{rate / rate_of(peer):.1f}", *megabytes)


def _publish_copy(models: Path, version: int) -> None:
    shutil.copytree(models / str(version - 1), models / "staging").rename(models / str(version))
    shutil.rmtree(models / str(version - 3), ignore_errors=True)


def _size_of(folder: Path) -> int:
    return 1024 * int(subprocess.run(["du", "-sk", folder], capture_output=True).stdout.split()[0])


def _memory_of(server: psutil.Process) -> list[int]:
    groups = [
        [server],
        *(pipelines.children(server, name) for name in ("generator", "models.embedded_server")),
    ]
    sizes = [[process.memory_info() for process in group] for group in groups]
    # Without the pages of mapped files, which the system takes and gives back as it likes.
    return [sum(size.rss - size.shared for size in group) for group in sizes]


CHECKS = {"games": games_in_play, "folder": large_folder, "long": long_serve}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--minutes", type=float, default=30, help="of the check `long`")
    parser.add_argument("--step-seconds", type=float, default=5, help="of its learner's rest")
    arguments = parser.parse_args()
    CHECKS[arguments.check](arguments)
