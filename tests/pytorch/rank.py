"""One of two ranks, with two loader workers. Arguments: the server, a folder, the rank."""

import itertools
import json
import sys
from pathlib import Path

import torch
import torch.distributed

from diplo_gen import GameStream
from diplo_gen.pytorch import StreamDataset

address, folder, rank = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
meeting, checkpoint = folder / f"meeting-{sys.argv[4]}", folder / f"rank-{rank}.pt"
torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
dataset = StreamDataset(address, batch_size=10, auto_commit=False)
if checkpoint.exists():
    dataset.load_state_dict(torch.load(checkpoint))
torch.distributed.barrier()

rows = []
with GameStream(address, name=None) as onlooker:  # It is open as the loader forks.
    onlooker.read(60)
    loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2)
    for step, batch in enumerate(itertools.islice(loader, 20), 1):
        nb_rows = torch.tensor(len(batch["board_state"]))
        torch.distributed.all_reduce(nb_rows)
        assert nb_rows == 20
        rows += zip(batch["game_ids"], batch["phase_ix"].tolist(), strict=True)
        dataset.mark(batch)
        if step % 10 == 0:
            dataset.new_version()
    assert onlooker.read(60)
torch.save(dataset.state_dict(), checkpoint)
print(json.dumps(rows))
