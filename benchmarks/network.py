"""The network of `model` alone, on one thread, with ready batches of the boards of its own games.

python -m benchmarks.network    # the kernel with each instruction set that the processor has
"""

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import pipelines
from benchmarks.costs import Cost, print_row, rate_of
from diplo_gen import as_hparams, make_batch, read_games

Inputs = dict[str, np.ndarray]

_NB_GAMES, _NB_ROUNDS = 32, 3


def in_kernel(instruction_set: str | None = None) -> Cost:
    """By default with the quickest one."""
    from diplo_gen.models.kernel.weights import read_weights
    from diplo_gen.models.model_folders import KERNEL_FILE

    weights = read_weights(_version_folder() / KERNEL_FILE).weights
    network = weights.compiled(instruction_set)
    return _time_calls(network.draw if weights.is_joint else network.score, _requests())


def in_tensorflow() -> Cost:
    return _time_calls(*_saved_model())


def _version_folder() -> Path:
    from diplo_gen.models.model_folders import BUNDLED, NEWEST_BUNDLED

    return BUNDLED[NEWEST_BUNDLED]


@functools.cache
def _requests() -> list[Inputs]:
    """With the inputs of both signatures. As in play, boards of like length travel together."""
    with tempfile.TemporaryDirectory() as folder:
        pipelines.run(_NB_GAMES, "--record=compact", out=Path(folder))
        batch = make_batch(read_games(folder))
    requests, random = [], np.random.default_rng(0)
    for part in batch[np.argsort(batch.candidate_counts)].minibatches(as_hparams(None).batch_size):
        inputs = part.inputs | part.steps()
        inputs["candidates"] = part.candidates[:, : part.candidate_counts.max()].copy()
        inputs["uniforms"] = random.random(inputs["choices"].shape, np.float32)
        requests.append(inputs)
    return requests


@functools.cache
def _saved_model() -> tuple[Callable[[Inputs], object], list[Inputs]]:
    """Its call, and the requests as its tensors."""
    from diplo_gen.base.processes import tune_memory
    from diplo_gen.models.network.tensorflow_setup import prepare_tensorflow

    prepare_tensorflow("the benchmark")
    import tensorflow as tf

    tune_memory()  # as in a worker and in the embedded server
    model = tf.saved_model.load(str(_version_folder()))
    ((name, signature),) = model.signatures.items()
    keys = signature.structured_input_signature[1]
    tensors = [{key: tf.constant(inputs[key]) for key in keys} for inputs in _requests()]
    return lambda inputs: model.signatures[name](**inputs), tensors


def _time_calls(call: Callable[[Inputs], object], requests: list[Inputs]) -> Cost:
    call(requests[0])
    start = time.process_time()
    for inputs in requests:
        call(inputs)
    return Cost(sum(len(inputs["phase"]) for inputs in requests), time.process_time() - start)


if __name__ == "__main__":
    from diplo_gen.models.kernel._kernel import instruction_sets

    rounds = [{name: in_kernel(name) for name in instruction_sets()} for _ in range(_NB_ROUNDS)]
    print("| instruction set | CPU-µs a board |\n|---|--:|")
    for name in instruction_sets():
        print_row(name, f"{1e6 / rate_of([costs[name] for costs in rounds]):.0f}")
