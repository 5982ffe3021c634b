"""Makes a version that `diplo-gen train` wrote the bundled model, with the graph traced anew.

python scripts/bundle_model.py RUN/models/VERSION

Run it with the oldest TensorFlow that setup.cfg allows: a server may not load a later one's graph.
"""

import shutil
import sys
from pathlib import Path

from diplo_gen.models.embedded_server.model_folders import BUNDLED_VERSION
from diplo_gen.models.network.export import Exporter, read_network

if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    network = read_network(Path(folder))
    shutil.rmtree(BUNDLED_VERSION)
    Exporter(network).export(BUNDLED_VERSION)
