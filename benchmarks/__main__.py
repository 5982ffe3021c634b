"""Measures the table of docs/benchmarks.md, in under five minutes on two quiet cores."""

import argparse

from benchmarks import pages, pipelines
from benchmarks.costs import OtherPrograms, measure
from benchmarks.rows import select


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, metavar="N", help="turns for each row")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", metavar="TEXT", help="rows whose title has this")
    choice.add_argument("--write", action="store_true", help="into that page and the README")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds should be 1 or more")
    if not (groups := select(arguments.only)):
        parser.error(f"no row's title has {arguments.only!r}")
    if arguments.write:
        pages.require_markers()

    conditions = pages.describe_conditions()
    print(f"{conditions}\n\n{pages.HEADER}", flush=True)
    pipelines.cache_bytecode()
    others = OtherPrograms()
    results = []
    for group in groups:
        measured = measure(group, arguments.rounds or group.nb_rounds)
        print(pages.format_rows(measured), flush=True)
        results += measured
    machine = pages.describe_machine(results, others.share())
    print(f"\n{machine}")
    if arguments.write:
        pages.write(f"{conditions}\n{machine}", results)


if __name__ == "__main__":
    main()
