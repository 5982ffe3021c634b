"""The game as a PettingZoo ParallelEnv."""

import copy
import dataclasses
import secrets
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError, require_extra, unknown_name
from diplo_gen.base.numbers import as_seed
from diplo_gen.config.hparams import HParams
from diplo_gen.data.targets.rewards import choose_reward_fn
from diplo_gen.data.targets.scoring import Scorer
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of, wrap_game
from diplo_gen.engine.maps import load_map
from diplo_gen.play.episode.setup import start_trajectory
from diplo_gen.play.starts.mixture import Starts
from diplo_gen.protos.game_pb2 import PhaseHistory, State
from diplo_gen.vector.games import Games
from diplo_gen.vector.settings import GAME_KEYS, read_hparams
from diplo_gen.watch.drawing.board import Svg, draw_board

require_extra("env", "pettingzoo", "diplo_gen.env")

from gymnasium import spaces  # noqa: E402
from pettingzoo import ParallelEnv  # noqa: E402

__all__ = ["DiplomacyEnv", "parallel_env"]

PASS = 0
_FEATURES = ("board_state", "prev_orders_state", "phase", "builds_due")

ByAgent = dict[str, Any]
Orders = dict[str, list[str]]


def parallel_env(
    hparams: HParams | Mapping[str, Any] | None = None,
    *,
    render_mode: str | None = None,
    **settings: Any,
) -> "DiplomacyEnv":
    """Makes a PettingZoo environment of one game.

    Args:
        hparams: A run's, of which it reads the map, seed, starts, endings and reward.
        render_mode: None or "svg". `render` works with either.
        **settings: More of those hparams, which win over `hparams`.

    Returns:
        The environment. Call `reset` first.

    Raises:
        InputError: A setting is wrong, or has no effect here, as `env_constructor`.
    """
    hparams = read_hparams(hparams, settings, GAME_KEYS, "a PettingZoo environment")
    return DiplomacyEnv(hparams, render_mode)


class _Actions(spaces.Discrete):  # type: ignore[misc]
    """It draws what `Discrete` draws, which takes longer over a mask than a step does."""

    def sample(self, mask: Any = None, *others: Any, **named: Any) -> Any:
        is_usual = type(mask) is np.ndarray and mask.dtype == np.int8 and mask.shape == (self.n,)
        if is_usual and not (others or named):
            (allowed,) = mask.view(np.bool_).nonzero()
            if len(allowed) == 1 and mask[allowed[0]] == 1:
                return allowed[0]
            if set(mask[allowed].tobytes()) == {1}:
                return allowed[self.np_random.integers(len(allowed))]
        return super().sample(mask, *others, **named)


@dataclasses.dataclass
class _Phase:
    """What has been given for the phase in play."""

    actions: list[list[int]] = dataclasses.field(default_factory=list)  # by step and power
    presets: Orders = dataclasses.field(default_factory=dict)  # through `env.game`

    def with_presets(self, orders: Orders) -> Orders:
        """An action wins over a preset order in its province."""
        for power, presets in self.presets.items():
            acted = orders.get(power, [])
            ordered = {order[2:5] for order in acted}
            orders[power] = acted + [order for order in presets if order[2:5] not in ordered]
        return orders


class DiplomacyEnv(ParallelEnv):  # type: ignore[misc]
    """A game in which every power gives one order in each step. `parallel_env` makes it.

    The mask allows the orders of the power's next unit, or its remaining builds or removals, and
    only 0 once it has none left. When every power is done, the phase is played and the rewards are
    paid. All the agents stay to the end.

    The year limit is one of the game's endings: it pays the final reward, and the year is in the
    observation. So it is a termination like the others, and nothing is ever truncated.

    It can be copied and pickled at any step. Copies of a seeded environment play the same games,
    and others each draw their own.

    Args:
        hparams: As `parallel_env` has checked them.
        render_mode: None or "svg".

    Raises:
        InputError: For any other render mode.
    """

    metadata = {"name": "diplomacy_v0", "render_modes": ["svg"]}  # noqa: RUF012

    def __init__(self, hparams: HParams, render_mode: str | None = None) -> None:
        if render_mode not in (None, "svg"):
            raise unknown_name("render_mode", render_mode, ["svg"])
        self.render_mode = render_mode
        self._hparams = hparams
        self._map = load_map(hparams.map)
        self._starts: Starts | None = Starts(hparams)
        self._reward_fn = choose_reward_fn(None, hparams)
        self._given_seed = hparams.seed
        self._seed = self._nb_games = 0
        self._slots = tuple(np.int64(self._map.slots.index(power)) for power in self._map.powers)
        self.possible_agents = list(self._map.powers)
        self.agents: list[str] = []
        self.action_spaces = {
            power: _Actions(len(self._map.order_texts)) for power in self._map.powers
        }
        self.observation_spaces = {power: self._make_space() for power in self._map.powers}
        flat = spaces.flatten_space(spaces.Tuple([space for _, space in self._feature_spaces()]))
        self.state_space = spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32))

    def action_space(self, agent: str) -> Any:
        """Describes a power's actions.

        Args:
            agent: Such as "FRANCE".

        Returns:
            A `Discrete` over the ids of `order_vocabulary()`.
        """
        return self.action_spaces[agent]

    def observation_space(self, agent: str) -> Any:
        """Describes a power's observations.

        Args:
            agent: Such as "FRANCE".

        Returns:
            A `Dict` of `action_mask`, int8 [19367], and `observation`. That has `board_state`
            [81, 35], `prev_orders_state` [81, 40], `phase` [3] and `builds_due` [7], as a model
            gets them, the `power`, and the ids of its `own_orders` so far, [81].
        """
        return self.observation_spaces[agent]

    @property
    def game(self) -> Game:
        """The position. `set_state` and `set_orders` on it change this environment.

        Once it has been played on, with `process` or `play_out`, it is only a copy.
        """
        return _GameView(self)

    @property
    def done_reason(self) -> str:
        """As a saved game has it. Empty while the game goes on."""
        self._require_game()
        return self._trajectory.done_reason()

    def state(self) -> NDArray[np.float32]:
        """Gives what all the powers see, for a central critic.

        Returns:
            `board_state`, `prev_orders_state`, `phase` and `builds_due` end to end, float32 [6085],
            as `state_space` describes it.

        Raises:
            InputError: It has never been reset.
        """
        self._require_game()
        seen = self._sheets.observe(self._slots)[self.possible_agents[0]]["observation"]
        return np.concatenate([seen[name].ravel() for name in _FEATURES], dtype=np.float32)

    def render(self) -> Svg:
        """Returns the board, with the orders that the powers have given so far in this phase."""
        game = copy.copy(self.game)
        for power, orders in self._sheets.orders().items():
            game.set_orders(power, orders)
        return draw_board(game)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Starts a game.

        Args:
            seed: Decides every draw, and starts with that seed's first game. Without it, the game
                is the next one of the seed in force, if there is one.
            options: A dict, which may hold a `state` to start from, as for `Game.set_state`.

        Returns:
            The observations and the infos, each by power.

        Raises:
            InputError: The seed is no whole number, or the position is impossible.
        """
        given_seed, number = self._given_seed, self._nb_games
        if seed is not None:
            given_seed, number = as_seed(seed), 0
        # Drawn for each game, since the copies of an env would all inherit one that was kept.
        seed = secrets.randbits(64) if given_seed is None else given_seed
        hparams, start = self._hparams, Game(self._map.name)
        if options and "state" in options:
            start.set_state(options["state"])
        else:
            self._starts = self._starts or Starts(hparams)
            start = self._starts.request(seed, number, 0).start(hparams)
        self._given_seed, self._seed, self._nb_games = given_seed, seed, number + 1
        self._moves: list[Game | Orders] = [start]
        self._rebuild([])
        self.agents = list(self.possible_agents)
        self._open_phase()
        infos = {power: {"was_legal": True} for power in self.agents}
        return self._sheets.observe(self._slots), infos

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Takes one order from each power, and plays the phase if that was the last.

        Args:
            actions: Ids by power. One that is missing or outside the mask leaves the unit without
                an order.

        Returns:
            The observations, rewards, terminations, truncations and infos, each by power. An info
            holds only the flag `was_legal`, since TorchRL's `PettingZooWrapper` needs numbers.

        Raises:
            InputError: No game is in play, a key is no agent, or an action is no whole number.
        """
        if not self.agents:
            raise InputError("no game is in play: call reset")
        given = self._read_actions(actions)
        self._phase.actions.append(given)
        infos = self._sheets.write(given)
        rewards = self._play_phase() if self._sheets.are_full() else dict.fromkeys(self.agents, 0.0)

        is_over = bool(self._trajectory.done_reason())
        terminations = dict.fromkeys(self.agents, is_over)
        truncations = dict.fromkeys(self.agents, False)
        if is_over:
            self.agents = []
        return self._sheets.observe(self._slots), rewards, terminations, truncations, infos

    def _read_actions(self, actions: Mapping[str, int]) -> list[int]:
        """In the order of the map's powers."""
        if not hasattr(actions, "keys"):
            raise InputError(f"actions should be a dict by power, not {type(actions).__name__}")
        if unknown := actions.keys() - self.agents:
            raise InputError(f"{unknown.pop()!r} is not an agent; they are {self.agents}")
        ids = []
        for power in self._map.powers:
            action = actions.get(power, PASS)
            try:
                number = int(action)
            except (TypeError, ValueError, OverflowError):
                number = None
            if number is None or number != action:
                raise InputError(
                    f"the action of {power} should be an order's id in order_vocabulary(), "
                    f"not {action!r:.40}"
                )
            ids.append(number)
        return ids

    def _play_phase(self) -> dict[str, float]:
        orders = self._phase.with_presets(self._sheets.orders())
        self._moves.append(orders)
        self._give(orders)
        (rewards,) = self._games.rewards(self._games.play()).tolist()
        self._open_phase()
        return {
            power: rewards[slot] for power, slot in zip(self._map.powers, self._slots, strict=True)
        }

    @property
    def _trajectory(self) -> _core.Trajectory:
        return self._scorer.trajectory

    def _require_game(self) -> None:
        if not self._nb_games:
            raise InputError("no game is in play: call reset")

    def _give(self, orders: Orders) -> None:
        for power, given in orders.items():
            self._trajectory.give(power, given, ())

    def _set_position(self, game: Game) -> None:
        self._moves.append(game)
        self._trajectory.set_position(core_of(game))
        self._games.seat(0, self._scorer)
        self._open_phase()

    def _rebuild(self, users_rewards: list[list[float]]) -> None:
        """The core's record cannot be pickled, but playing the game again takes a millisecond."""
        start, *moves = self._moves
        assert isinstance(start, Game)
        trajectory = start_trajectory(start, self._hparams, self._seed, self._nb_games - 1, {})
        self._scorer = Scorer(trajectory, "", self._map, self._reward_fn)
        self._scorer.users_rewards = users_rewards
        for move in moves:
            if isinstance(move, Game):
                trajectory.set_position(core_of(move))
            else:
                self._give(move)
                trajectory.play(1)
        self._games = Games(self._map, self._reward_fn, nb_rows=1)
        self._games.seat(0, self._scorer)

    def __getstate__(self) -> dict[str, Any]:
        """The starts may hold open files, so a twin makes its own when it is reset."""
        fields = vars(self) | {"_starts": None}
        if fields.pop("_games", None):
            del fields["_sheets"]
            fields["_scorer"] = self._scorer.users_rewards
        return fields

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.__dict__.update(fields)
        if "_scorer" in fields:
            self._rebuild(fields["_scorer"])
            self._sheets = _core.OrderSheets(self._trajectory.game())
            for actions in self._phase.actions:
                self._sheets.write(actions)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo) | {"_starts": self._starts})
        return twin

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _open_phase(self) -> None:
        self._phase = _Phase()
        self._sheets = _core.OrderSheets(self._trajectory.game())

    def _feature_spaces(self) -> list[tuple[str, Any]]:
        nb_locs, nb_slots = len(self._map.locs), len(self._map.slots)
        return [
            ("board_state", spaces.Box(0, 1, (nb_locs, 35), np.uint8)),
            ("prev_orders_state", spaces.Box(0, 1, (nb_locs, 40), np.uint8)),
            ("phase", spaces.Box(0, np.array([2, 2, 99]), dtype=np.int32)),
            ("builds_due", spaces.Box(-nb_locs, nb_locs, (nb_slots,), np.int32)),
        ]

    def _make_space(self) -> Any:
        nb_ids = len(self._map.order_texts)
        seen = dict(self._feature_spaces()) | {
            "own_orders": spaces.Box(0, nb_ids - 1, (len(self._map.locs),), np.int32),
            "power": spaces.Discrete(len(self._map.slots)),
        }
        mask = spaces.Box(0, 1, (nb_ids,), np.int8)
        return spaces.Dict({"observation": spaces.Dict(seen), "action_mask": mask})


class _GameView(Game):
    """A copy that passes edits on to its environment, until either of the two has moved on."""

    __slots__ = ("_env", "_phase", "_presets")

    def __init__(self, env: DiplomacyEnv) -> None:
        env._require_game()
        self._map, self._core, self._powers = env._map, env._trajectory.game().copy(), None
        self._env = env
        self._phase = env._phase
        self._presets = self._phase.presets
        for power, orders in self._presets.items():
            self._core.set_orders(power, orders)

    def set_state(
        self, state: Mapping[str, Any] | State, previous_movement: PhaseHistory | None = None
    ) -> None:
        before, env = self.get_state(), self._env
        super().set_state(state, previous_movement)
        if self._phase is env._phase and env.agents and self.get_state() != before:
            env._set_position(copy.copy(self))
            self._phase = env._phase
            self._presets = {}
        self._pass_on_orders()

    def set_orders(self, power_name: str, orders: Iterable[str] | str) -> list[str]:
        dropped = super().set_orders(power_name, orders)
        self._pass_on_orders()
        return dropped

    def clear_orders(self, power_name: str | None = None) -> None:
        super().clear_orders(power_name)
        self._pass_on_orders()

    def process(self) -> _core.ProcessedPhase:
        self._detach()
        return super().process()

    def play_out(self, bots: str | Mapping[str, str], seed: int = 0, last_year: int = 1935) -> int:
        self._detach()
        return super().play_out(bots, seed, last_year)

    def _pass_on_orders(self) -> None:
        self._phase.presets = self._core.orders()

    def _detach(self) -> None:
        """It is being used to look ahead, so the orders set on it were not for the environment."""
        self._phase.presets = self._presets
        self._phase = _Phase()

    def __copy__(self) -> Any:
        return wrap_game(self._map, self._core.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy(self).__reduce__()
