"""Makes a version that `diplo-gen train` wrote the bundled model.

python scripts/bundle_model.py RUN/models/VERSION
"""

import sys
from pathlib import Path

import numpy as np

from diplo_gen.model.export import BUNDLED_WEIGHTS, read_network

if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    variables = read_network(Path(folder)).variables_by_name()
    np.savez(BUNDLED_WEIGHTS, **{name: variable.numpy() for name, variable in variables.items()})
