"""Start strategies against `beginning`, with random players and compact records.

python -m benchmarks.starts FOLDER    # of 100,000 expert games; made if it is not there
"""

import json
import sys
from pathlib import Path

from benchmarks import pipelines
from benchmarks.costs import Cost, print_row, rate_of

_KINDS = ["beginning", "uniform", "backplay", "random_opening", "own_games"]
_BACKPLAY_CENTERS = 4  # Nobody gets near the usual 16 in the experts' two years.
STRATEGIES = {kind: [{"kind": kind}] for kind in _KINDS[:-1]} | {
    "uniform, filtered": [{"kind": "uniform", "years": [1902, 1902], "phase_types": "M"}],
    "all five kinds": [{"kind": kind} for kind in _KINDS],
}


def main(experts: Path) -> None:
    def play(entries: list[dict], num_games: int) -> Cost:
        flags = "--players=random", "--record=compact", f"--expert-dataset={experts}"
        flags += (f"--backplay-centers={_BACKPLAY_CENTERS}",)
        return pipelines.run(num_games, *flags, f"--start-strategy={json.dumps(entries)}")

    if not experts.exists():
        pipelines.fill_with_short_games(experts, 100_000)
    rounds = [{name: play(it, 3000) for name, it in STRATEGIES.items()} for _ in range(2)]
    print("| | of `beginning`'s speed | start-up, s | memory, MB |\n|---|--:|--:|--:|")
    for name, entries in STRATEGIES.items():
        own, plain = ([costs[it] for costs in rounds] for it in (name, "beginning"))
        share, largest = rate_of(own) / rate_of(plain), max(it.memory for it in own)
        print_row(name, f"{share:.0%}", f"{play(entries, 1).seconds:.1f}", f"{largest / 1e6:.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
