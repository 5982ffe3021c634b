import dataclasses
import itertools
import json
import os
import pickle
import subprocess
import sys
import threading
from collections import defaultdict

import pytest

from diplo_gen import InputError
from tests.commands import ROOT, wait_for
from tests.server.servers import Server

torch = pytest.importorskip("torch")

from diplo_gen.pytorch import StreamDataset, stream_dataset  # noqa: E402


def run_ranks(server, folder, attempt):
    words = [sys.executable, "-m", "tests.pytorch.rank", server.address, folder]
    options = {"cwd": ROOT, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, "stdout": -1}
    ranks = [subprocess.Popen([*words, rank, attempt], **options) for rank in "01"]
    try:
        return [json.loads(rank.communicate(timeout=120)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.slow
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


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    with Server(folder, record="compact", nb_transitions_per_update=5000) as server:
        yield server.address


def loader_of(dataset, nb_workers=0, **options):
    return torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=nb_workers, **options)


def phases_of(batch):
    return list(zip(batch["game_ids"], batch["phase_ix"].tolist(), strict=True))


def learn(loader, nb_batches):
    return [phase for batch in itertools.islice(loader, nb_batches) for phase in phases_of(batch)]


def assert_each_once(phases):
    by_game = defaultdict(list)
    for game_id, phase_ix in phases:
        by_game[game_id].append(phase_ix)
    assert all(own == list(range(len(own))) for own in by_game.values())
    assert len(phases) > len(by_game)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "nb_workers", "options"),
    [
        ("alone", 0, {}),
        ("fork", 2, {"multiprocessing_context": "fork", "prefetch_factor": 12}),
        ("spawn", 1, {"multiprocessing_context": "spawn", "persistent_workers": True}),
    ],
)
def test_by_default_no_phase_is_lost_or_repeated(address, name, nb_workers, options):
    dataset = pickle.loads(pickle.dumps(StreamDataset(address, name, batch_size=7)))
    loader = loader_of(dataset, nb_workers, **options)
    phases = learn(loader, 5) + learn(loader, 4)
    dataset.new_version()
    learn(loader, 2)  # The learner dies before these are in any version.
    del loader
    phases += learn(loader_of(StreamDataset(address, name, batch_size=7)), 30)
    assert_each_once(phases)


@pytest.mark.slow
def test_a_learner_goes_back_to_any_checkpoint_and_only_it_commits(address):
    dataset = StreamDataset(address, "careful", batch_size=3)
    batches = iter(loader_of(dataset))
    learn(batches, 2)
    checkpoint, following = dataset.state_dict(), learn(batches, 9)
    dataset.commit()
    last = learn(batches, 1)
    dataset.new_version()
    del batches
    restarted = StreamDataset(address, "careful", batch_size=3)
    assert learn(loader_of(restarted), 1) == last
    with pytest.raises(InputError, match="commit"):
        learn(loader_of(restarted, 2), 1)
    restarted.load_state_dict(checkpoint)
    assert learn(loader_of(restarted), 10) == following + last


@pytest.mark.slow
def test_a_checkpoint_holds_for_any_number_of_workers_whatever_is_committed_later(address):
    def live(state, nb_workers, nb_batches):
        dataset = StreamDataset(address, "resizing", batch_size=5)
        dataset.load_state_dict(state)
        phases = learn(loader_of(dataset, nb_workers), nb_batches)
        dataset.commit()
        return phases, dataset.state_dict()

    first, state = live({"places": []}, 2, 1)  # One of its workers has given no batch.
    live(state, 2, 8)
    second, state = live(state, 0, 1)
    live(state, 2, 12)
    assert_each_once(first + second + live(state, 0, 30)[0])


@pytest.mark.slow
@pytest.mark.parametrize("is_persistent", [False, True])
def test_short_epochs_take_from_each_shard_in_turn(address, is_persistent):
    dataset = StreamDataset(address, f"brief {is_persistent}", batch_size=3)
    loader = loader_of(dataset, 2, persistent_workers=is_persistent)
    phases, shards = [], []
    for _ in range(3):
        batch = next(iter(loader))
        phases += phases_of(batch)
        shards.append(batch.place.shard[0])
    assert shards == [0, 1, 0]
    assert_each_once(phases)


@pytest.mark.slow
def test_a_persistent_worker_gets_what_it_fetches_ahead_so_that_the_next_epoch_begins(tmp_path):
    with Server(tmp_path, record="compact", nb_transitions_per_update=300) as server:
        dataset = StreamDataset(server.address, batch_size=200)  # That is over three quotas.
        loader, phases = loader_of(dataset, 1, persistent_workers=True, timeout=60), []
        for version in range(1, 4):
            phases += learn(loader, 1)
            dataset.new_version(version)
        del loader
    assert_each_once(phases)


LEARNER = """
import sys, torch, diplo_gen.pytorch
dataset = diplo_gen.pytorch.StreamDataset(sys.argv[1], batch_size=100)
for batch in torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2):
    print(flush=True)
"""


@pytest.mark.slow
def test_large_batches_are_played_for_or_refused_and_end_with_their_learner(tmp_path):
    def nb_connections():
        return sum(it["connections"] for it in server.status()["consumers"].values())

    with Server(tmp_path, record="compact", nb_transitions_per_update=300) as server:
        words = [sys.executable, "-c", LEARNER, server.address]
        with subprocess.Popen(words, stdout=subprocess.PIPE) as learner:
            assert learner.stdout.read(2) == b"\n\n"
            learner.kill()
        wait_for(lambda: not nb_connections())
        with pytest.raises(InputError, match="lower batch_size"):
            next(iter(StreamDataset(server.address, batch_size=10_000)))


def test_a_spawned_worker_keeps_the_rank_that_its_process_has_got_since(monkeypatch):
    dataset = StreamDataset("127.0.0.1:1")
    monkeypatch.setattr(stream_dataset, "_distributed_rank", lambda: (1, 2))
    assert pickle.loads(pickle.dumps(dataset))._rank == (1, 2)


def test_a_batch_is_done_when_the_learner_reads_it_unless_it_marks_its_own(address):
    dataset = StreamDataset(address, "marking", batch_size=3)
    untouched = dataset.state_dict()
    first, second, third = itertools.islice(dataset, 3)

    def _pin_memory_loop():
        third.items()

    assert torch.utils.data._utils.pin_memory._pin_memory_loop  # Its thread is named after it.
    pinning = threading.Thread(target=_pin_memory_loop)
    pinning.start()
    pinning.join()
    assert dataset.state_dict() == untouched
    assert {**second} and first["mask"] is not None  # noqa: PT018
    assert dataset.state_dict() == {"places": [dataclasses.astuple(second.place)]}
    dataset.mark(first)
    phases_of(third)
    assert dataset.state_dict() == {"places": [dataclasses.astuple(first.place)]}
