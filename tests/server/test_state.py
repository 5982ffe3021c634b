import asyncio
from random import Random
from unittest.mock import Mock

from diplo_gen import as_hparams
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
