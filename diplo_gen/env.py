"""The game as a PettingZoo ParallelEnv."""

import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np

from diplo_gen.base.errors import InputError, require_extra, unknown_name
from diplo_gen.config.hparams import HParams, as_hparams
from diplo_gen.data.targets.advantages import MonteCarlo
from diplo_gen.data.targets.rewards import choose_reward_fn
from diplo_gen.data.targets.scoring import Scorer
from diplo_gen.engine.features import model_inputs, order_vocabulary
from diplo_gen.engine.game import Game, wrap_game
from diplo_gen.engine.maps import load_map
from diplo_gen.play.episode.setup import start_trajectory
from diplo_gen.play.starts.mixture import Starts
from diplo_gen.watch.drawing.board import Svg, draw_board

require_extra("env", "pettingzoo", "diplo_gen.env")

from gymnasium import spaces  # noqa: E402
from pettingzoo import ParallelEnv  # noqa: E402

__all__ = ["parallel_env"]

PASS = 0
_FEATURES = ("board_state", "prev_orders_state", "phase", "builds_due")

ByAgent = dict[str, Any]


def parallel_env(
    hparams: HParams | Mapping[str, Any] | None = None,
    *,
    render_mode: str | None = None,
    **settings: Any,
) -> "DiplomacyEnv":
    """Reads the hparams for the map, start, endings and reward. They can be keywords too."""
    if "map_name" in settings:
        settings["map"] = settings.pop("map_name")
    return DiplomacyEnv(as_hparams(hparams).replace(**settings), render_mode)


class _Sheet:
    """The orders that one power is writing for a phase."""

    def __init__(self, game: Game, power: str, legal: Mapping[str, list[str]], due: int) -> None:
        self._legal = legal
        self._is_winter = due != 0
        self._open_locs = game.get_orderable_locations(power)
        self.nb_left = abs(due) or len(self._open_locs)
        self.orders: list[str] = []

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
    """

    metadata = {"name": "diplomacy_v0", "render_modes": ["svg"]}  # noqa: RUF012

    def __init__(self, hparams: HParams, render_mode: str | None = None) -> None:
        if render_mode not in (None, "svg"):
            raise unknown_name("render_mode", render_mode, ["svg"])
        self.render_mode = render_mode
        self._hparams = hparams
        self._map = load_map(hparams.map)
        self._starts = Starts(hparams)
        self._starts.warn_of_unused()
        self._reward_fn = choose_reward_fn(None, hparams)
        self._vocabulary = order_vocabulary()
        self._ids = {order: token for token, order in enumerate(self._vocabulary)}
        self._seed = secrets.randbits(32) if hparams.seed is None else hparams.seed
        self._nb_games = 0
        self.possible_agents = list(self._map.powers)
        self.agents: list[str] = []
        self.action_spaces = {power: spaces.Discrete(len(self._ids)) for power in self._map.powers}
        self.observation_spaces = {power: self._make_space() for power in self._map.powers}

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    @property
    def game(self) -> Game:
        """A copy of the position."""
        return wrap_game(self._map, self._trajectory.game().copy())

    def render(self) -> Svg:
        """The board, with the orders that the powers have given so far in this phase."""
        if not self._nb_games:
            raise InputError("no game is in play: call reset")
        game = self.game
        for power, sheet in self._sheets.items():
            game.set_orders(power, sheet.orders)
        return draw_board(game)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """`options` may hold a `state` to start from, as for `Game.set_state`."""
        if seed is not None:
            self._seed, self._nb_games = int(seed) % 2**64, 0
        hparams, start = self._hparams, Game(self._map.name)
        if options and "state" in options:
            start.set_state(options["state"])
        else:
            start = self._starts.request(self._seed, self._nb_games, 0).start(hparams)
        self._trajectory = start_trajectory(start, hparams, self._seed, self._nb_games, {})
        self._scorer = Scorer(self._trajectory, "", self._map, self._reward_fn, MonteCarlo())
        self._nb_games += 1
        self.agents = list(self.possible_agents)
        self._open_phase()
        return self._observe(), self._describe()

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
            sheet.write(self._vocabulary[action] if was_legal[power] and action != PASS else None)
        rewards = dict.fromkeys(self.agents, 0.0)
        if not any(sheet.nb_left for sheet in self._sheets.values()):
            rewards = self._play_phase()

        reason = self._trajectory.done_reason()
        terminations = dict.fromkeys(self.agents, reason not in ("", "phase_limit"))
        truncations = dict.fromkeys(self.agents, reason == "phase_limit")
        infos = {p: info | {"was_legal": was_legal[p]} for p, info in self._describe().items()}
        if reason:
            self.agents = []
        return self._observe(), rewards, terminations, truncations, infos

    def _play_phase(self) -> dict[str, float]:
        for power, sheet in self._sheets.items():
            self._trajectory.give(power, sheet.orders, ())
        self._trajectory.play(1)
        self._open_phase()
        (rewards,) = self._scorer.rewards(self._trajectory.nb_phases() - 1).tolist()
        return {power: rewards[self._map.slots.index(power)] for power in self._map.powers}

    def _open_phase(self) -> None:
        game = wrap_game(self._map, self._trajectory.game())
        inputs, legal = model_inputs([game]), game.get_all_possible_orders()
        self._features = {name: inputs[name][0] for name in _FEATURES}
        due = dict(zip(self._map.slots, self._features["builds_due"].tolist(), strict=True))
        self._sheets = {power: _Sheet(game, power, legal, due[power]) for power in self._map.powers}

    def _legal_actions(self, sheet: _Sheet) -> list[int]:
        return [self._ids[order] for order in sheet.choices()] or [PASS]

    def _observe(self) -> ByAgent:
        observations = {}
        for power, sheet in self._sheets.items():
            mask = np.zeros(len(self._ids), np.int8)
            mask[self._legal_actions(sheet)] = 1
            own_orders = np.zeros(len(self._map.locs), np.int32)
            own_orders[: len(sheet.orders)] = [self._ids[order] for order in sheet.orders]
            seen = {name: array.copy() for name, array in self._features.items()}
            seen |= {"own_orders": own_orders, "power": np.int64(self._map.slots.index(power))}
            observations[power] = {"observation": seen, "action_mask": mask}
        return observations

    def _describe(self) -> ByAgent:
        phase, reason = self._trajectory.game().phase_name(), self._trajectory.done_reason()
        return {power: {"phase": phase, "done_reason": reason} for power in self._map.powers}

    def _make_space(self) -> Any:
        nb_locs, nb_slots, nb_ids = len(self._map.locs), len(self._map.slots), len(self._ids)
        seen = {
            "board_state": spaces.Box(0, 1, (nb_locs, 35), np.uint8),
            "prev_orders_state": spaces.Box(0, 1, (nb_locs, 40), np.uint8),
            "phase": spaces.Box(0, np.array([2, 2, 99]), dtype=np.int32),
            "builds_due": spaces.Box(-nb_locs, nb_locs, (nb_slots,), np.int32),
            "own_orders": spaces.Box(0, nb_ids - 1, (nb_locs,), np.int32),
            "power": spaces.Discrete(nb_slots),
        }
        mask = spaces.Box(0, 1, (nb_ids,), np.int8)
        return spaces.Dict({"observation": spaces.Dict(seen), "action_mask": mask})
