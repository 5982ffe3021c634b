"""DORA's loop on France against Austria, from random weights (Bakhtin et al., 2021).

    pip install '.[torch]'
    python examples/dora.py models/dora --minutes 20
    diplo-gen arena search:models/dora dumbbot --map standard_france_austria --max-nb-years 15

The network proposes sets of orders, and a search weighs them by its values of the next positions.
The policy then learns the search's distribution, and the values learn the search's values. No game
has to end for that: play only supplies the positions.
"""

import argparse
import collections
import itertools
import random
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import diplo_gen as dg
from diplo_gen.pytorch import export_program

MAP, SLOTS = "standard_france_austria", {"AUSTRIA": 0, "FRANCE": 2}
GAMMA, LAST_YEAR, EXPLORATION = 0.95, 1915, 0.1
WIDTH, LAYERS, ORDER_WIDTH = 24, 3, 8
ROUNDS_KEPT, PASSES, ROWS_A_STEP = 12, 6, 64  # Older targets are those of a weaker network.
IDS = {text: number for number, text in enumerate(dg.order_vocabulary())}


def columns(mine, theirs):
    """Of `board_state`: the units, dislodged units and centres of each side, and then the rest."""
    owned = [first + slot for first in (3, 16, 27) for slot in (mine, theirs)]
    return [*owned, 0, 1, 11, 12, 24, 25, 34]


class Network(nn.Module):
    """A graph network with the signature serving_default. It sees the board once from each side."""

    def __init__(self):
        super().__init__()
        borders = torch.tensor(dg.adjacency()).float()
        self.register_buffer("borders", borders / borders.sum(1, keepdim=True).sqrt() / 2)
        self.register_buffer("army_moves", torch.tensor(dg.adjacency("army")).float())
        self.register_buffer("fleet_moves", torch.tensor(dg.adjacency("fleet")).float())
        self.register_buffer("columns", torch.tensor(columns(0, 2) + columns(2, 0)))
        self.register_buffer("facts", torch.tensor(dg.order_table()).long() + 1)  # 0 is "none"
        self.register_buffer("spread", torch.eye(7)[list(SLOTS.values())])
        self.embed, self.clock = nn.Linear(15, WIDTH), nn.Embedding(9, WIDTH)
        self.places = nn.Parameter(0.1 * torch.randn(81, 1, 2, WIDTH))
        self.near, self.here, self.whole = (
            nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)) for _ in range(3)
        )
        self.value = nn.Sequential(nn.Linear(2 * WIDTH, 64), nn.ReLU(), nn.Linear(64, 1))
        self.roles = nn.Linear(WIDTH, 3 * ORDER_WIDTH)
        self.kinds = nn.Parameter(0.3 * torch.randn(11, 2 * ORDER_WIDTH))
        self.habits = nn.Parameter(torch.zeros(len(IDS), 2))
        nn.init.normal_(self.clock.weight, std=0.1)

    def forward(self, inputs):
        # Places come first, [81, B, side, features], so that one product reaches all neighbours.
        seen = (
            inputs["board_state"].transpose(0, 1)[..., self.columns].float().unflatten(2, (2, -1))
        )
        units, is_army, is_fleet = seen[..., :2], seen[..., 6:7], seen[..., 7:8]
        reach = along(self.army_moves, units * is_army) + along(self.fleet_moves, units * is_fleet)
        clock = self.clock(3 * inputs["phase"][:, 0] + inputs["phase"][:, 1])[:, None]
        nodes = (self.embed(torch.cat([seen, reach], 3)) + self.places + clock).relu()
        for near, here, whole in zip(self.near, self.here, self.whole, strict=True):
            news = near(along(self.borders, nodes)) + here(nodes) + whole(nodes.mean(0))
            nodes = nodes + news.relu()
        summary = nodes.mean(0)
        values = 10 * self.value(torch.cat([summary, summary.flip(1)], 2))[..., 0]
        logits = self.score(inputs, nodes)
        gamma = torch.full_like(values[:, 0], GAMMA)  # A search reads it, in any run.
        return {"logits": logits, "values": values @ self.spread, "gamma": gamma}

    def score(self, inputs, nodes):
        """An order is its kind, and what its side sees at its unit, target and destination."""
        ids = inputs["candidates"].long()
        facts, boards = self.facts[ids], torch.arange(ids.shape[0])[:, None]
        sides = sides_of(inputs["board_state"]).gather(1, (facts[..., 2] - 1).clamp(min=0))
        roles = nn.functional.pad(self.roles(nodes), (0, 0, 0, 0, 0, 0, 1, 0))
        shift, gain = nn.functional.embedding(facts[..., 0], self.kinds).chunk(2, 2)
        for role in range(3):
            rows = ((facts[..., 2 + role] * ids.shape[0] + boards) * 2 + sides) * 3 + role
            shift = shift + nn.functional.embedding(rows, roles.reshape(-1, ORDER_WIDTH))
        logits = (shift.relu() * gain).sum(2) + self.habits[ids, sides]
        return torch.where(facts[..., 2] > 0, 8 * (logits / 8).tanh(), -20)  # Never waive.


def along(edges, nodes):
    return (edges @ nodes.flatten(1)).view_as(nodes)


def sides_of(board):
    """1 where France gives a place's order: by the dislodged unit, or the unit, or the centre."""
    lead = board[..., [18, 5, 29]].long() - board[..., [16, 3, 27]].long()
    return (4 * lead[..., 0] + 2 * lead[..., 1] + lead[..., 2] > 0).long()


def examples_of(games, analyses):
    """For each position: the inputs, each order's chance in the search, and the values."""
    inputs = dg.model_inputs(games)
    for row, analysis in enumerate(analyses):
        example = {name: array[row] for name, array in inputs.items()}
        ids = example["candidates"] = example["candidates"][: example["candidate_counts"]]
        chances = np.zeros(len(IDS), np.float32)
        for order_sets in analysis.order_sets.values():
            for orders, probability in order_sets:
                chances[[IDS[order] for order in orders]] += probability
        values = np.array([analysis.values.get(power, 0) for power in SLOTS], np.float32)
        yield example | {"chances": chances[ids], "values": values}


def losses_of(network, examples):
    batch = {
        name: nn.utils.rnn.pad_sequence([torch.tensor(it[name]) for it in examples], True)
        for name in examples[0].keys() - {"candidate_counts"}
    }
    outputs, units = network(batch), network.facts[batch["candidates"].long(), 2]
    # A unit's orders compete with each other, and in winter all of a side's do.
    sides = sides_of(batch["board_state"]).gather(1, (units - 1).clamp(min=0))
    groups = torch.where(batch["builds_due"].any(1, keepdim=True) & (units > 0), 82 + sides, units)
    totals = torch.zeros(len(groups), 84).scatter_add(1, groups, outputs["logits"].exp())
    log_probs = outputs["logits"] - totals.gather(1, groups).log()
    targets = (batch["chances"] + 0.002) * (groups > 0)  # No order drops out of the proposals.
    errors = outputs["values"][:, list(SLOTS.values())] - batch["values"]
    return -(targets * log_probs).sum() / targets.sum(), errors.square().mean()


def play_on(game, analysis, draws):
    """Plays the search's orders, or now and then any that it weighed. Returns the game to ask."""
    for power, order_sets in analysis.order_sets.items():
        sets, chances = zip(*order_sets, strict=True)
        game.set_orders(
            power, draws.choices(sets, chances if draws.random() > EXPLORATION else None)[0]
        )
    game.process()
    is_over = game.is_game_done or int(game.get_current_phase()[1:5]) > LAST_YEAR
    return dg.Game(MAP) if is_over else game


def train(models, minutes, nb_games, search, seed, clock=time.monotonic):
    started, draws = clock(), random.Random(seed)
    torch.manual_seed(seed)
    network = Network()
    program = export_program(network, "serving_default")
    optimiser = torch.optim.Adam(network.parameters())
    games = [dg.Game(MAP) for _ in range(nb_games)]
    for game in games:  # Games that began together would all be in one year.
        game.play_out("random", draws.getrandbits(32), draws.randrange(1900, LAST_YEAR))
    recent = collections.deque(maxlen=ROUNDS_KEPT * nb_games)
    for version in itertools.count(1):
        with dg.publish_version(models, version, keep=2) as folder:
            torch.export.save(program, folder / "model.pt2")
        progress = (clock() - started) / 60 / minutes
        if progress >= 1:
            return
        analyses = dg.analyse(f"search:{models}({search})", games, draws.getrandbits(32))
        recent.extend(examples_of(games, analyses))
        games = [play_on(game, it, draws) for game, it in zip(games, analyses, strict=True)]
        optimiser.param_groups[0]["lr"] = 3e-3 * min(1, 2.1 - 2 * progress)
        for _ in range(max(1, PASSES * nb_games // ROWS_A_STEP)):
            policy_loss, value_loss = losses_of(network, draws.choices(recent, k=ROWS_A_STEP))
            optimiser.zero_grad()
            (policy_loss + value_loss).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 2.0)
            optimiser.step()
        print(
            f"round {version}: policy loss {policy_loss:.3f}, value loss {value_loss:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path, help="a new folder, which gets the versions")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--games", type=int, default=256, help="that are played side by side")
    parser.add_argument("--search", default="search_simulations=8,search_candidates=6")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    train(arguments.models, arguments.minutes, arguments.games, arguments.search, arguments.seed)
