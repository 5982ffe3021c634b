import asyncio
from random import Random
from unittest.mock import Mock

from diplo_gen import as_hparams
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.server.state import ServerState
from tests.server.simulation.world import Versions


def test_changes_that_come_together_share_a_sync_and_none_is_answered_before_it(
    tmp_path, monkeypatch
):
    changed, syncs = [], []

    async def change(state, name):
        changed.append(name)
        await state.settle_with_others()
        assert name in syncs[-1]

    async def main(folder):
        state = ServerState(folder, as_hparams({}), Versions(Random()), Mock(undelivered=None))
        commit = folder.commit
        monkeypatch.setattr(folder, "commit", lambda: (commit(), syncs.append("".join(changed))))
        await asyncio.gather(*(change(state, name) for name in "abc"))
        await change(state, "d")

    with RunFolder(tmp_path, is_durable=True) as folder:
        asyncio.run(main(folder))
        assert syncs == ["abc", "abcd"]


def test_an_outside_game_of_a_higher_version_is_stale_after_a_rollback(tmp_path):
    def game_of(version, name):
        return Item(name, None, "standard", True, 0, 1, 7, 7, version, version, "", bytes(7), b"z")

    async def main(folder):
        versions = Versions(Random())
        hparams = as_hparams({"max_policy_lag": 2})
        state = ServerState(folder, hparams, versions, Mock(undelivered=None))
        assert await state.accept(game_of(5, "ahead"))
        versions.lineage.rollbacks.append((2, 1))
        assert not await state.accept(game_of(5, "abandoned"))
        assert await state.accept(game_of(1, "kept"))

    with RunFolder(tmp_path) as folder:
        asyncio.run(main(folder))
