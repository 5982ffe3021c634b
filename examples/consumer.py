"""A learner's loop, for three updates. Start `diplo-gen serve` first."""

import argparse
from pathlib import Path

from diplo_gen import GameStream, make_batch

parser = argparse.ArgumentParser()
parser.add_argument("address", nargs="?", default="localhost:8600")
parser.add_argument("--checkpoint", type=Path, help="a file to keep the stream's position in")
arguments = parser.parse_args()
checkpoint = arguments.checkpoint
position = checkpoint.read_text() if checkpoint and checkpoint.exists() else None

with GameStream(arguments.address, position=position) as stream:
    for update in range(3):
        batch = make_batch(stream.read_quota())
        advantages = (batch.returns - batch.values * batch.has_value)[batch.mask]
        print(f"update {update}: {len(advantages)} transitions, advantage {advantages.mean():.3f}")
        # Here: train, save the weights together with the position, and publish the model.
        if checkpoint:
            checkpoint.write_text(stream.position)
        stream.commit()
        stream.new_version()
