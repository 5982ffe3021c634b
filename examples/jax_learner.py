"""A small network in plain JAX that learns by PPO from the stream.

pip install '.[jax]'
python examples/jax_learner.py models/jax --updates 0
diplo-gen serve --out runs/jax --players model:models/jax --reward-fn CustomIntUnitReward \\
    --gamma 0.9 --max-nb-years 8 --update-phases 8 --games-per-worker 64 --workers 1 \\
    --nb-transitions-per-update 3072 --record compact &
python examples/jax_learner.py models/jax --updates 30
diplo-gen arena model:models/jax random --num-games 140 --seed 2

Kill it and run it again, and it goes on from its checkpoint, with each item seen once.
"""

import argparse
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from diplo_gen import GameStream, adjacency, make_batch, order_table, publish_version
from diplo_gen.jax import decode_orders, export_program

WIDTH, ROWS_A_STEP, LEARNING_RATE = 24, 64, 5e-3
NEIGHBOURS = np.float32(adjacency() / adjacency().sum(1, keepdims=True))
ORDERS = order_table() + 1  # 0 is "none"
SHAPES = {
    "embed": (35, WIDTH),
    "mix": (2 * WIDTH, WIDTH),
    "roles": (WIDTH, 3 * WIDTH),
    "kinds": (11, WIDTH),
    "own": (2, WIDTH),
    "query": (WIDTH, WIDTH),
    "memory": (2 * WIDTH, WIDTH),
    "value": (WIDTH, 1),
}


def first_params(seed):
    keys = jax.random.split(jax.random.key(seed), len(SHAPES))
    return {
        name: jax.random.normal(key, shape) / shape[0] ** 0.5
        for key, (name, shape) in zip(keys, SHAPES.items(), strict=True)
    }


def network(params, inputs):
    """The signature sample_orders. Each order is scored knowing the power's earlier ones."""
    board = inputs["board_state"].astype(jnp.float32)
    nodes = jax.nn.relu(board @ params["embed"])
    nodes += jax.nn.relu(jnp.concatenate([nodes, NEIGHBOURS @ nodes], 2) @ params["mix"])
    # Columns 3 to 9 say whose unit is at a location, and 27 to 33 whose centre it is.
    owners = jnp.stack([board[..., 3:10], board[..., 27:34]], 2)
    held = owners.sum(2).transpose(0, 2, 1) @ nodes / 16

    # An order is its kind, what the network sees at its unit, target and destination, and
    # whether that destination has a unit or a centre of the power that gives it.
    facts = jnp.asarray(ORDERS)[inputs["options"].astype(jnp.int32)]
    boards = jnp.arange(board.shape[0])[:, None]
    roles = jnp.split(jnp.pad(nodes @ params["roles"], [(0, 0), (1, 0), (0, 0)]), 3, 2)
    features = params["kinds"][facts[..., 0]]
    for role, seen in enumerate(roles):
        features += seen[boards, facts[..., 2 + role]]
    owners = jnp.pad(owners, [(0, 0), (1, 0), (0, 0), (0, 0)])
    is_own = (owners[boards, facts[..., 2], :1] * owners[boards, facts[..., 4]]).sum(3)
    features = jax.nn.relu(features + is_own @ params["own"])

    def score(state, offered):
        return (offered * (0.2 + state @ params["query"] / 8)[..., None, :]).sum(4)

    def advance(state, chosen):
        return state + jnp.tanh(jnp.concatenate([state, chosen], 3) @ params["memory"]) / 4

    drawn = decode_orders(inputs, features, held, score, advance)
    return drawn | {"values": (held @ params["value"])[..., 0]}


def ppo_loss(params, rows):
    outputs = network(params, rows)  # It follows the rows' choices.
    # A power's orders share its advantage, and each is clipped on its own.
    advantages = rows["advantages"][:, None, :, None]
    ratios = jnp.exp(outputs["log_probs"] - rows["log_probs"])
    gains = jnp.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages)
    weights = rows["weights"] * rows["is_sampled"][..., None]
    errors = (outputs["values"] - rows["returns"]) ** 2 * rows["is_valued"]
    return errors.mean() / 4 - (gains * weights).sum() / weights.sum().clip(1)


@jax.jit
def descend(params, squares, rows):
    """One step of RMSProp."""
    loss, slopes = jax.value_and_grad(ppo_loss)(params, rows)
    squares = {name: 0.95 * squares[name] + 0.05 * slopes[name] ** 2 for name in params}
    steps = {name: slopes[name] * jax.lax.rsqrt(squares[name] + 1e-8) for name in params}
    return {name: params[name] - LEARNING_RATE * steps[name] for name in params}, squares, loss


def padded_rows(batch):
    """JAX compiles each shape anew, so the boards, options and steps are padded to a few."""
    rows = batch.steps() | {
        "returns": batch.returns,
        "is_valued": batch.is_learner & batch.is_alive,
    }
    advantages = (batch.returns - batch.values) * batch.mask
    rows["advantages"] = advantages / (advantages.std() + 1e-6)
    for name, array in rows.items():
        margins = [(0, ROWS_A_STEP - len(array))] + [(0, 0)] * (array.ndim - 1)
        if name in ("options", "option_provinces"):
            margins[-1] = (0, -array.shape[-1] % 1024)
        elif name in ("step_starts", "step_sizes", "choices", "log_probs", "weights"):
            margins[-1] = (0, -array.shape[-1] % 18)
        rows[name] = np.pad(array, margins)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, help="the folder of versions that the server watches")
    parser.add_argument("--server", default="localhost:8600")
    parser.add_argument("--updates", type=int, default=30, help="in all")
    arguments = parser.parse_args()
    checkpoint = arguments.models / "checkpoint.pickle"

    params, version, position = first_params(0), 1, None
    squares = jax.tree.map(lambda weights: jnp.full(weights.shape, 1e-4, weights.dtype), params)
    if checkpoint.exists():
        params, squares, version, position = pickle.loads(checkpoint.read_bytes())
    program = export_program(network, params)

    def save_and_publish():
        """In this order, so that a learner that is killed in between publishes the same again."""
        arguments.models.mkdir(parents=True, exist_ok=True)
        saved = pickle.dumps((params, squares, version, position))
        checkpoint.with_suffix(".new").write_bytes(saved)
        checkpoint.with_suffix(".new").replace(checkpoint)
        if not (arguments.models / str(version)).exists():
            with publish_version(arguments.models, version, keep=5) as folder:
                program.save(folder, params)

    save_and_publish()
    if version > arguments.updates:
        return
    with GameStream(arguments.server, position=position) as stream:
        while version <= arguments.updates:
            for batch in make_batch(stream.read_quota()).minibatches(ROWS_A_STEP, shuffle=True):
                params, squares, loss = descend(params, squares, padded_rows(batch))
            version, position = version + 1, stream.position
            save_and_publish()
            stream.commit()
            stream.new_version(version)
            print(f"version {version}: loss {loss:.3f}", flush=True)


if __name__ == "__main__":
    main()
