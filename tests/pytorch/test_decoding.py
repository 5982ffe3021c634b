import numpy as np
import pytest

from diplo_gen import (
    Game,
    make_batch,
    model_inputs,
    order_vocabulary,
    publish_version,
    sampling_inputs,
)
from tests.games import play
from tests.oracle.comparison import imported
from tests.recurrent_model import check_replay, score

torch = pytest.importorskip("torch")
from diplo_gen.pytorch import decode_orders, export_program  # noqa: E402


def decode(arrays, logits_of):
    inputs = {name: torch.as_tensor(array) for name, array in arrays.items()}
    options, state = logits_of(inputs["options"].long()), torch.zeros(len(inputs["options"]), 7, 1)
    return decode_orders(
        inputs, options[..., None], state, lambda _, offered: offered[..., 0], lambda own, _: own
    )


@pytest.mark.parametrize("temperature", [0.5, 0])
def test_an_order_with_a_logit_of_minus_infinity_is_no_option(temperature):
    is_move = torch.tensor([" - " in order and " S " not in order for order in order_vocabulary()])
    table = torch.zeros(len(is_move), requires_grad=True)
    inputs = sampling_inputs([Game()], [temperature])
    drawn = decode(inputs, lambda ids: table[ids].masked_fill(~is_move[ids], -torch.inf))
    (drawn["entropies"].sum() + drawn["log_probs"].sum()).backward()
    assert table.grad.isfinite().all()

    legal, game = Game().get_all_possible_orders(), Game()
    moves = [
        sum(order.split()[2] == "-" for order in legal[loc])
        for loc in game.get_orderable_locations("FRANCE")
    ]
    entropies = drawn["entropies"][0, 0, 2, :3].tolist()
    assert sorted(entropies) == pytest.approx(sorted(np.log(moves) * bool(temperature)), abs=1e-5)


@pytest.mark.parametrize("source", ["imported", "bots at temperature 0"])
def test_orders_that_no_policy_drew_can_be_imitated(source):
    game = play("dumbbot", hparams={"max_nb_years": 1, "temperature": 0})
    steps = make_batch(imported(game) if source == "imported" else [game]).steps()
    table = torch.zeros(len(order_vocabulary()), requires_grad=True)
    log_probs = decode(steps, lambda ids: table[ids])["log_probs"]
    log_probs.sum().backward()
    assert table.grad.any()
    np.testing.assert_allclose(
        log_probs[0, 0].detach(), -np.log(np.maximum(steps["step_sizes"][0], 1)), atol=1e-5
    )


@pytest.mark.slow
def test_a_program_has_no_dropout_and_follows_the_weights_of_a_module_that_goes_on_training():
    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.BatchNorm1d(7), torch.nn.Dropout(0.5))

        def forward(self, inputs):
            values = self.layers(inputs["builds_due"].float() + 1)
            return {"logits": inputs["candidates"].float(), "values": values}

    network = Network()
    program = export_program(network, "serving_default").module()
    assert all(part.training for part in network.modules())
    inputs = {name: torch.tensor(array) for name, array in model_inputs([Game()] * 3).items()}
    network(inputs)  # This moves the running mean.
    assert torch.equal(program(inputs)["values"], network.eval()(inputs)["values"])


@pytest.mark.slow
def test_a_recurrent_program_plays_on_the_embedded_server_and_replays(tmp_path):
    class Network(torch.nn.Module):
        def forward(self, inputs):
            return score(inputs, torch)

    program = export_program(Network(), "serving_default", memory_size=3)
    with publish_version(tmp_path, 1) as folder:
        torch.export.save(program, folder / "model.pt2")
    check_replay(make_batch([play(f"model:{tmp_path}", hparams={"max_nb_years": 2})]), 3, stride=1)
