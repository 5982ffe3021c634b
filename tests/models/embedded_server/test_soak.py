"""New versions, one after another, under load. SOAK_VERSIONS=300 is a longer check."""

import asyncio
import gc
import itertools
import os
import shutil
import sys

import pytest

from diplo_gen import generate_trajectory
from tests.commands import ROOT, Background

NB_VERSIONS = int(os.environ.get("SOAK_VERSIONS", "16"))
NB_GAMES_AT_ONCE = 8
# The server's resident bytes, and the objects in this process, which is the client.
MOST_GROWTH = {"server": 20 << 20, "client": 5000}


@pytest.mark.slow
def test_version_after_version_loses_no_game_and_leaks_no_memory(model_folder, tmp_path):
    def publish(version):
        staging = shutil.copytree(model_folder / "1", tmp_path / "staging")
        if version % 2 == 0:
            with (staging / "saved_model.pb").open("ab") as graph:
                graph.write(b"\x08\x01" * version)  # A field repeated: other bytes, a full load.
        staging.rename(tmp_path / str(version))

    async def play():
        while NB_VERSIONS not in seen:
            game = await generate_trajectory(
                ["model"], None, None, hparams=hparams, game_number=next(numbers)
            )
            versions = [max(it.model_versions.values(), default=0) for it in game.phases[:-1]]
            assert (game.done_reason, game.phases[-1].name[1:5]) == ("phase_limit", "1903")
            assert versions == sorted(versions)
            seen.update(versions)
            await asyncio.sleep(0.1)

    async def keep_publishing():
        for version in range(2, NB_VERSIONS + 1):
            publish(version)
            while version not in seen:
                await asyncio.sleep(0.05)
            gc.collect()
            memory["server"].append(server.process.memory_info().rss)
            memory["client"].append(sys.getallocatedblocks())

    async def soak():
        await asyncio.gather(keep_publishing(), *(play() for _ in range(NB_GAMES_AT_ONCE)))

    publish(1)
    seen, memory, numbers = set(), {"server": [], "client": []}, itertools.count()
    batching = ["--enable_batching", "--batching_parameters_file", ROOT / "serving/batching.config"]
    with Background("model-server", "--model_base_path", tmp_path, "--port=0", *batching) as server:
        hparams = {"serving": server.read_line().split()[-1], "max_nb_years": 2, "batch_size": 4}
        asyncio.run(soak())
    print(f"{next(numbers)} games on {len(seen)} versions; {memory}")
    # The first half is for the pools of memory to reach their size. Load makes peaks that pass,
    # but a leak raises even the lowest of the last sizes.
    for side, sizes in memory.items():
        growth = min(sizes[-NB_VERSIONS // 4 :]) - max(sizes[: NB_VERSIONS // 2])
        assert growth < MOST_GROWTH[side], side
