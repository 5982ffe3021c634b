"""A bundled network alone, in the kernel and in TensorFlow, on the boards of its own games.

python -m benchmarks.network [--player NAME]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import pipelines
from benchmarks.costs import Cost, print_row, rate_of
from diplo_gen import as_hparams, make_batch, read_games
from diplo_gen.base.processes import tune_memory
from diplo_gen.models.kernel import _kernel
from diplo_gen.models.kernel.weights import read_weights
from diplo_gen.models.model_folders import BUNDLED, KERNEL_FILE, NEWEST_BUNDLED
from diplo_gen.models.network.tensorflow_setup import prepare_tensorflow

Inputs = dict[str, np.ndarray]

_NB_GAMES, _NB_ROUNDS = 48, 3


def ready_requests(player: str) -> list[Inputs]:
    """With the inputs of both signatures. As in play, boards of like length travel together."""
    with tempfile.TemporaryDirectory() as folder:
        pipelines.run(_NB_GAMES, f"--players={player}", "--record=compact", out=Path(folder))
        batch = make_batch(read_games(folder))
    requests, random = [], np.random.default_rng(0)
    for part in batch[np.argsort(batch.candidate_counts)].minibatches(as_hparams(None).batch_size):
        inputs = part.inputs | part.steps()
        inputs["candidates"] = part.candidates[:, : part.candidate_counts.max()].copy()
        inputs["uniforms"] = random.random(inputs["choices"].shape, np.float32)
        requests.append(inputs)
    return requests


def time_calls(call: Callable[[Inputs], object], requests: list[Inputs]) -> Cost:
    start = time.process_time()
    for inputs in requests:
        call(inputs)
    return Cost(sum(len(inputs["phase"]) for inputs in requests), time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--player", choices=BUNDLED, default=NEWEST_BUNDLED)
    player = parser.parse_args().player
    requests, weights = ready_requests(player), read_weights(BUNDLED[player] / KERNEL_FILE).weights
    prepare_tensorflow("the benchmark")
    import tensorflow as tf

    tune_memory()  # as in a worker and in the embedded server
    model = tf.saved_model.load(str(BUNDLED[player]))
    (signature,) = model.signatures.values()
    names = signature.structured_input_signature[1]
    tensors = [{name: tf.constant(inputs[name]) for name in names} for inputs in requests]
    signature(**tensors[0])
    runtimes = {"TensorFlow": (lambda inputs: signature(**inputs), tensors)}
    for instruction_set in _kernel.instruction_sets():
        network = weights.compiled(instruction_set)
        call = network.draw if weights.is_joint else network.score
        runtimes[f"The kernel, {instruction_set}"] = call, requests
    costs: dict[str, list[Cost]] = {title: [] for title in runtimes}
    for _ in range(_NB_ROUNDS):
        for title, runtime in runtimes.items():
            costs[title].append(time_calls(*runtime))
    print(f"| `{player}` alone | CPU-µs a board | times TensorFlow's speed |\n|---|--:|--:|")
    for title, rounds in costs.items():
        rate = rate_of(rounds)
        print_row(title, f"{1e6 / rate:.0f}", f"{rate / rate_of(costs['TensorFlow']):.1f}")


if __name__ == "__main__":
    main()
