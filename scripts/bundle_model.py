"""Makes versions that `diplo-gen train` wrote a bundled model, with the graph traced anew.

python scripts/bundle_model.py NAME RUN/models/VERSION...

Several versions of one run give the mean of their weights, at the last one's temperature.
With no version, the model keeps its weights and gets the graph of the present code.
Run it with the oldest TensorFlow that setup.cfg allows: a server may not load a later one's graph.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.models.network.export import Exporter, read_meaning, read_network

if __name__ == "__main__":
    target = BUNDLED[sys.argv[1]]
    folders = [Path(text) for text in sys.argv[2:]] or [target]
    networks, meaning = [read_network(folder) for folder in folders], read_meaning(folders[-1])
    for name, weights in networks[-1].weights.items():
        weights.assign(np.mean([it.weights[name].numpy() for it in networks], axis=0))
    shutil.rmtree(target, ignore_errors=True)
    Exporter(networks[-1]).export(target, meaning)
