"""The game as a PettingZoo ParallelEnv."""

import copy
import functools
import secrets
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError, require_extra, unknown_name
from diplo_gen.config.hparams import LEARNER_KEYS, HParams, Role, as_hparams, hparam_key, keys_with
from diplo_gen.config.idle import is_written, mention_idle, refuse_idle, start_needs
from diplo_gen.config.values import as_seed
from diplo_gen.data.targets.rewards import choose_reward_fn
from diplo_gen.data.targets.scoring import Scorer
from diplo_gen.engine import _core
from diplo_gen.engine.features import model_inputs, order_vocabulary
from diplo_gen.engine.game import Game, core_of, wrap_game
from diplo_gen.engine.maps import load_map
from diplo_gen.play.episode.setup import start_trajectory
from diplo_gen.play.starts.mixture import Starts
from diplo_gen.protos.game_pb2 import PhaseHistory, State
from diplo_gen.watch.drawing.board import Svg, draw_board

require_extra("env", "pettingzoo", "diplo_gen.env")

from gymnasium import spaces  # noqa: E402
from pettingzoo import ParallelEnv  # noqa: E402

__all__ = ["parallel_env"]

PASS = 0
_FEATURES = ("board_state", "prev_orders_state", "phase", "builds_due")
_READ = keys_with(Role.START) - {"env_constructor"} | {
    *("map", "seed", "max_nb_years", "auto_draw", "nb_thrashing_states", "reward_fn")
}

ByAgent = dict[str, Any]


@functools.cache
def _order_ids() -> dict[str, int]:
    return {order: token for token, order in enumerate(order_vocabulary())}


def parallel_env(
    hparams: HParams | Mapping[str, Any] | None = None,
    *,
    render_mode: str | None = None,
    **settings: Any,
) -> "DiplomacyEnv":
    """Reads the hparams for the map, start, endings and reward. They can be keywords too."""
    hparams = as_hparams(hparams).replace(**settings)
    # The hparams may be a whole run's, but a keyword was meant for this environment.
    for key in sorted({"env_constructor", *map(hparam_key, settings)} - _READ - LEARNER_KEYS):
        if is_written(hparams, key):
            raise InputError(f"hparam {key} has no effect on a PettingZoo environment")
    refuse_idle(hparams, {*hparams.model_fields_set, "players"})
    mention_idle(hparams, start_needs(hparams))
    return DiplomacyEnv(hparams, render_mode)


class _Sheet:
    """The orders that one power is writing for a phase."""

    def __init__(self, game: Game, power: str, legal: Mapping[str, list[str]], due: int) -> None:
        self._is_winter = due != 0
        self._open_locs = game.get_orderable_locations(power)
        self._legal = {loc: legal[loc] for loc in self._open_locs}
        self.nb_left = abs(due) or len(self._open_locs)
        self.orders: list[str] = []
        self.preset: list[str] = []  # through `env.game`

    def all_orders(self) -> list[str]:
        """An action wins over a preset order in its province."""
        ordered = {order[2:5] for order in self.orders}
        return self.orders + [order for order in self.preset if order[2:5] not in ordered]

    def choices(self) -> list[str]:
        if not self.nb_left:
            return []
        locs = self._open_locs if self._is_winter else self._open_locs[:1]
        return [order for loc in locs for order in self._legal[loc]]

    def write(self, order: str | None) -> None:
        """None uses up the turn without an order."""
        self.nb_left = max(0, self.nb_left - 1)
        if order:
            self.orders.append(order)
        if not self._is_winter:
            del self._open_locs[:1]
        elif order and order != "WAIVE":
            self._open_locs.remove(order[2:5])


class DiplomacyEnv(ParallelEnv):  # type: ignore[misc]
    """In each step every power gives one order: its id in `order_vocabulary()`.

    The mask allows the orders of the power's next unit, or its remaining builds or removals, and
    only PASS once it has none left. When every power is done the phase is played. An action
    outside the mask leaves that unit without an order.

    The year limit is one of the game's endings: it pays the final reward, and the year is in the
    observation. So it is a termination like the others, and nothing is ever truncated.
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
        self.possible_agents = list(self._map.powers)
        self.agents: list[str] = []
        self.action_spaces = {
            power: spaces.Discrete(len(_order_ids())) for power in self._map.powers
        }
        self.observation_spaces = {power: self._make_space() for power in self._map.powers}
        flat = spaces.flatten_space(spaces.Tuple([it for _, it in self._feature_spaces()]))
        self.state_space = spaces.Box(flat.low.astype(np.float32), flat.high.astype(np.float32))

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def observation_space(self, agent: str) -> Any:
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
        """For a central critic: the four arrays that all the powers see, end to end."""
        self._require_game()
        return np.concatenate(
            [self._features[name].ravel() for name in _FEATURES], dtype=np.float32
        )

    def render(self) -> Svg:
        """The board, with the orders that the powers have given so far in this phase."""
        game = copy.copy(self.game)
        for power, sheet in self._sheets.items():
            game.set_orders(power, sheet.orders)
        return draw_board(game)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """`options` may hold a `state` to start from, as for `Game.set_state`."""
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
        self._moves: list[Game | dict[str, list[str]]] = [start]
        self._rebuild([])
        self.agents = list(self.possible_agents)
        self._open_phase()
        return self._observe(), {power: {"was_legal": True} for power in self.agents}

    def step(
        self, actions: Mapping[str, int]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise InputError("no game is in play: call reset")
        if unknown := set(actions) - set(self.agents):
            raise InputError(f"{unknown.pop()!r} is not an agent; they are {self.agents}")
        was_legal = {}
        for power, sheet in self._sheets.items():
            action = int(actions.get(power, PASS))
            was_legal[power] = action in self._legal_actions(sheet)
            sheet.write(
                self._map.order_texts[action] if was_legal[power] and action != PASS else None
            )
        rewards = dict.fromkeys(self.agents, 0.0)
        if not any(sheet.nb_left for sheet in self._sheets.values()):
            rewards = self._play_phase()

        is_over = bool(self.done_reason)
        terminations = dict.fromkeys(self.agents, is_over)
        truncations = dict.fromkeys(self.agents, False)
        infos = {power: {"was_legal": was_legal[power]} for power in self.agents}
        if is_over:
            self.agents = []
        return self._observe(), rewards, terminations, truncations, infos

    def _play_phase(self) -> dict[str, float]:
        orders = {power: sheet.all_orders() for power, sheet in self._sheets.items()}
        self._moves.append(orders)
        self._apply(orders)
        self._open_phase()
        (rewards,) = self._scorer.rewards(self._trajectory.nb_phases() - 1).tolist()
        return {power: rewards[self._map.slots.index(power)] for power in self._map.powers}

    def _require_game(self) -> None:
        if not self._nb_games:
            raise InputError("no game is in play: call reset")

    def _apply(self, move: Game | dict[str, list[str]]) -> None:
        if isinstance(move, Game):
            self._trajectory.set_position(core_of(move))
            return
        for power, orders in move.items():
            self._trajectory.give(power, orders, ())
        self._trajectory.play(1)

    def _rebuild(self, users_rewards: list[list[float]]) -> None:
        """The core's record cannot be pickled, but playing the game again takes a millisecond."""
        start, *moves = self._moves
        assert isinstance(start, Game)
        self._trajectory = start_trajectory(
            start, self._hparams, self._seed, self._nb_games - 1, {}
        )
        self._scorer = Scorer(self._trajectory, "", self._map, self._reward_fn)
        self._scorer.users_rewards = users_rewards
        for move in moves:
            self._apply(move)

    def __getstate__(self) -> dict[str, Any]:
        """The starts may hold open files, so a twin makes its own when it is reset."""
        fields = vars(self) | {"_starts": None}
        if fields.pop("_trajectory", None):
            fields["_scorer"] = self._scorer.users_rewards
        return fields

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.__dict__.update(fields)
        if "_scorer" in fields:
            self._rebuild(fields["_scorer"])

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo) | {"_starts": self._starts})
        return twin

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _open_phase(self) -> None:
        game = wrap_game(self._map, self._trajectory.game())
        inputs, legal = model_inputs([game]), game.get_all_possible_orders()
        self._features = {name: inputs[name][0] for name in _FEATURES}
        due = dict(zip(self._map.slots, self._features["builds_due"].tolist(), strict=True))
        self._sheets = {power: _Sheet(game, power, legal, due[power]) for power in self._map.powers}

    def _legal_actions(self, sheet: _Sheet) -> list[int]:
        return [_order_ids()[order] for order in sheet.choices()] or [PASS]

    def _observe(self) -> ByAgent:
        observations = {}
        for power, sheet in self._sheets.items():
            mask = np.zeros(len(_order_ids()), np.int8)
            mask[self._legal_actions(sheet)] = 1
            own_orders = np.zeros(len(self._map.locs), np.int32)
            own_orders[: len(sheet.orders)] = [_order_ids()[order] for order in sheet.orders]
            seen = {name: array.copy() for name, array in self._features.items()}
            seen |= {"own_orders": own_orders, "power": np.int64(self._map.slots.index(power))}
            observations[power] = {"observation": seen, "action_mask": mask}
        return observations

    def _feature_spaces(self) -> list[tuple[str, Any]]:
        nb_locs, nb_slots = len(self._map.locs), len(self._map.slots)
        return [
            ("board_state", spaces.Box(0, 1, (nb_locs, 35), np.uint8)),
            ("prev_orders_state", spaces.Box(0, 1, (nb_locs, 40), np.uint8)),
            ("phase", spaces.Box(0, np.array([2, 2, 99]), dtype=np.int32)),
            ("builds_due", spaces.Box(-nb_locs, nb_locs, (nb_slots,), np.int32)),
        ]

    def _make_space(self) -> Any:
        nb_ids = len(_order_ids())
        seen = dict(self._feature_spaces()) | {
            "own_orders": spaces.Box(0, nb_ids - 1, (len(self._map.locs),), np.int32),
            "power": spaces.Discrete(len(self._map.slots)),
        }
        mask = spaces.Box(0, 1, (nb_ids,), np.int8)
        return spaces.Dict({"observation": spaces.Dict(seen), "action_mask": mask})


class _GameView(Game):
    """A copy that passes edits on to its environment, until either of the two has moved on."""

    __slots__ = ("_env", "_presets", "_sheets")

    def __init__(self, env: DiplomacyEnv) -> None:
        env._require_game()
        self._map, self._core, self._powers = env._map, env._trajectory.game().copy(), None
        self._env, self._sheets = env, env._sheets
        self._presets = {power: sheet.preset for power, sheet in self._sheets.items()}
        for power, orders in self._presets.items():
            self._core.set_orders(power, orders)

    def set_state(
        self, state: Mapping[str, Any] | State, previous_movement: PhaseHistory | None = None
    ) -> None:
        before, env = self.get_state(), self._env
        super().set_state(state, previous_movement)
        if self._sheets is env._sheets and env.agents and self.get_state() != before:
            env._moves.append(copy.copy(self))
            env._apply(self)
            env._open_phase()
            self._sheets, self._presets = env._sheets, {}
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
        for power, sheet in self._sheets.items():
            sheet.preset = self._core.orders()[power]

    def _detach(self) -> None:
        """It is being used to look ahead, so the orders set on it were not for the environment."""
        for power, sheet in self._sheets.items():
            sheet.preset = self._presets.get(power, [])
        self._sheets = {}

    def __copy__(self) -> Any:
        return wrap_game(self._map, self._core.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy(self).__reduce__()
