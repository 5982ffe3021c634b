"""A learner's loop, for three updates. Start `diplo-gen serve` first."""

import argparse

from diplo_gen import GameStream, make_batch

parser = argparse.ArgumentParser()
parser.add_argument("address", nargs="?", default="localhost:8600")
parser.add_argument("--quota", type=int, default=32_768, help="nb_transitions_per_update")
arguments = parser.parse_args()

with GameStream(arguments.address) as stream:
    for update in range(3):
        items = []
        while sum(item.nb_transitions for item in items) < arguments.quota:
            items.append(next(stream))
        batch = make_batch(items)
        advantages = (batch.returns - batch.values)[batch.mask]
        print(f"update {update}: {len(advantages)} transitions, advantage {advantages.mean():.3f}")
        # Here: train, save a checkpoint with stream.offset, and publish the model.
        stream.commit()
        stream.new_version()
