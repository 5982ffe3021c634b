"""The process of a local worker."""

import sys

from diplo_gen.generator.worker import work
from diplo_gen.processes import exit_with_parent

if __name__ == "__main__":
    exit_with_parent()
    work(sys.argv[1])
