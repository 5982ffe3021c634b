"""The share of its time that a learner waits: `python -m benchmarks.waiting`.

Its update takes 5 s, a version loads in 2 s, and the model is slowed so that a quota takes 5 s.
"""

import threading
import time

from benchmarks.costs import print_row
from benchmarks.pipelines import serving
from diplo_gen import GameStream, ReplayClient
from diplo_gen.protos.serving_pb2 import PredictRequest
from tests.light_serving import LightServing, light_serving

_SECONDS, _SECONDS_TO_LOAD, _QUOTA, _NB_UPDATES = 5, 2, 20_000, 8


class SlowServing(LightServing):
    nb_loaded = 2  # as in the compose stack

    def __init__(self):
        super().__init__()
        self.seconds_a_board, self._device = 0.0, threading.Lock()
        self._free_at = 0.0

    def predict(self, data, context):
        nb_boards = PredictRequest.FromString(data).inputs["phase"].tensor_shape.dim[0].size
        with self._device:
            # By the clock, so that a sleep that ends late does not slow the next batch too.
            done_at = max(self._free_at, time.monotonic()) + nb_boards * self.seconds_a_board
            self._free_at = done_at
        time.sleep(max(0, done_at - time.monotonic()))
        return super().predict(data, context)


def measure(quotas_ahead: int) -> float:
    flags = "--workers=1", "--games-per-worker=64", "--batch-size=32", "--max-nb-years=3"
    flags += f"--nb-transitions-per-update={_QUOTA}", f"--quotas-ahead={quotas_ahead}"
    with (
        light_serving(SlowServing()) as model,
        serving(f"--serving={model.address}", *flags) as server,
        GameStream(server.address) as stream,
        ReplayClient(server.address) as replay,
    ):
        waits = []
        for version in range(2, _NB_UPDATES + 5):
            start = time.monotonic()
            stream.read_quota()
            waits.append(time.monotonic() - start)
            stats = replay.stats()
            boards = _QUOTA * stats["total_phases"] / stats["total_transitions"]
            model.seconds_a_board = _SECONDS / boards
            time.sleep(_SECONDS)
            threading.Timer(_SECONDS_TO_LOAD, setattr, [model, "version", version]).start()
            stream.new_version(version)
    waited = sum(waits[-_NB_UPDATES:])  # The first quotas were played at full speed.
    return waited / (waited + _NB_UPDATES * _SECONDS)


if __name__ == "__main__":
    print("| `quotas_ahead` | the learner waits |\n|--:|--:|")
    for count in (0, 1):
        print_row(count, f"{measure(count):.0%}")
