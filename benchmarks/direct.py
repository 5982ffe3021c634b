"""The first bundled SavedModel, called in this process on batches that are ready.

Prints the boards and the CPU seconds. The boards are those of a run folder's games.
"""

import sys
import time
from pathlib import Path

import numpy as np

from diplo_gen import as_hparams, make_batch, read_games
from diplo_gen.base.processes import tune_memory
from diplo_gen.models.model_folders import BUNDLED
from diplo_gen.models.network.tensorflow_setup import prepare_tensorflow

_SECONDS = 20


def ready_batches(folder: Path) -> list[dict[str, np.ndarray]]:
    inputs = make_batch(read_games(folder)).inputs
    order = np.random.default_rng(0).permutation(len(inputs["phase"]))
    size, batches = as_hparams(None).batch_size, []
    for start in range(0, len(order) - size, size):
        batch = {name: array[order[start : start + size]] for name, array in inputs.items()}
        batch["candidates"] = batch["candidates"][:, : batch["candidate_counts"].max()]
        batches.append(batch)
    return batches


def main() -> None:
    tune_memory()  # as in the embedded server
    prepare_tensorflow("the benchmark")
    import tensorflow as tf

    model = tf.saved_model.load(str(BUNDLED["model-1"]))
    predict = model.signatures["serving_default"]
    batches = tf.nest.map_structure(tf.constant, ready_batches(Path(sys.argv[1])))
    predict(**batches[0])
    nb_boards, start = 0, time.process_time()
    while time.process_time() - start < _SECONDS:
        nb_boards += sum(len(predict(**batch)["values"]) for batch in batches)
    print(nb_boards, time.process_time() - start)


if __name__ == "__main__":
    main()
