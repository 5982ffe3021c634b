import runpy

import numpy as np
import pytest

from diplo_gen import Game, InputError, choose_orders, make_batch, order_vocabulary, publish_version
from diplo_gen.learning.checking.check import PROPERTIES, check_player
from tests.commands import ROOT
from tests.games import play
from tests.model_servers import server_process
from tests.recurrent_model import check_replay, score

jax = pytest.importorskip("jax")
from diplo_gen.jax import export_program  # noqa: E402

ORDERS = order_vocabulary()
COMPOSES_FLAGS = (
    "--enable_batching=true",
    f"--batching_parameters_file={ROOT / 'serving/batching.config'}",
    "--enable_serialization_as_tensor_content=true",
    "--xla_cpu_compilation_enabled=true",
)


def params_of(value):
    liking = np.random.default_rng(value).normal(size=len(ORDERS))
    return {"orders": np.float32(liking), "value": [np.float32(value)]}


def scoring(params, inputs):
    values = params["value"][0] + inputs["builds_due"]
    # JAX lowers erf to a composite, which TensorFlow Serving cannot run.
    logits = jax.scipy.special.erf(params["orders"][inputs["candidates"]] / 4)
    return {"logits": logits, "values": values}


@pytest.mark.slow
def test_the_examples_network_plays_on_a_server_as_it_computes_in_jax(tmp_path):
    example = runpy.run_path(str(ROOT / "examples/jax_learner.py"))
    network, params = example["network"], example["first_params"](0)
    with publish_version(tmp_path, 1) as folder:
        export_program(network, params).save(folder, params)
    with server_process(f"--model_base_path={tmp_path}", *COMPOSES_FLAGS) as server:
        batch = make_batch([play("model", hparams={"serving": server.address, "max_nb_years": 2})])
    steps = batch.steps()
    outputs = jax.jit(network)(params, steps)
    assert steps["log_probs"].any()
    np.testing.assert_allclose(outputs["log_probs"], steps["log_probs"], atol=1e-4)
    np.testing.assert_allclose(outputs["values"], batch.values, atol=1e-4)
    learnt, *_ = jax.eval_shape(example["descend"], params, params, example["padded_rows"](batch))
    assert {name: array.shape for name, array in learnt.items()} == example["SHAPES"]


@pytest.mark.slow
def test_a_later_version_has_the_first_ones_graph_and_its_own_weights_and_passes_check(tmp_path):
    program = export_program(scoring, params_of(1), "serving_default")
    for version in (1, 2):
        with publish_version(tmp_path, version) as folder:
            program.save(folder, params_of(version + 2))
    assert len({graph.read_bytes() for graph in tmp_path.glob("*/saved_model.pb")}) == 1
    with server_process(f"--model_base_path={tmp_path}", *COMPOSES_FLAGS) as server:
        hparams = {"serving": server.address, "temperature": 0}
        decision = choose_orders("model", Game(), "ITALY", hparams=hparams)
        (findings,) = check_player("model", {"serving": server.address})
    assert findings.faults == dict.fromkeys(PROPERTIES)
    liking, legal = params_of(4)["orders"], Game().get_all_possible_orders()
    best = {max(legal[loc], key=lambda o: liking[ORDERS.index(o)]) for loc in ("NAP", "ROM", "VEN")}
    assert (set(decision.orders), decision.value) == (best, 4)
    with pytest.raises(InputError, match="another tree, shapes or types"):
        program.save(tmp_path / "3", params_of(1) | {"orders": np.zeros(3)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda outputs: outputs["logits"], "should return a dict"),
        (lambda outputs: {"logits": outputs["logits"]}, "'values' as float32 with 2 axes"),
        (lambda outputs: outputs | {"values": outputs["values"] > 0}, r"not bool\[B,7\]"),
        (lambda outputs: outputs | {"gamma": 0.9}, "'gamma' should have a row for each board"),
        (lambda outputs: outputs | {"next_memory": outputs["values"]}, "7, memory_size"),
    ],
)
def test_outputs_that_no_server_could_give_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        export_program(lambda *given: change(scoring(*given)), params_of(1), "serving_default")


@pytest.mark.slow
def test_a_recurrent_program_plays_as_a_saved_model_and_replays(tmp_path):
    def network(params, inputs):
        return score(inputs, jax.numpy)

    with pytest.raises(InputError, match="give export_program its H as memory_size"):
        export_program(network, params_of(1), "serving_default")
    program = export_program(network, params_of(1), "serving_default", memory_size=3)
    with publish_version(tmp_path, 1) as folder:
        program.save(folder, params_of(1))
    with server_process(f"--model_base_path={tmp_path}", *COMPOSES_FLAGS) as server:
        game = play("model", hparams={"serving": server.address, "max_nb_years": 2})
    check_replay(make_batch([game]), 3, stride=1)
