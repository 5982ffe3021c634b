"""A model that plays at random and costs next to nothing, on a server in this process."""

import contextlib
from collections.abc import Iterator

import numpy as np

from benchmarks import pipelines
from benchmarks.costs import Cost

Arrays = dict[str, np.ndarray]


def serving_default(inputs: Arrays) -> Arrays:
    logits = np.zeros(inputs["candidates"].shape, np.float32)
    return {"logits": logits, "values": np.float32(inputs["builds_due"])}


def sample_orders(inputs: Arrays) -> Arrays:
    starts, sizes = inputs["step_starts"], inputs["step_sizes"]
    choices = np.int32(inputs["uniforms"] * sizes[:, None])
    # In winter the nth step takes the first option of the power's nth province, or else the last.
    for board in np.flatnonzero(inputs["builds_due"].any(1)):
        provinces = inputs["option_provinces"][board]
        ranks = np.cumsum(provinces != np.roll(provinces, 1))
        places = np.searchsorted(ranks, ranks[starts[board]] + np.arange(starts.shape[2]))
        choices[board] = np.minimum(places - starts[board], sizes[board] - 1).clip(0)
    values = np.float32(inputs["builds_due"])
    return {"choices": choices, "log_probs": -inputs["uniforms"], "values": values}


@contextlib.contextmanager
def served(signature: str = "serving_default", is_kserve: bool = False) -> Iterator[str]:
    """Gives the flag that has a command play it."""
    from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
    from tests.fake_serving import FakeServing, fake_serving

    server = FakeServing()
    if is_kserve:
        from tests.fake_kserve import FakeKServe

        server = FakeKServe()
    server.signature, server.model = {
        NATIVE_SIGNATURE.name: (NATIVE_SIGNATURE, serving_default),
        SAMPLE_ORDERS.name: (SAMPLE_ORDERS, sample_orders),
    }[signature]
    with fake_serving(server):
        yield f"--serving={server.address}"


def serve(signature: str, is_kserve: bool = False, nb_phases: int = 60_000) -> Cost:
    """With compact records. The model's server is not counted."""
    with served(signature, is_kserve) as flag:
        return pipelines.serve(nb_phases, flag, "--record=compact")
