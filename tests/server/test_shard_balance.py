import asyncio
from random import Random
from unittest.mock import Mock

import pytest

from diplo_gen import as_hparams
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.server.consumers import Place, Reader
from diplo_gen.server.readings import Reading
from diplo_gen.server.state import ServerState
from tests.server.simulation.world import Versions


def play_for_two_shards(path, is_of_loader):
    """The first shard's games are a tenth longer. Returns the numbers and each shard's phases."""

    async def main(folder):
        hparams = as_hparams({"nb_transitions_per_update": 1000})
        state = ServerState(folder, hparams, Versions(Random()), Mock(undelivered=None))
        for shard in range(2):
            reader = Reader("learner", shard, 2)
            state.consumers.register(reader, None)
            selection = state.consumers.selection(reader, Place(0), "transitions")
            state.readings.append(Reading(reader, "", selection, "", {}, 0, 0, True, is_of_loader))
        numbers, phases = [], [0, 0]
        for _ in range(600):
            numbers.append(number := state.next_game_number())
            length = 100 if number % 2 else 110
            phases[number % 2] += length
            envelope = str(number), number, "standard", True, 0, length, length, length
            assert await state.accept(Item(*envelope, None, None, "", bytes(7), b"z"))
        assert not folder.index.unfinished_numbers()
        return numbers, phases

    with RunFolder(path) as folder:
        return asyncio.run(main(folder))


@pytest.mark.parametrize(("is_of_loader", "surplus"), [(True, 500), (False, 3000)])
def test_only_a_loaders_shards_are_kept_abreast(tmp_path, is_of_loader, surplus):
    numbers, (longer, shorter) = play_for_two_shards(tmp_path, is_of_loader)
    assert longer - shorter == pytest.approx(surplus, abs=220)
    assert (numbers == list(range(600))) != is_of_loader
