"""What a match and a tournament share: a fixed number of whole games among entrants."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.config.idle import refuse_idle
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.prepared_run import PreparedRun, prepare_run
from diplo_gen.generator.run_spec import RunSpec, with_seed
from diplo_gen.generator.sizing import Purpose
from diplo_gen.learning.arena.entrants import Entrants, trained_map
from diplo_gen.play.starts.requests import GameRequest


def match_hparams(names: Sequence[str], given: Mapping[str, Any], is_stored: bool) -> HParams:
    given = {hparam_key(key): value for key, value in given.items()}
    usual = {"record": "full" if is_stored else "compact"}
    if not given.get("map"):
        given["map"] = trained_map(names)
    # These are the match's own, whatever a file that was written for a run says.
    own = {"players": "hold", "mode": "self-play", "update_phases": 0, "update_interval": 0}
    hparams = as_hparams(usual | given | own)
    refuse_idle(hparams, given | own)
    return with_seed(hparams)


class Contest:
    """An aggregator. `score` takes each game as it ends, and may call `stop`."""

    def __init__(self, entrants: Entrants, num_games: int, score: Callable[[Item], object]) -> None:
        self._entrants = entrants
        self._num_games = num_games
        self._numbers = iter(range(num_games))
        self._score = score

    def play(
        self,
        spec: RunSpec,
        purpose: Purpose,
        request: Callable[[PreparedRun, int, int], GameRequest],
        out: Path | None,
    ) -> None:
        """Blocks. `request` makes a game from its number and the version."""
        with RunFolder(out) if out else contextlib.nullcontext() as self._folder:
            if self._folder:
                if self._folder.index.totals.offset:
                    raise InputError(f"{out} holds games already; choose another folder")
                spec = dataclasses.replace(spec, run_id=self._folder.manifest.id)
            with prepare_run(spec, purpose, self._num_games) as run:
                if self._folder and not spec.roster:  # No hparams say who a roster's players are.
                    hparams = spec.hparams.model_dump()
                    self._folder.update_manifest(hparams=hparams, num_games=self._num_games)
                self._generator = Generator(run, self, request=functools.partial(request, run))
                asyncio.run(self._generator.run())

    def stop(self) -> None:
        self._generator.stop()

    def next_game_number(self) -> int | None:
        return next(self._numbers, None)

    def delivered(self, game_number: int) -> tuple[bytes, ...]:
        return ()

    async def accept(self, item: Item) -> bool:
        self._entrants.note(item)
        if self._folder:
            self._folder.append(item)
        self._score(item)
        return True
