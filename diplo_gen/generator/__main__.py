"""The process of a local worker."""

import logging

from diplo_gen.base.processes import run_as_child
from diplo_gen.generator.worker import work

if __name__ == "__main__":
    logging.basicConfig(format="diplo-gen: %(message)s")
    run_as_child(work)
