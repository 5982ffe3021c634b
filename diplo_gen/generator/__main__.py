"""The process of a local worker."""

from diplo_gen.base.processes import run_as_child
from diplo_gen.generator.worker import work

if __name__ == "__main__":
    run_as_child(work)
