"""What fresh decisions cost: `python -m benchmarks.freshness [FLAGS OF serve]`.

The README's learner, whose update takes no time, with the games in play that follow from the quota
and with 256 for each worker. The lag is read from the records.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.costs import print_row
from benchmarks.pipelines import COMMAND, serving
from diplo_gen import GameStream, make_batch, publish_version

_NB_UPDATES, _NB_MEASURED = 24, 12


def measure(models: Path, *flags: str) -> tuple[float, int, float]:
    """Returns the mean lag, the worst, and the transitions a second."""
    subprocess.run([*COMMAND, "init-model", models], check=True, capture_output=True)
    lags, seconds = [], []
    with (
        serving(f"--players=model:{models}", *flags) as server,
        GameStream(server.address) as stream,
    ):
        for version in range(1, _NB_UPDATES + 1):
            start = time.monotonic()
            items = stream.read_quota()
            seconds.append(time.monotonic() - start)
            batch = make_batch(items)
            lags.append(version - batch.versions[batch.mask])
            with publish_version(models, version + 1, keep=3) as folder:
                shutil.copytree(models / "1", folder, dirs_exist_ok=True)
            stream.commit()
            stream.new_version(version + 1)
    settled = np.concatenate(lags[-_NB_MEASURED:])
    return settled.mean(), max(map(np.max, lags)), len(settled) / sum(seconds[-_NB_MEASURED:])


if __name__ == "__main__":
    print("| flags | mean lag | worst lag | transitions a second |\n|---|--:|--:|--:|")
    for setting in ([], ["--gamma=0.975"], ["--games-per-worker=256"]):
        with tempfile.TemporaryDirectory() as scratch:
            mean, worst, rate = measure(Path(scratch, "models"), *setting, *sys.argv[1:])
        print_row(" ".join(setting) or "none", f"{mean:.1f}", worst, f"{rate:,.0f}")
