"""Makes a version that `diplo-gen train` wrote the bundled model, with the graph traced anew.

python scripts/bundle_model.py RUN/models/VERSION...

Several versions of one run give the mean of their weights, at the last one's temperature.
Run it with the oldest TensorFlow that setup.cfg allows: a server may not load a later one's graph.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

from diplo_gen.data.store.layout import read_manifest
from diplo_gen.data.targets.rewards import id_of_reward
from diplo_gen.models.embedded_server.model_folders import BUNDLED
from diplo_gen.models.network.export import Exporter, ValueMeaning, read_network

if __name__ == "__main__":
    folders = [Path(text) for text in sys.argv[1:]]
    networks = [read_network(folder) for folder in folders]
    network, hparams = networks[-1], read_manifest(folders[-1].parent.parent).hparams
    for name, weights in network.weights.items():
        weights.assign(np.mean([it.weights[name].numpy() for it in networks], axis=0))
    shutil.rmtree(BUNDLED["model-2"], ignore_errors=True)
    meaning = ValueMeaning(hparams["gamma"], id_of_reward(hparams["reward_fn"]))
    Exporter(network).export(BUNDLED["model-2"], meaning)
