"""The process of a local worker."""

import sys

from diplo_gen.generator.worker import work
from diplo_gen.processes import exit_with_parent, tune_memory

if __name__ == "__main__":
    exit_with_parent()
    tune_memory()
    work(sys.argv[1])
