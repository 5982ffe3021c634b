"""A transformer with a joint decoder: imitation, then PPO with a pull toward what it imitated.

    pip install '.[serving,torch]'
    diplo-gen run --out runs/teacher --players model-1,random --num-games 1400 --record compact \\
        --gamma 0.95 --seed 1
    python examples/pytorch_learner.py models/mine --imitate runs/teacher --updates 0
    diplo-gen serve --out runs/mine --players model:models/mine,random --record compact \\
        --gamma 0.95 --update-phases 16 --games-per-worker 64 --nb-transitions-per-update 4096 &
    python examples/pytorch_learner.py models/mine --updates 4
    diplo-gen arena model:models/mine random --num-games 140 --temperature 0.5 --seed 1

Kill it and run it again, and it goes on from its checkpoint, with each item seen once.
"""

import argparse
import copy
from pathlib import Path

import torch
from torch import nn

from diplo_gen import GameDataset, GameStream, adjacency, make_batch, order_table, publish_version
from diplo_gen.pytorch import decode_orders, export_program

WIDTH, HEADS, LAYERS = 32, 2, 2
ROWS_A_STEP = 128
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Layer(nn.Module):
    """Attention over the whole board, beside a mean over each location's neighbours."""

    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attend = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Sequential(
            nn.Linear(3 * WIDTH, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, nodes, neighbours):
        seen = self.norm(nodes)
        heads = self.attend(seen).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return nodes + self.mix(torch.cat([seen, attended, neighbours @ seen], 2))


class Network(nn.Module):
    """The signature sample_orders. Each order is scored knowing the power's earlier ones."""

    def __init__(self):
        super().__init__()
        borders = torch.tensor(adjacency()).float()
        self.register_buffer("neighbours", borders / borders.sum(1, keepdim=True))
        self.register_buffer("orders", torch.tensor(order_table()).long() + 1)  # 0 is "none"
        self.embed = nn.Linear(35 + 40, WIDTH)
        self.places = nn.Parameter(0.3 * torch.randn(81, WIDTH))
        self.clock = nn.Linear(3 + 7, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.roles = nn.Linear(WIDTH, 3 * WIDTH)
        self.kinds = nn.Embedding(11, WIDTH)
        self.powers = nn.Parameter(0.3 * torch.randn(7, WIDTH))
        self.memory = nn.Linear(2 * WIDTH, WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.value = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, inputs):
        board = inputs["board_state"].float()
        clock = torch.cat([inputs["phase"], inputs["builds_due"]], 1).float().clamp(max=3)
        nodes = self.embed(torch.cat([board, inputs["prev_orders_state"].float()], 2))
        nodes = nodes + self.places + self.clock(clock)[:, None]
        for layer in self.layers:
            nodes = layer(nodes, self.neighbours)

        # Columns 3 to 9 say whose unit is at a location, and 27 to 33 whose centre it is.
        owned = (board[..., 3:10] + board[..., 27:34]).transpose(1, 2)
        held = owned @ nodes / 16
        values = self.value(torch.cat([held, nodes.mean(1, keepdim=True).expand_as(held)], 2))
        options = self.describe(inputs["options"].long(), nodes)
        drawn = decode_orders(inputs, options, self.powers + held, self.score, self.advance)
        return drawn | {"values": values[..., 0]}

    def describe(self, ids, nodes):
        """An order is its kind, and what the network sees at its unit, target and destination."""
        facts = self.orders[ids]
        rows = nn.functional.pad(self.roles(nodes), (0, 0, 1, 0)).reshape(-1, WIDTH)
        first_rows = 82 * torch.arange(ids.shape[0], device=ids.device)[:, None]
        features = self.kinds(facts[..., 0])
        for role in range(3):
            features = features + nn.functional.embedding(
                3 * (first_rows + facts[..., 2 + role]) + role, rows
            )
        return features.relu()

    def score(self, state, offered):
        return (offered @ self.query(state)[..., None])[..., 0]

    def advance(self, state, chosen):
        return state + self.memory(torch.cat([state, chosen], 3)).tanh() / 2


def tensors(arrays):
    return {name: torch.as_tensor(array, device=DEVICE) for name, array in arrays.items()}


def mean_over(terms, weights):
    return (terms * weights).sum() / weights.sum().clamp(min=1)


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
    optimiser.step()


def value_loss(outputs, batch):
    own = tensors({"returns": batch.returns, "mine": batch.is_learner & batch.is_alive})
    return mean_over((outputs["values"] - own["returns"]) ** 2, own["mine"]) / 20


def imitation_loss(network, batch):
    steps = tensors(batch.steps())
    outputs = network(steps)
    return value_loss(outputs, batch) - mean_over(outputs["log_probs"], steps["weights"])


def imitate(network, path, nb_epochs):
    held_out, games = GameDataset(path).split(0.1, seed=0)
    optimiser = torch.optim.Adam(network.parameters())
    for epoch in range(nb_epochs):
        optimiser.param_groups[0]["lr"] = 6e-3 * (1 - epoch / nb_epochs)
        for batch in games.batches(ROWS_A_STEP // 4, shuffle=True, seed=epoch):
            descend(optimiser, imitation_loss(network, batch))
        with torch.no_grad():
            losses = [imitation_loss(network, batch) for batch in held_out.batches(ROWS_A_STEP)]
        print(f"epoch {epoch + 1}: held-out loss {sum(losses) / len(losses):.3f}", flush=True)


def ppo_loss(network, anchor, batch, kl_coeff):
    steps = tensors(batch.steps())
    surprises = torch.as_tensor(batch.returns - batch.values, device=DEVICE)[:, None, :, None]
    outputs, weights = network(steps), steps["weights"] * steps["is_sampled"][..., None]
    with torch.no_grad():
        anchored = anchor(steps)["log_probs"]

    # A power's orders share its advantage, and each is clipped on its own.
    advantages = surprises - mean_over(surprises, weights)
    advantages = advantages / (mean_over(advantages**2, weights).sqrt() + 1e-6)
    ratios = (outputs["log_probs"] - steps["log_probs"]).exp()
    gains = torch.minimum(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
    # This estimates the KL divergence from the anchor, from the orders that were drawn.
    gap = (anchored - outputs["log_probs"]).clamp(max=5)
    pull = kl_coeff * (gap.exp() - gap - 1)
    return mean_over(pull - gains, weights) + value_loss(outputs, batch)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, help="the folder of versions that the server watches")
    parser.add_argument("--imitate", type=Path, help="games for a new network to learn first")
    parser.add_argument("--epochs", type=int, default=3, help="of imitation")
    parser.add_argument("--server", default="localhost:8600")
    parser.add_argument("--updates", type=int, default=20, help="in all")
    parser.add_argument("--kl-coeff", type=float, default=0.02)
    arguments = parser.parse_args()
    checkpoint = arguments.models / "transformer.pt"

    torch.manual_seed(0)
    network = Network().to(DEVICE)
    if arguments.imitate and not checkpoint.exists():
        imitate(network, arguments.imitate, arguments.epochs)
    anchor, optimiser = copy.deepcopy(network), torch.optim.Adam(network.parameters(), 5e-4)
    parts, version, position = (network, anchor, optimiser), 1, None
    if checkpoint.exists():
        states, version, position = torch.load(checkpoint, map_location=DEVICE)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    program = export_program(network)

    def save_and_publish():
        """In this order, so that a learner that is killed in between publishes the same again."""
        arguments.models.mkdir(parents=True, exist_ok=True)
        states = [part.state_dict() for part in parts]
        torch.save((states, version, position), checkpoint.with_suffix(".new"))
        checkpoint.with_suffix(".new").replace(checkpoint)
        if not (arguments.models / str(version)).exists():
            with publish_version(arguments.models, version, keep=5) as folder:
                torch.export.save(program, folder / "model.pt2")

    save_and_publish()
    if version > arguments.updates:
        return
    with GameStream(arguments.server, position=position) as stream:
        stream.log_settings({"kl_coeff": arguments.kl_coeff, "epochs": arguments.epochs})
        while version <= arguments.updates:
            for batch in make_batch(stream.read_quota()).minibatches(ROWS_A_STEP, shuffle=True):
                loss = ppo_loss(network, anchor, batch, arguments.kl_coeff)
                descend(optimiser, loss)
            version, position = version + 1, stream.position
            save_and_publish()
            stream.commit()
            stream.new_version(version)
            stream.log_metrics({"loss": loss.item()})
            print(f"version {version}: loss {loss:.3f}", flush=True)


if __name__ == "__main__":
    main()
