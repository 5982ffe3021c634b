"""Many games as arrays, for a learner that plays in its own process."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path
from diplo_gen.base.numbers import as_whole
from diplo_gen.config.hparams import HParams, hparam_key
from diplo_gen.config.idle import Need, mention_idle
from diplo_gen.data.store.layout import game_id_of
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.data.targets.rewards import choose_reward_fn
from diplo_gen.data.targets.scoring import Scorer
from diplo_gen.engine.game import Game, wrap_game
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.run_spec import with_seed
from diplo_gen.play.episode.setup import start_trajectory
from diplo_gen.play.starts.mixture import Starts
from diplo_gen.vector.games import Arrays, Games, Played
from diplo_gen.vector.recording import Recording
from diplo_gen.vector.settings import GAME_KEYS, RECORD_KEYS, SEAT_KEYS, bots_by_seat, read_hparams

_MOST_GAMES, _MOST_THREADS, _MOST_PHASES = 1_000_000, 1024, 1_000_000
_INT32 = np.iinfo(np.int32)
_NOT_RESET, _CLOSED = "no game is in play: call reset", "the environment is closed"


class VectorEnv:
    """Games that each play one phase in a step, and start again when they end.

    B is `nb_games`, and an axis of 7 is the powers, from Austria to Turkey. Every array that it
    returns is new, and it never touches that array again. Calls from several threads take turns.
    It cannot be copied or pickled.

    Args:
      nb_games: How many games are in play.
      hparams: A run's, of which it reads the map, seed, starts, endings, reward, temperature and
        players. In `players`, `model` stands for the caller, and the others are bots.
      threads: How many work on a step. The games are the same with any number.
      truncate_after: Cuts a game short after this many phases, without its final reward.
      out: A run folder to record into. A game is stored when it is done, and a truncated one as a
        partial game, for `read_games(out, partial=True)`. The caller's orders have no
        log-probabilities or values there.
      **settings: More hparams, which win over `hparams`.

    Attributes:
      hparams: Those in force. After `reset` they have the seed, even if it was drawn.

    Raises:
      InputError: A setting is wrong, or has no effect here, or `out` holds other games.
    """

    def __init__(
        self,
        nb_games: int,
        hparams: HParams | Mapping[str, Any] | None = None,
        *,
        threads: int = 1,
        truncate_after: int | None = None,
        out: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        self.nb_games = _count("nb_games", nb_games, _MOST_GAMES)
        self._version = 0
        nb_threads = _count("threads", threads, _MOST_THREADS)
        self._most_phases = _MOST_PHASES
        if truncate_after is not None:
            self._most_phases = _count("truncate_after", truncate_after, _MOST_PHASES)
        keys_read = GAME_KEYS | SEAT_KEYS | RECORD_KEYS
        self.hparams = read_hparams(hparams, settings, keys_read, "a VectorEnv")
        with contextlib.ExitStack() as stack:
            self._recording: Recording | None = None
            if out is None:
                idle = sorted(RECORD_KEYS.intersection(map(hparam_key, settings)))
                mention_idle(self.hparams, dict.fromkeys(idle, Need("on a VectorEnv without out")))
                self._reward_fn = choose_reward_fn(None, self.hparams)
            else:
                folder = stack.enter_context(RunFolder(user_path(os.fspath(out)).absolute()))
                self._recording = Recording(folder, self.hparams)
                self.hparams = self._recording.hparams
                self._reward_fn = self._recording.reward_fn
            self._bots = bots_by_seat(self.hparams)
            own_games = self._recording.own_games if self._recording else None
            self._starts = Starts(self.hparams, own_games)
            self._resources = stack.pop_all()

        self._map = load_map(self.hparams.map)
        self._games = Games(self._map, self._reward_fn, self.nb_games, nb_threads, out is not None)
        # A game's draws are keyed by its count since the seed was given. Its number is unique.
        self._nb_started = self._recording.first_free_number if self._recording else 0
        self._first_number = 0
        self._numbers = np.zeros(self.nb_games, np.int64)
        self._nb_phases = np.zeros(self.nb_games, np.int32)
        self._learner_masks = np.zeros(self.nb_games, np.uint8)
        self._nb_steps = 0  # S, of the latest inputs
        self._lock = threading.RLock()
        self._refusal: str | None = _NOT_RESET

    def reset(self, seed: int | None = None) -> Arrays:
        """Starts a game in every row, and drops those in play.

        Args:
          seed: Decides every draw, and starts with that seed's first games. Without it, the
            games are the next ones of the seed in force.

        Returns:
          The inputs of `sample_orders`, with a row for each game and one set of orders.

        Raises:
          InputError: The seed is no whole number of 64 bits, or a start cannot be played.
        """
        with self._lock:
            if self._refusal == _CLOSED:
                raise InputError(_CLOSED)
            if seed is not None:
                self.hparams = self.hparams.replace(seed=seed)
                self._nb_started = 0
                self._first_number = self._recording.first_free_number if self._recording else 0
            self.hparams = with_seed(self.hparams)
            with self._changing_games():
                if self._recording:
                    self._recording.note_seed(self._seed)
                for row in range(self.nb_games):
                    self._start_game(row)
                return self._show(self._games.inputs(None, self.hparams.temperature))

    def step(
        self, choices: ArrayLike
    ) -> tuple[Arrays, NDArray[np.float32], NDArray[np.bool_], dict[str, Any]]:
        """Plays a phase of every game. A game that is done starts again at once.

        Args:
            choices: Whole numbers, [B, 7, S] or a model's [B, 1, 7, S]: each step's option, counted
                from its start. Those of a bot's power, and those past `step_counts`, are not read.

        Returns:
            The inputs, as from `reset`, in which a row that is done has the start of its next game;
            this phase's rewards, float32 [B, 7], without `penalty_per_phase`; whether each game is
            done, bool [B]; and a dict about the games that played this phase.

            - `terminated`, bool [B]: It has ended, and its final reward is paid. The year limit is
              an ending too.
            - `truncated`, bool [B]: It was cut short, so bootstrap from its last position.
            - `done_reason`, str [B]: As a saved game has it. Empty unless it is terminated.
            - `final_inputs`: The inputs of those last positions, with a row for each game that is
              done.
            - `is_learner`, bool [B, 7]: The caller played this power.
            - `centers`, int32 [B, 7]: After the phase.
            - `game_number`, int64 [B]: As a saved game has it.

        Raises:
            InputError: A choice is outside its step or closed, or the array has another shape or
                type. No game has moved. After any other exception, call `reset`.
        """
        with self._lock:
            self._require_games()
            self._games.choose(self._checked(choices))
            with self._changing_games():
                return self._play()

    def random_choices(self) -> NDArray[np.int32]:
        """Draws one of each step's open options, all equally likely.

        Returns:
            int32 [B, 7, S]. Each call draws anew, and the seed decides the draws.

        Raises:
            InputError: No game is in play.
        """
        with self._lock:
            self._require_games()
            return self._games.random_choices()

    @property
    def version(self) -> int:
        """The model's version, for starts that follow a schedule. It is 0 until you set it."""
        return self._version

    @version.setter
    def version(self, number: int) -> None:
        self._version = as_whole("version", number)

    @property
    def is_learner(self) -> NDArray[np.bool_]:
        """[B, 7]: the powers that the caller plays in the latest inputs. Each game deals them."""
        with self._lock:
            self._require_games()
            return self._learners()

    def game(self, row: int) -> Game:
        """Shows the position in one row of the latest inputs.

        Args:
            row: From 0 to B - 1.

        Returns:
            A copy.

        Raises:
            IndexError: There is no such row.
            InputError: No game is in play.
        """
        with self._lock:
            self._require_games()
            trajectory = self._games.trajectory(range(self.nb_games)[row])
            return wrap_game(self._map, trajectory.game().copy())

    def close(self) -> None:
        """Lets go of the run folder. The games in play are not recorded."""
        with self._lock:
            self._refusal = _CLOSED
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        """A shallow copy would step the same games as this, and count them apart."""
        raise TypeError("a VectorEnv cannot be copied or pickled: make one where it is needed")

    @property
    def _seed(self) -> int:
        assert self.hparams.seed is not None
        return self.hparams.seed

    def _require_games(self) -> None:
        if self._refusal:
            raise InputError(self._refusal)

    @contextlib.contextmanager
    def _changing_games(self) -> Iterator[None]:
        """An exception leaves some rows ahead of others, so only `reset` may follow it."""
        self._refusal = _NOT_RESET
        yield
        self._refusal = None

    def _checked(self, choices: ArrayLike) -> NDArray[np.int32]:
        try:
            given = np.asarray(choices)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"choices should be an array: {error!s:.200}") from None
        if given.dtype.kind not in "iu":
            raise InputError(f"choices should be whole numbers, not {given.dtype}")
        table = given[:, 0] if given.ndim == 4 and given.shape[1] == 1 else given
        needed = (self.nb_games, len(self._map.slots), self._nb_steps)
        if table.ndim != 3 or table.shape[:2] != needed[:2] or table.shape[2] < needed[2]:
            raise InputError(f"choices has the shape {list(given.shape)}, not {list(needed)}")
        if not np.can_cast(table.dtype, np.int32):  # A cast could wrap round to a legal choice.
            table = table.astype(np.float64).clip(_INT32.min, _INT32.max)
        return table.astype(np.int32, copy=False)

    def _play(self) -> tuple[Arrays, NDArray[np.float32], NDArray[np.bool_], dict[str, Any]]:
        played = self._games.play()
        self._nb_phases += 1
        done = self._nb_phases >= self._most_phases
        done[list(played.endings)] = True
        done_rows = done.nonzero()[0].tolist()

        def settle() -> tuple[NDArray[np.float32], dict[str, Any]]:
            """Nearly all of a step's Python, which so runs while the other threads have work."""
            rewards = self._games.rewards(played).astype(np.float32)
            info = self._describe(played, done, done_rows)
            if self._recording and done_rows:
                self._recording.store(done_rows)
            for row in done_rows:
                self._start_game(row)
            return rewards, info

        settled, inputs = self._games.inputs_after(settle, done_rows, self.hparams.temperature)
        rewards, info = settled
        return self._show(inputs), rewards, done, info

    def _describe(
        self, played: Played, done: NDArray[np.bool_], done_rows: list[int]
    ) -> dict[str, Any]:
        terminated = np.zeros(self.nb_games, bool)
        terminated[list(played.endings)] = True
        done_reasons = np.full(self.nb_games, "", object)
        done_reasons[terminated] = list(played.endings.values())
        return {
            "terminated": terminated,
            "truncated": done & ~terminated,
            "done_reason": done_reasons,
            "final_inputs": self._games.inputs(done_rows, self.hparams.temperature),
            "is_learner": self._learners(),
            "centers": played.centers.astype(np.int32),
            "game_number": self._numbers.copy(),
        }

    def _start_game(self, row: int) -> None:
        seed, count = self._seed, self._nb_started
        request = self._starts.request(seed, count, self._version)
        if self._first_number:
            number = self._first_number + count
            request = dataclasses.replace(request, game_number=number, draw_number=count)
        bots = dict(zip(request.powers, self._bots, strict=True))
        trajectory = start_trajectory(request.start(self.hparams), self.hparams, seed, count, bots)
        if self._recording:
            scorer = self._recording.follow(row, trajectory, request)
        else:
            scorer = Scorer(trajectory, game_id_of(str(seed), count), self._map, self._reward_fn)
        learners = self._map.mask_of(tuple(power for power, bot in bots.items() if not bot))
        self._games.seat(row, scorer, learners)
        self._learner_masks[row] = learners
        self._numbers[row] = request.game_number
        self._nb_phases[row] = 0
        self._nb_started += 1

    def _learners(self) -> NDArray[np.bool_]:
        masks = self._learner_masks[:, None]
        return np.unpackbits(masks, 1, len(self._map.slots), "little").view(np.bool_)

    def _show(self, inputs: Arrays) -> Arrays:
        self._nb_steps = inputs["step_sizes"].shape[2]
        return inputs


def _count(name: str, given: object, most: int) -> int:
    if isinstance(given, int | np.integer) and not isinstance(given, bool) and 1 <= given <= most:
        return int(given)
    raise InputError(f"{name} should be a whole number from 1 to {most:,}, not {given!r:.40}")
