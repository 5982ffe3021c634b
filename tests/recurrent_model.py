"""One recurrent model, in NumPy and in ONNX, and what its games' records must then hold.

Each power's state depends on those of all the others, and each order's logit on all of it.
"""

import numpy as np
from onnx import TensorProto, helper

from diplo_gen import Signature, TensorSpec
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE
from tests.drawing_model import drawing_model
from tests.games import POWERS
from tests.onnx_models import write_onnx


def recurrent(signature, size):
    spec = TensorSpec("float32", (None, 7, size))
    inputs, outputs = signature.inputs | {"memory": spec}, signature.outputs | {"next_memory": spec}
    return Signature(signature.name, inputs, outputs)


def remember(inputs, xp=np):
    """`next_memory`. `xp` may be PyTorch or JAX's NumPy."""
    memory = inputs["memory"]
    seen = (inputs["board_state"][:, :, 27:34] * 1.0).sum(1) + inputs["phase"][:, :1]
    news = xp.sin(seen[:, :, None] * xp.arange(1, memory.shape[2] + 1))
    return memory / 2 + memory.mean(1)[:, None] / 4 + news


def score(inputs, xp=np):
    memory = inputs["memory"]
    logits = xp.sin(inputs["candidates"] % 17 + memory.mean((1, 2))[:, None])
    return {"logits": logits, "values": memory[:, :, 0] + 0, "next_memory": remember(inputs, xp)}


def scoring_model(inputs):
    return {name: np.float32(array) for name, array in score(inputs).items()}


def sampling_model(inputs):
    """Its memory sets how sharply it draws."""
    heat = 1.5 + np.sin(inputs["memory"].mean((1, 2)))[:, None]
    outputs = drawing_model(inputs | {"temperature": inputs["temperature"] * heat})
    return outputs | {"next_memory": np.float32(remember(inputs))}


def write_scoring_model(folder, size):
    def node(kind, names, **attributes):
        *inputs, output = names.split()
        return helper.make_node(kind, inputs, [output], **attributes)

    nodes = [
        node("Cast", "board_state board", to=TensorProto.FLOAT),
        node("Gather", "board owners centers", axis=2),
        node("ReduceSum", "centers one counts", keepdims=0),
        node("Gather", "phase first whole_season", axis=1),
        node("Cast", "whole_season season", to=TensorProto.FLOAT),
        node("Add", "counts season seen"),
        node("Unsqueeze", "seen two column"),
        node("Mul", "column rates angles"),
        node("Sin", "angles news"),
        node("ReduceMean", "memory common", axes=[1]),
        node("Mul", "memory half kept"),
        node("Mul", "common quarter shared"),
        node("Sum", "kept shared news next_memory"),
        node("ReduceMean", "common mood", axes=[2], keepdims=0),
        node("Mod", "candidates modulus whole_kinds"),
        node("Cast", "whole_kinds kinds", to=TensorProto.FLOAT),
        node("Add", "kinds mood liking"),
        node("Sin", "liking logits"),
        node("Gather", "memory zero values", axis=2),
    ]
    constants = {"owners": np.arange(27, 34), "zero": 0, "first": [0], "one": [1], "two": [2]}
    constants |= {"half": np.float32(0.5), "quarter": np.float32(0.25), "modulus": np.int32(17)}
    constants["rates"] = np.arange(1, size + 1, dtype=np.float32)
    signature = recurrent(NATIVE_SIGNATURE, size)
    return write_onnx(folder, signature.inputs, signature.outputs, nodes, **constants)


def expected_states(game, size, first=0, memory=None):
    """[phases, 7, H], from a full record's positions alone, from that phase on."""
    states = [np.zeros((7, size)) if memory is None else memory]
    for phase in game.phases[first:-1]:
        inputs = {
            "board_state": np.reshape(phase.state.board_state, (1, 81, 35)),
            "phase": np.array([["SFW".index(phase.name[0])]]),
            "memory": states[-1][None],
        }
        states.append(remember(inputs)[0])
    return np.array(states)


def log_probs_of(rows, logits):
    """[T, K], by the manual's formula, and 0 where there is no choice."""
    is_choice = rows.choice_powers >= 0
    totals = (np.exp(logits[:, None]) * rows.options()).sum(axis=2)
    chosen = np.take_along_axis(logits, rows.choices, 1)
    return (chosen - np.log(np.where(is_choice, totals, 1))) * is_choice


def check_replay(batch, length, stride=None):
    """Given only the memory at a sequence's start, the model gives the recorded numbers."""
    sequences = batch.sequences(length, stride)
    memory = sequences.arrays["memory"][:, 0]
    for step in range(length):
        rows, is_real = sequences.at(step), sequences.mask[:, step]
        outputs = score(rows.inputs | {"memory": memory})
        log_probs = log_probs_of(rows, outputs["logits"])
        np.testing.assert_allclose(log_probs[is_real], rows.log_probs[is_real], atol=1e-4)
        memory = outputs["next_memory"]
    assert batch.log_probs.any()
    return sequences


def slots_of(game, player):
    seats = zip(game.assigned_powers, game.players, strict=True)
    return sorted(POWERS.index(power) for power, name in seats if name == player)
