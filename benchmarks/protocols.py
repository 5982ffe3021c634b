"""What a phase costs our own processes over each protocol, with a model that costs nothing.

python -m benchmarks.protocols [--games 500] [--turns 3]
"""

import argparse

import numpy as np

from benchmarks import free_model, pipelines
from benchmarks.costs import print_row
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from tests.fake_kserve import FakeKServe
from tests.fake_serving import FakeServing, fake_serving


def serve_free_model(server: FakeServing, signature) -> None:
    answer = getattr(free_model, signature.name)

    def model(inputs):
        outputs = {name: np.asarray(tensor) for name, tensor in answer(inputs).items()}
        return outputs | {"values": inputs["builds_due"].astype(np.float32)}

    server.signature, server.model = signature, model


def microseconds_a_phase(address: str, nb_games: int) -> float:
    """Less start-up. The server runs in this process, whose time is not counted."""
    flags = "--players=model", f"--serving={address}", "--workers=1", "--record=compact"
    whole, start_up = pipelines.run(nb_games, *flags), pipelines.run(1, *flags)
    cpu_seconds = whole.cpu_seconds - start_up.cpu_seconds
    return 1e6 * cpu_seconds / (whole.nb_phases - start_up.nb_phases)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--games", type=int, default=500)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    print_row("signature", "TensorFlow Serving's, µs a phase", "Open Inference's", "ratio")
    with fake_serving(FakeServing()) as tensorflow, fake_serving(FakeKServe()) as kserve:
        for signature in (NATIVE_SIGNATURE, SAMPLE_ORDERS):
            servers = tensorflow, kserve
            for server in servers:
                serve_free_model(server, signature)
            turns = [
                [microseconds_a_phase(server.address, arguments.games) for server in servers]
                for _ in range(arguments.turns)
            ]
            usual, other = np.median(turns, axis=0)
            print_row(signature.name, f"{usual:.1f}", f"{other:.1f}", f"{other / usual:.2f}")


if __name__ == "__main__":
    main()
