"""A PyTorch learner of your own, served as ONNX. TensorFlow is not needed.

    pip install '.[onnx]' torch onnx
    python examples/pytorch_learner.py models/mine --updates 0     # writes version 1
    diplo-gen serve --out runs/mine --players model:models/mine --record compact &
    python examples/pytorch_learner.py models/mine --updates 30
    diplo-gen arena model:models/mine random --num-games 70

Kill it and run it again, and it goes on from its checkpoint, with each item seen once.
"""

import argparse
import copy
import itertools
import shutil
import warnings
from pathlib import Path

import torch
from torch import nn

from diplo_gen import (
    Game,
    GameStream,
    adjacency,
    make_batch,
    model_inputs,
    order_table,
)

WIDTH = 32
ITEMS_A_STEP = 8
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Network(nn.Module):
    """The native signature. An order is scored from its unit, its target and its destination."""

    def __init__(self):
        super().__init__()
        borders = torch.tensor(adjacency()).float()
        self.register_buffer("neighbours", borders / borders.sum(1, keepdim=True))
        self.register_buffer("orders", torch.tensor(order_table()).long() + 1)  # 0 is "none"
        self.embed = nn.Linear(35 + 40, WIDTH)
        self.places = nn.Parameter(0.1 * torch.randn(81, WIDTH))
        self.clock = nn.Linear(3 + 7, WIDTH)
        self.blocks = nn.ModuleList(nn.Linear(2 * WIDTH, WIDTH) for _ in range(2))
        self.roles = nn.ModuleList(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))
        self.kinds = nn.Embedding(11, WIDTH)
        self.score = nn.Linear(WIDTH, 1)
        self.value = nn.Linear(WIDTH, 7)

    def forward(
        self, board_state, prev_orders_state, phase, builds_due, candidates, candidate_counts
    ):
        nodes = self.embed(torch.cat([board_state, prev_orders_state], 2).float()) + self.places
        nodes = nodes + self.clock(torch.cat([phase, builds_due], 1).float() / 35)[:, None]
        for block in self.blocks:
            nodes = nodes + block(torch.cat([nodes, self.neighbours @ nodes], 2)).relu()

        facts = self.orders[candidates.long()]
        rows = nn.functional.pad(nodes, (0, 0, 1, 0))
        first_rows = 82 * torch.arange(nodes.shape[0], device=nodes.device)
        hidden = self.kinds(facts[..., 0])
        for column, role in enumerate(self.roles, 2):
            seen = role(rows).flatten(0, 1)
            hidden = hidden + nn.functional.embedding(
                first_rows[:, None] + facts[..., column], seen
            )
        # Using every input keeps the exporter from dropping one.
        is_real = torch.ones_like(candidates).cumsum(1) <= candidate_counts[:, None]
        return self.score(hidden.relu())[..., 0] * is_real, self.value(nodes.mean(1))


def ppo_loss(network, batch):
    def tensor(array):
        return torch.as_tensor(array, device=DEVICE)

    logits, values = network(**{name: tensor(array) for name, array in batch.inputs.items()})
    is_choice, powers = tensor(batch.choice_powers >= 0), tensor(batch.choice_powers).long()
    totals = torch.where(tensor(batch.options()), logits[:, None], -1e9).logsumexp(2)
    log_probs = logits.gather(1, tensor(batch.choices).long()) - totals  # at temperature 1
    ratios = (log_probs - tensor(batch.log_probs))[is_choice].exp()
    advantages = tensor(batch.returns - batch.values).gather(1, powers.clamp(0))[is_choice]
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-6)
    gains = torch.minimum(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
    errors = (values - tensor(batch.returns))[tensor(batch.is_learner)]
    return errors.square().mean() / 10 - gains.mean()


def publish(network, models, version):
    """By rename, since the server takes a numbered folder for whole."""
    if (models / str(version)).exists():
        return
    inputs = {name: torch.tensor(array) for name, array in model_inputs([Game()] * 2).items()}
    axes = {name: {0: "boards"} for name in [*inputs, "values"]}
    axes["candidates"] = axes["logits"] = {0: "boards", 1: "candidates"}
    staging = models / "staging"
    staging.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(action="ignore"):  # This exporter is the older, and the quicker.
        torch.onnx.export(
            copy.deepcopy(network).cpu(),
            tuple(inputs.values()),
            staging / "model.onnx",
            input_names=list(inputs),
            output_names=["logits", "values"],
            dynamic_axes=axes,
            dynamo=False,
        )
    staging.rename(models / str(version))
    shutil.rmtree(models / str(version - 5), ignore_errors=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, help="the folder of versions that the server watches")
    parser.add_argument("--server", default="localhost:8600")
    parser.add_argument("--updates", type=int, default=30, help="in all")
    arguments = parser.parse_args()
    checkpoint = arguments.models / "checkpoint.pt"

    torch.manual_seed(0)
    network = Network().to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    version, position = 1, None
    if checkpoint.exists():
        weights, moments, version, position = torch.load(checkpoint, map_location=DEVICE)
        network.load_state_dict(weights)
        optimiser.load_state_dict(moments)
    publish(network, arguments.models, version)
    if version > arguments.updates:
        return

    # A checkpoint of the first release has an offset where later ones have a position.
    resume = {"offset": position} if isinstance(position, int) else {"position": position}
    with GameStream(arguments.server, **resume) as stream:
        while version <= arguments.updates:
            nb_transitions, arriving = 0, stream.iter_quota()
            while items := list(itertools.islice(arriving, ITEMS_A_STEP)):
                nb_transitions += sum(item.nb_transitions for item in items)
                loss = ppo_loss(network, make_batch(items))
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            version += 1
            state = network.state_dict(), optimiser.state_dict(), version, stream.position
            torch.save(state, checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)
            stream.commit()
            publish(network, arguments.models, version)
            stream.new_version(version)
            print(f"version {version}: {nb_transitions} transitions, loss {loss:.3f}", flush=True)


if __name__ == "__main__":
    main()
