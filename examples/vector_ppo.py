"""PPO by self-play on a VectorEnv, in one process. The network that it trains can be served.

pip install '.[torch]'
python examples/vector_ppo.py models/ppo
diplo-gen arena model:models/ppo random --num-games 140 --seed 2
"""

import argparse
from pathlib import Path

import torch
from torch import nn

from diplo_gen import VectorEnv, adjacency, order_table, publish_version
from diplo_gen.pytorch import decode_orders, export_program

WIDTH = 24
NB_GAMES, HORIZON = 64, 8  # A rollout has so many games, and so many phases of each.
GAMMA, LAMBDA, CLIP, ENTROPY = 0.9, 0.7, 0.2, 0.005


class Network(nn.Module):
    """The signature sample_orders: a small graph network, shared by all the powers."""

    def __init__(self):
        super().__init__()
        borders = torch.tensor(adjacency()).float()
        self.register_buffer("neighbours", borders / borders.sum(1, keepdim=True))
        self.register_buffer("orders", torch.tensor(order_table()).long() + 1)  # 0 is "none"
        self.embed = nn.Linear(35, WIDTH)
        self.mix = nn.Linear(2 * WIDTH, WIDTH)
        self.roles = nn.Linear(WIDTH, 3 * WIDTH)
        self.kinds = nn.Embedding(11, WIDTH)
        self.judge = nn.Linear(WIDTH + 2, 1)
        self.value = nn.Sequential(nn.Linear(WIDTH + 3, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, inputs):
        board = inputs["board_state"].float()
        nodes = self.embed(board).relu()
        nodes = nodes + self.mix(torch.cat([nodes, self.neighbours @ nodes], 2)).relu()
        # Columns 3 to 9 say whose unit is at a location, and 27 to 33 whose centre it is.
        units, centers = board[..., 3:10], board[..., 27:34]
        held = (units + centers).transpose(1, 2) @ nodes / 16
        clock = inputs["phase"].float()[:, None].expand(-1, 7, -1) / 4
        values = self.value(torch.cat([held, clock], 2))[..., 0]

        # An order is its kind, what the network sees at its unit, target and destination, and
        # whether that destination has a unit or a centre of the power that gives it.
        facts = self.orders[inputs["options"].long()]
        places = facts[..., 2:] + 82 * torch.arange(board.shape[0])[:, None, None]
        seen = nn.functional.pad(self.roles(nodes), (0, 0, 1, 0)).reshape(-1, WIDTH)
        features = self.kinds(facts[..., 0])
        for role in range(3):
            features = features + nn.functional.embedding(3 * places[..., role] + role, seen)
        owners = nn.functional.pad(torch.stack([units, centers], 2), (0, 0, 0, 0, 1, 0))
        owners = owners.flatten(0, 1)
        is_own = (owners[places[..., 0], :1] * owners[places[..., 2]]).sum(3)
        logits = self.judge(torch.cat([features.relu(), 4 * is_own], 2))
        # The orders do not depend on each other, so the decoder's state is never read.
        drawn = decode_orders(
            inputs, logits, values[..., None], lambda _, offered: offered[..., 0], keep_state
        )
        return drawn | {"values": values}


def keep_state(state, chosen):
    return state.clone()


def tensors(arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


@torch.no_grad()
def roll_out(env, network, inputs):
    """Returns a batch for each phase played, and the inputs reached."""
    batches = []
    outputs = network(tensors(inputs))
    for _ in range(HORIZON):
        batch = tensors(inputs) | outputs
        inputs, rewards, done, _ = env.step(outputs["choices"])
        outputs = network(tensors(inputs))
        # Nothing is truncated here, so a game that is done has nothing more to earn.
        batch["discount"] = GAMMA * torch.from_numpy(~done)[:, None]
        target = torch.from_numpy(rewards) + batch["discount"] * outputs["values"]
        batches.append(batch | {"errors": target - batch["values"]})
    advantages = 0
    for batch in reversed(batches):
        advantages = batch["errors"] + LAMBDA * batch["discount"] * advantages
        batch["advantages"] = advantages
    return batches, inputs


def ppo_loss(network, batch):
    outputs = network(batch)  # It follows the batch's choices.
    is_step = batch["step_sizes"][:, None] > 0
    # A power's orders share its advantage, and each is clipped on its own.
    advantages = (batch["advantages"] / (batch["advantages"].std() + 1e-6))[:, None, :, None]
    ratios = (outputs["log_probs"] - batch["log_probs"]).exp()
    gains = torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
    errors = outputs["values"] - batch["values"] - batch["advantages"]
    return errors.square().mean() / 4 - (gains + ENTROPY * outputs["entropies"])[is_step].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, help="a new folder, which gets the version 1")
    parser.add_argument("--updates", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if (arguments.models / "1").exists():
        parser.error(f"{arguments.models} has a version 1 already")

    torch.set_num_threads(1)  # More do not pay on a network this small.
    torch.manual_seed(arguments.seed)
    network = Network()
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    starts = [{"kind": "random_opening", "phases": 6}, {"kind": "beginning"}]
    env = VectorEnv(
        NB_GAMES, reward_fn="CustomIntUnitReward", max_nb_years=8, start_strategy=starts
    )
    inputs = env.reset(arguments.seed)
    for update in range(1, arguments.updates + 1):
        batches, inputs = roll_out(env, network, inputs)
        for place in torch.randperm(HORIZON).tolist():
            optimiser.zero_grad()
            ppo_loss(network, batches[place]).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        if update % 10 == 0:
            entropies = torch.cat([batch["entropies"].flatten() for batch in batches])
            print(f"update {update}: entropy {entropies[entropies > 0].mean():.2f}", flush=True)
    with publish_version(arguments.models, 1) as folder:
        torch.export.save(export_program(network), folder / "model.pt2")


if __name__ == "__main__":
    main()
