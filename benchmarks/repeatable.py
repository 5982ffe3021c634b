"""What `repeatable` costs: `python -m benchmarks.repeatable [serve | train] [FLAGS]`.

Transitions a second by the clock, with and without it, in turns. The learner of `serve` takes no
time, so there play alone is measured.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.pipelines import COMMAND, serving
from diplo_gen import GameStream, publish_version

_NB_ROUNDS, _NB_UPDATES, _NB_UNMEASURED = 3, 20, 5


def serve(folder: Path, *flags: str) -> list[tuple[int, float]]:
    """Returns the transitions read and the seconds, after each update."""
    subprocess.run([*COMMAND, "init-model", folder], check=True, capture_output=True)
    marks, nb_read = [], 0
    with (
        serving(f"--players=model:{folder}", "--update-phases=32", *flags) as server,
        GameStream(server.address) as stream,
    ):
        for version in range(2, _NB_UPDATES + 2):
            nb_read += sum(item.nb_transitions for item in stream.read_quota())
            marks.append((nb_read, time.monotonic()))
            with publish_version(folder, version, keep=3) as staging:
                shutil.copytree(folder / "1", staging, dirs_exist_ok=True)
            stream.commit()
            stream.new_version(version)
    return marks


def train(folder: Path, *flags: str) -> list[tuple[int, float]]:
    words = "--seed=1", f"--versions={_NB_UPDATES}", "--eval-every=0", "--http-port=0", *flags
    subprocess.run([*COMMAND, "train", "--out", folder, *words], check=True, capture_output=True)
    lines = map(json.loads, (folder / "learner/metrics.jsonl").read_text().splitlines())
    return [(line["transitions"], line["seconds"]) for line in lines if line["kind"] == "update"]


def main(name: str = "train", *flags: str) -> None:
    rates: dict[str, list[float]] = {"false": [], "true": []}
    for setting in [*rates] * _NB_ROUNDS:
        with tempfile.TemporaryDirectory() as scratch:
            play = {"serve": serve, "train": train}[name]
            marks = play(Path(scratch, "run"), f"--repeatable={setting}", *flags)
        (nb_before, start), (nb_after, end) = marks[_NB_UNMEASURED - 1], marks[-1]
        rates[setting].append((nb_after - nb_before) / (end - start))
        print(f"repeatable {setting}: {rates[setting][-1]:,.0f} transitions a second", flush=True)
    share = sum(rates["true"]) / sum(rates["false"])
    print(f"With repeatable, {name} keeps {share:.0%} of its throughput")


if __name__ == "__main__":
    main(*sys.argv[1:])
