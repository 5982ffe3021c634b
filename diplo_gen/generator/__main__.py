"""The process of a local worker."""

import logging

from diplo_gen.base.processes import import_for_good, run_as_child

if __name__ == "__main__":
    logging.basicConfig(format="diplo-gen: %(message)s")
    run_as_child(import_for_good("diplo_gen.generator.worker").work)
