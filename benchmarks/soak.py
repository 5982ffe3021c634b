"""A server and a PyTorch learner under faults: `python -m benchmarks.soak --minutes 30`.

The server, its worker and the learner are killed in turn. The learner comes back with another
number of loader workers, and at times from an earlier checkpoint. The exit status is 1 if a phase
is lost or repeated, if no update comes for a minute and a half, or if memory grows.
"""

import argparse
import contextlib
import itertools
import json
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.pipelines import COMMAND, children
from tests.onnx_models import write_player

_QUOTA, _NB_KEPT, _SECONDS_AN_UPDATE = 1500, 6, 1.0
_SECONDS_BETWEEN_FAULTS, _SECONDS_OF_STALL, _MOST_GROWTH = 12, 90, 1.15
_GAMES_TO_FINISH_IN = 400  # By then a game has been read to its end, unless some of it is lost.


def numbered(folder: Path) -> list[Path]:
    return sorted(
        (it for it in folder.iterdir() if it.name.isdecimal()), key=lambda it: int(it.name)
    )


def learn(folder: Path, address: str, nb_workers: int) -> None:
    """Its checkpoint has its own count: the next phase of each game that it has not finished."""
    from torch.utils.data import DataLoader

    from diplo_gen.pytorch import StreamDataset

    dataset = StreamDataset(address, batch_size=24, connect_timeout=_SECONDS_OF_STALL)
    latest = numbered(folder / "checkpoints")[-1]
    version, state = int(latest.name), json.loads(latest.read_text())
    next_phases = {int(number): phase for number, phase in state["next_phases"].items()}
    dataset.load_state_dict(state["stream"])
    nb_transitions = 0
    for batch in DataLoader(dataset, batch_size=None, num_workers=nb_workers):
        rows = zip(
            batch["game_ids"], batch["phase_ix"].tolist(), batch["done"].tolist(), strict=True
        )
        for game_id, phase_ix, is_last in rows:
            number = int(game_id.rpartition("-")[2])
            next_phases |= dict.fromkeys(range(state["nb_games"], number + 1), 0)
            state["nb_games"] = max(state["nb_games"], number + 1)
            if (due := next_phases.pop(number, None)) != phase_ix:
                sys.exit(f"game {number}: phase {phase_ix} came, and {due} was due")
            if not is_last:
                next_phases[number] = phase_ix + 1
            state["nb_phases"] += 1
        if min(next_phases, default=state["nb_games"]) < state["nb_games"] - _GAMES_TO_FINISH_IN:
            sys.exit(f"game {min(next_phases)} never went on")
        nb_transitions += int(batch["mask"].sum())
        if nb_transitions >= _QUOTA:
            time.sleep(_SECONDS_AN_UPDATE)
            nb_transitions, version = 0, version + 1
            state |= {"stream": dataset.state_dict(), "next_phases": next_phases}
            (folder / "new").write_text(json.dumps(state))
            (folder / "new").replace(folder / f"checkpoints/{version}")
            shutil.rmtree(folder / "models/staging", ignore_errors=True)
            write_player(folder / f"models/{version}", scale=random.random())
            dataset.commit()
            dataset.new_version(version)


class Soak:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.random = random.Random(1)
        self.faults: Counter[str] = Counter()
        write_player(folder / "models/1")
        (folder / "checkpoints").mkdir()
        first = {"stream": {"places": []}, "next_phases": {}, "nb_games": 0, "nb_phases": 0}
        (folder / "checkpoints/1").write_text(json.dumps(first))
        self.start_server()
        self.start_learner()

    def start_server(self) -> None:
        flags = f"--port={self.port} --http-port=0 --workers=1 --record=compact --max-nb-years=4"
        flags += f" --update-phases=4 --nb-transitions-per-update={_QUOTA} --max-disk-gb=0.02"
        words = ["serve", "--out", self.folder / "run", f"--players=model:{self.folder}/models"]
        self.server = psutil.Popen([*COMMAND, *words, *flags.split()], stdout=subprocess.DEVNULL)

    def start_learner(self) -> None:
        words = "--learner", self.folder, f"127.0.0.1:{self.port}", str(self.random.randint(0, 3))
        self.learner = psutil.Popen([sys.executable, "-m", "benchmarks.soak", *words])

    def cause(self, fault: str) -> None:
        self.faults[fault] += 1
        if fault == "worker":
            for worker in children(self.server, "generator"):
                worker.kill()
            return
        victim = self.server if fault == "server" else self.learner
        victim.kill()
        victim.wait()
        if fault == "rollback":
            for checkpoint in numbered(self.folder / "checkpoints")[2:][-3:]:
                checkpoint.unlink()
            last = int(numbered(self.folder / "checkpoints")[-1].name)
            for model in reversed(numbered(self.folder / "models")):
                if int(model.name) > last:
                    shutil.rmtree(model.rename(self.folder / "abandoned"))
        (self.start_server if fault == "server" else self.start_learner)()

    def prune(self) -> None:
        for checkpoint in numbered(self.folder / "checkpoints")[:-_NB_KEPT]:
            checkpoint.unlink()
        for model in numbered(self.folder / "models")[: -2 * _NB_KEPT]:
            shutil.rmtree(model)

    def run(self, seconds: float) -> str:
        """Returns what went wrong. The server lives through the last two thirds, to show a leak."""
        start = updated_at = fault_at = time.monotonic()
        faults = itertools.cycle(["server", "learner", "worker", "rollback"])
        sizes: list[int] = []
        latest, nb_updates, longest_wait = None, 0, 0.0
        while (now := time.monotonic()) < start + seconds:
            time.sleep(0.5)
            if self.server.poll() is not None or self.learner.poll() is not None:
                return "the server or the learner has ended"
            self.prune()
            if (newest := numbered(self.folder / "checkpoints")[-1]) != latest:
                latest, updated_at, nb_updates = newest, now, nb_updates + 1
            if (longest_wait := max(longest_wait, now - updated_at)) > _SECONDS_OF_STALL:
                return f"no update for {_SECONDS_OF_STALL} s"
            is_late = now > start + seconds / 3 and "server" in self.faults
            if is_late and now == updated_at:
                with contextlib.suppress(psutil.Error):
                    family = [self.server, *self.server.children()]
                    sizes.append(sum(process.memory_info().rss for process in family))
            if now == updated_at and now > fault_at + _SECONDS_BETWEEN_FAULTS and nb_updates > 3:
                self.cause(next(it for it in faults if not (is_late and it == "server")))
                fault_at, latest = now, numbered(self.folder / "checkpoints")[-1]
        if len(sizes) < 2:
            return "there were too few updates to judge; give it more minutes"
        early, late = (
            statistics.median(it) for it in (sizes[: len(sizes) // 2], sizes[len(sizes) // 2 :])
        )
        nb_phases = json.loads(latest.read_text())["nb_phases"]
        print(f"{nb_updates} updates, {nb_phases} phases each once; faults: {dict(self.faults)}")
        print(
            f"longest wait {longest_wait:.0f} s; memory {early / 1e6:.0f}, then {late / 1e6:.0f} MB"
        )
        return "memory has grown" if late > _MOST_GROWTH * early else ""

    def close(self) -> None:
        self.learner.kill()
        self.server.terminate()
        psutil.wait_procs([self.learner, self.server])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--learner", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if given := arguments.learner:
        learn(Path(given[0]), given[1], int(given[2]))
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Soak(Path(scratch))) as soak:
        sys.exit(soak.run(60 * arguments.minutes) or None)
