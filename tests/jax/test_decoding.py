import numpy as np
import pytest

from diplo_gen import Game, VectorEnv, make_batch, order_vocabulary, sampling_inputs
from tests.games import play, replay

jax = pytest.importorskip("jax")
torch = pytest.importorskip("torch")
from diplo_gen import jax as for_jax  # noqa: E402
from diplo_gen import pytorch as for_torch  # noqa: E402

SEAS = "NTH NWG ENG IRI MAO NAO WES LYO TYS ION EAS AEG ADR SKA HEL".split()
SHORES = "LON EDI LVP BRE BEL NWY SPA TUN NAP GRE SMY DEN".split()
ORDERS = order_vocabulary()
IS_FORBIDDEN = np.array([order.endswith(" H") for order in ORDERS])
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    name: RANDOM.normal(size=shape).astype(np.float32)
    for name, shape in (("orders", (len(ORDERS), 4)), ("powers", (7, 4)), ("memory", (4, 4)))
}


def position(name, units, centers):
    game = Game()
    game.set_state({"name": name, "units": units, "centers": centers})
    return game


def network(library, decode_orders, weights, inputs):
    """The same code for both libraries. It forbids holding."""
    ids = inputs["options"].long() if library is torch else inputs["options"]
    bans = library.where(library.asarray(IS_FORBIDDEN)[ids], -np.inf, 0.0)
    options = library.concatenate([weights["orders"][ids], bans[..., None]], axis=2)
    state = weights["powers"] + inputs["builds_due"][..., None]
    return decode_orders(
        inputs,
        options,
        state,
        lambda state, offered: (offered[..., :4] * state[..., None, :]).sum(-1) + offered[..., 4],
        lambda state, chosen: library.tanh(state @ weights["memory"] + chosen[..., :4]),
    )


def loss_of(drawn):
    return drawn["log_probs"].sum() + drawn["entropies"].sum() / 2


def compare(arrays):
    def loss_and_drawn(weights, inputs):
        drawn = network(jax.numpy, for_jax.decode_orders, weights, inputs)
        return loss_of(drawn), drawn

    slopes, drawn = jax.jit(jax.grad(loss_and_drawn, has_aux=True))(WEIGHTS, arrays)
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in WEIGHTS.items()}
    inputs = {name: torch.as_tensor(array) for name, array in arrays.items()}
    expected = network(torch, for_torch.decode_orders, weights, inputs)
    loss_of(expected).backward()
    assert drawn.keys() == expected.keys()
    for name, tensor in expected.items():
        assert drawn[name].dtype == tensor.detach().numpy().dtype
        np.testing.assert_allclose(drawn[name], tensor.detach(), atol=1e-3, err_msg=name)
    for name, tensor in weights.items():
        largest = float(tensor.grad.abs().max())
        assert largest > 0
        np.testing.assert_allclose(slopes[name], tensor.grad, atol=1e-3 * largest, err_msg=name)


@pytest.mark.slow
def test_it_draws_as_the_pytorch_decoder_does_on_wide_steps_and_with_any_padding():
    navy = {"ENGLAND": [f"F {sea}" for sea in SEAS], "FRANCE": [f"A {loc}" for loc in SHORES]}
    to_remove = {"ITALY": ["A ROM", "A VEN", "F NAP"]}
    games = [
        Game(),
        position("S1905M", navy, {"ENGLAND": ["LON"], "FRANCE": ["PAR"]}),
        position("W1901A", to_remove, {"RUSSIA": ["MOS", "STP", "WAR", "SEV"], "ITALY": ["ROM"]}),
    ]
    inputs = sampling_inputs(games, [1, 0, 0.5, 3], seed=1)
    widths = inputs["step_sizes"].max((0, 1))
    assert widths.min() <= 192 < widths.max()
    is_padding = np.arange(len(widths)) >= inputs["step_counts"][..., None]
    inputs["step_starts"][is_padding] = inputs["step_sizes"][is_padding] = 77
    compare(inputs)


@pytest.mark.slow
def test_it_follows_recorded_choices_as_the_pytorch_decoder_does(monkeypatch):
    monkeypatch.setitem(globals(), "IS_FORBIDDEN", np.zeros_like(IS_FORBIDDEN))
    game = play("dumbbot", hparams={"max_nb_years": 3})
    assert "A" in {phase.name[-1] for phase, _ in replay(game)}
    compare(make_batch([game]).steps())


@pytest.mark.slow
def test_both_take_the_final_inputs_of_a_step_in_which_no_game_is_done():
    env = VectorEnv(1)
    env.reset(1)
    arrays = env.step(env.random_choices())[3]["final_inputs"]
    for library, decoder in ((jax.numpy, for_jax), (torch, for_torch)):
        weights = {name: library.asarray(array) for name, array in WEIGHTS.items()}
        inputs = {name: library.asarray(array) for name, array in arrays.items()}
        drawn = network(library, decoder.decode_orders, weights, inputs)
        assert tuple(drawn["choices"].shape) == (0, 1, 7, 1)
