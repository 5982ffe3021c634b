"""Writes the pins again for a release: python -m tests.released.snapshot

It refuses, and writes nothing, if a pin would go that the release's changelog does not name.
"""

import re
import sys
import tempfile
from pathlib import Path

from diplo_gen import __version__
from tests.released import describing, names
from tests.released.commands import PINS, diplo_gen, pinned_lines

CHANGELOG = Path(__file__).resolve().parents[2] / "CHANGELOG.md"


def newest_changes(version):
    heading, _, text = CHANGELOG.read_text().split("\n## ")[1].partition("\n")
    return text if heading.split()[0] == version else ""


def unannounced(gone, changes):
    """A line goes by its flag, or by the last part of its name."""
    words = set(re.findall(r"[\w-]+", changes))

    def name_of(line):
        flag = re.search(r"--[\w-]+", line)
        return flag[0] if flag else re.findall(r"[\w-]+", line.split()[0])[-1]

    return [line for line in gone if name_of(line) not in words]


def holds(line):
    try:
        names.check_name(line)
    except Exception:
        return False
    return True


def main():
    if not (changes := newest_changes(__version__)):
        sys.exit(f"{CHANGELOG.name} does not start with the changes of {__version__}")
    pinned = pinned_lines("python.txt")
    kept = filter(holds, (line.partition(" | ")[0] for line in pinned))
    fresh = {
        "python.txt": map(names.describe_name, sorted({*kept, *names.public_expressions()})),
        "flags.txt": list(describing.describe_flags()),
        "grpc.txt": list(describing.describe_protos()),
        "version.txt": [__version__],
    }
    gone = [line for line in pinned if not holds(line)]
    for name in ("flags.txt", "grpc.txt"):
        gone += sorted(set(pinned_lines(name)) - set(fresh[name]))
    if missing := unannounced(gone, changes):
        sys.exit("\n".join([f"{CHANGELOG.name} does not name these breaks:", *missing]))

    for name, lines in fresh.items():
        heading = (PINS / name).read_text().splitlines()[0]
        (PINS / name).write_text("\n".join([heading, *lines]) + "\n")
    with tempfile.TemporaryDirectory() as scratch:
        experts = Path(scratch, "experts")
        diplo_gen("run", "--out", experts, *describing.EXPERTS.split())
        for path in describing.GOLDEN:
            lines = describing.record(
                path.read_text().splitlines()[0], experts, Path(scratch, path.stem)
            )
            path.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
