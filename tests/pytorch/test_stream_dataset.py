import json
import os
import subprocess
import sys
from collections import defaultdict

import pytest

from tests.commands import ROOT
from tests.server.servers import Server

pytest.importorskip("torch")


def run_ranks(server, folder, attempt):
    words = [sys.executable, "-m", "tests.pytorch.rank", server.address, folder]
    options = {"cwd": ROOT, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, "stdout": -1}
    ranks = [subprocess.Popen([*words, rank, attempt], **options) for rank in "01"]
    try:
        return [json.loads(rank.communicate(timeout=120)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def test_ranks_and_their_loader_workers_see_each_phase_once_across_a_restart(tmp_path):
    phases, owners = defaultdict(list), defaultdict(set)
    for attempt in ("first", "second"):
        with Server(tmp_path / "run", nb_transitions_per_update=1300) as server:
            for rank, rows in enumerate(run_ranks(server, tmp_path, attempt)):
                assert len(rows) == 200
                for game_id, phase_ix in rows:
                    phases[game_id].append(phase_ix)
                    owners[game_id].add(rank)
    assert all(own == list(range(len(own))) for own in phases.values())
    assert {len(own) for own in owners.values()} == {1}
