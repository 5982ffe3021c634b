"""Makes a version that `diplo-gen train` wrote the bundled model, with the graph traced anew.

python scripts/bundle_model.py RUN/models/VERSION

Run it with the oldest TensorFlow that setup.cfg allows: a server may not load a later one's graph.
"""

import shutil
import sys
from pathlib import Path

from diplo_gen.data.store.layout import read_manifest
from diplo_gen.data.targets.rewards import id_of_reward
from diplo_gen.models.embedded_server.model_folders import BUNDLED
from diplo_gen.models.network.export import Exporter, ValueMeaning, read_network

if __name__ == "__main__":
    (folder,) = map(Path, sys.argv[1:])
    network, hparams = read_network(folder), read_manifest(folder.parent.parent).hparams
    shutil.rmtree(BUNDLED["model"], ignore_errors=True)
    meaning = ValueMeaning(hparams["gamma"], id_of_reward(hparams["reward_fn"]))
    Exporter(network).export(BUNDLED["model"], meaning)
