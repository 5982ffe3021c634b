"""The run folder into which a VectorEnv writes its games."""

import dataclasses
from collections.abc import Iterable, Sequence

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.data.store.changes import store_hparams
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.data.targets.rewards import RewardFunction
from diplo_gen.data.targets.scoring import Scorer
from diplo_gen.engine import _core
from diplo_gen.generator.run_spec import RunSpec, settle_hparams
from diplo_gen.play.episode.recorder import Recorder, make_header
from diplo_gen.play.players.players import fill_seats
from diplo_gen.play.starts.own_games import OwnFolder
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.vector.settings import CALLER, GAME_KEYS, RECORD_KEYS, SEAT_KEYS

# In what is stored, `model` would mean a model of ours or a served one.
RECORDED_CALLER = "diplo_gen:VectorEnv"
_STORED_KEYS = GAME_KEYS | SEAT_KEYS | RECORD_KEYS


class Recording:
    """Writes to a folder that its maker keeps open.

    `hparams` are those given, over the folder's. Making it raises InputError if that would mix two
    kinds of game.
    """

    def __init__(self, folder: RunFolder, given: HParams) -> None:
        self._folder = folder
        self._recorders: dict[int, Recorder] = {}  # by row
        self.own_games = OwnFolder(folder.path, folder.index)
        stored = folder.manifest.hparams
        if stored and RECORDED_CALLER not in stored.get("players", ()):
            raise InputError(f"{folder.path} is not a VectorEnv's; choose another folder")
        settings = given.model_dump(include=given.model_fields_set & _STORED_KEYS - {"seed"})
        if "players" in settings or not stored:
            settings["players"] = _renamed(given.players, CALLER, RECORDED_CALLER)
        settled = settle_hparams(folder, settings)
        self.hparams: HParams = settled.replace(
            players=_renamed(settled.players, RECORDED_CALLER, CALLER),
            seed=settled.seed if given.seed is None else given.seed,
        )
        self._setup = RunSpec(folder.manifest.id, self.hparams).make_setup()
        self.reward_fn: RewardFunction = self._setup.reward_fn

    @property
    def first_free_number(self) -> int:
        return self._folder.index.totals.next_game_number

    def note_seed(self, seed: int) -> None:
        """The games from now on have this one."""
        self._setup = dataclasses.replace(self._setup, seed=seed)
        players = _renamed(self.hparams.players, CALLER, RECORDED_CALLER)
        stored = self.hparams.replace(players=players, seed=seed)
        store_hparams(self._folder, stored.model_dump(), "VectorEnv")

    def follow(self, row: int, trajectory: _core.Trajectory, request: GameRequest) -> Scorer:
        """For a game that has yet to play its first phase. The record has its scorer's rewards."""
        header = make_header(self._setup, request)
        seated = fill_seats(self.hparams.players, len(request.powers))
        header.players[:] = _renamed(seated, CALLER, RECORDED_CALLER)
        past = trajectory.game().last_movement_bytes()
        self._recorders[row] = Recorder(trajectory, header, self._setup, past)
        return self._recorders[row].scorer

    def store(self, rows: Iterable[int]) -> None:
        """A game that has not ended is stored as a partial one. Readers see them when it returns.

        Raises RunError if a write fails.
        """
        for row in rows:
            recorder = self._recorders.pop(row)
            has_ended = recorder.scorer.trajectory.done_reason()
            self._folder.append(recorder.complete_game() if has_ended else recorder.cut_partial())
        self._folder.commit()


def _renamed(players: Sequence[str], old: str, new: str) -> list[str]:
    return [new if name == old else name for name in players]
