"""Makes versions that `diplo-gen train` wrote a bundled model, with the graph traced anew.

Several versions of one run give the mean of their weights.
With no version, the model keeps its weights and gets the graph of the present code.
Run it with the oldest TensorFlow that setup.cfg allows: a server may not load a later one's graph.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.models.network.export import Exporter, read_meaning, read_network

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=BUNDLED)
    parser.add_argument("versions", nargs="*", type=Path, help="such as RUN/models/401")
    parser.add_argument("--temperature", type=float, help="the last version's if not given")
    args = parser.parse_args()
    target = BUNDLED[args.name]
    folders = args.versions or [target]
    networks, meaning = [read_network(folder) for folder in folders], read_meaning(folders[-1])
    for name, weights in networks[-1].weights.items():
        weights.assign(np.mean([it.weights[name].numpy() for it in networks], axis=0))
    if args.temperature:
        networks[-1].temperature.assign(args.temperature)
    shutil.rmtree(target, ignore_errors=True)
    Exporter(networks[-1]).export(target, meaning)
