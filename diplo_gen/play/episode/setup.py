"""What all the games of a run have in common, and how one of them is set up."""

import dataclasses
import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar, cast

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.base.plugins import find_plugin, load_plugin, require_method
from diplo_gen.config.hparams import POWERS, HParams
from diplo_gen.config.values import parse_weights
from diplo_gen.data.targets.advantages import AdvantageFunction
from diplo_gen.data.targets.meaning import describe_returns
from diplo_gen.data.targets.rewards import RewardFunction
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of, wrap_game
from diplo_gen.engine.maps import Map
from diplo_gen.models.inference.codecs import Codec, make_codecs
from diplo_gen.models.inference.dipnet_adapter import DIPNET_ADAPTER
from diplo_gen.models.inference.fixed_shapes import Shape, shapes_for
from diplo_gen.models.inference.interfaces import Adapter
from diplo_gen.models.inference.pins import Pins
from diplo_gen.play.players.players import ModelPlayer, is_search, learner_seats
from diplo_gen.play.players.seating import Seating, game_random
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.protos.game_pb2 import ReturnMeaning

T = TypeVar("T")


class Environment(Protocol):
    """What a class of your own needs, to change or end games as they go.

    One is made from the hparams for each game. Both methods may be async, and may call
    `game.set_state`.
    """

    def reset(self, game: Game) -> Awaitable[None] | None:
        """Is called before the first phase.

        Args:
            game: The position that the game is about to start from.

        Returns:
            Nothing.
        """

    def step(
        self, game: Game, orders: Mapping[str, list[str]]
    ) -> str | bool | Awaitable[str | bool | None] | None:
        """Is called after each phase. The hparams' endings apply as well.

        Args:
            game: The position reached.
            orders: By power, as executed.

        Returns:
            None or False to go on. A text ends the game, as its `done_reason`, and True ends it as
            "environment".
        """


EnvConstructor = Callable[[HParams], Environment]


def find_env_constructor(hparams: HParams) -> EnvConstructor | None:
    """The one that the hparams name. It is tried once, so that a mistake shows at the start."""
    if hparams.env_constructor is None:
        return None
    trial = load_plugin(hparams.env_constructor, "env_constructor", "reset", hparams)
    require_method(trial, "env_constructor", "step")
    return cast(EnvConstructor, find_plugin(hparams.env_constructor, "env_constructor"))


async def result_of(returned: T | Awaitable[T]) -> T:
    """For users' methods, which may be plain or async."""
    return await returned if inspect.isawaitable(returned) else returned


async def reset_environment(environment: Environment, start: Game) -> None:
    """As in mid-game, the start keeps its past when the environment changes the position."""
    past = core_of(start).last_movement_bytes()
    await result_of(environment.reset(start))
    if not core_of(start).last_movement_bytes():
        core_of(start).set_last_movement_bytes(past)


async def step_environment(
    environment: Environment, trajectory: _core.Trajectory, game_map: Map
) -> None:
    """Shows it the phase just played, and takes its changes."""
    game = wrap_game(game_map, trajectory.game().copy())
    orders = trajectory.orders(trajectory.nb_phases() - 1)
    done_reason = await result_of(environment.step(game, orders))
    trajectory.set_position(core_of(game))
    if not isinstance(done_reason, str | bool | np.bool_ | None):
        raise InputError(
            "an environment's step should return None, a bool or the text of a done_reason, "
            f"not {done_reason!r:.80}"
        )
    if done_reason:
        trajectory.end(done_reason if isinstance(done_reason, str) else "environment")


class Cuts(NamedTuple):
    """When a game in play is cut into a partial game. 0 is never."""

    phases: int = 0
    seconds: float = 0.0
    at_the_end: bool = False  # The last phases go out as a partial, even if nothing was cut before.
    need_values: bool = False  # A cut is left out if the learner's returns could not bootstrap.
    waits: bool = False  # The game waits at each cut for its place in a repeatable stream.

    @classmethod
    def from_hparams(cls, hparams: HParams) -> "Cuts":
        phases, seconds = hparams.update_phases or 0, hparams.update_interval
        return cls(phases, seconds, at_the_end=bool(phases or seconds))


@dataclass(frozen=True)
class GameSetup:
    run_id: str
    seed: int
    hparams: HParams
    seating: Seating
    reward_fn: RewardFunction
    advantage_fn: AdvantageFunction
    adapter: Adapter | None  # None: our own signatures
    cuts: Cuts
    env_constructor: EnvConstructor | None = None
    set_player_seed: bool = False

    def __post_init__(self) -> None:
        is_dipnet = self.adapter and self.adapter.decoder is DIPNET_ADAPTER.decoder
        if is_dipnet and any(map(is_search, self.seating.players)):
            raise InputError("the player 'search' needs logits, which the dipnet adapter has not")

    def make_codecs(self) -> Sequence[Codec]:
        """Raises InputError for hparams that the models' signatures cannot honour."""
        return make_codecs(self.adapter, self.hparams) if self.seating.all_models else ()

    @functools.cached_property
    def shapes(self) -> tuple[Shape, ...]:
        """For the hparam `fixed_shapes`: they have room for the request of any seat."""
        hparams, seating = self.hparams, self.seating
        if not hparams.fixed_shapes:
            return ()
        models = [player for player in seating.all_players if isinstance(player, ModelPlayer)]
        searches = [model.settings.over(hparams) for model in models if model.searches]
        widest = max(searches, key=lambda search: search.search_candidates, default=hparams)
        temperatures = {model.settings.get("temperature") for model in models if not model.searches}
        return tuple(shapes_for(widest, min(len(temperatures), len(seating.players)) or 1))

    @functools.cached_property
    def meaning(self) -> ReturnMeaning:
        return describe_returns(self.reward_fn, self.advantage_fn, self.hparams)


def draw_opponents(
    setup: GameSetup, request: GameRequest, pins: Pins, recorded: Sequence[str]
) -> GameSetup:
    """Fills a league's or a roster's seats. A game that is taken over keeps those `recorded`."""
    if request.players:
        seated = tuple(setup.seating.roster[name] for name in request.players)
        asked = (
            setup.seating.entrants[it.path] if isinstance(it, ModelPlayer) else None
            for it in seated
        )
        learners = learner_seats(seated, setup.hparams)
        seating = dataclasses.replace(
            setup.seating, players=seated, models=tuple(asked), learner_seats=learners
        )
        return dataclasses.replace(setup, seating=seating)
    league, opponent = setup.seating.league, setup.seating.league_model
    if league is None:
        return setup
    if recorded:
        players = league.recall(recorded)
    else:
        random = game_random(setup.seed, request.draw_key, "league")
        weights = parse_weights(request.league or setup.hparams.league)
        past = pins[opponent] if opponent else {}
        players = league.draw(random, weights, {version: past[version].line for version in past})

    models = list(setup.seating.models)
    for seat in league.seats:
        player = players[seat]
        if not isinstance(player, ModelPlayer):
            models[seat] = None
        elif player.path in setup.seating.entrants:
            models[seat] = setup.seating.entrants[player.path]
        elif opponent and player.version is not None:
            models[seat] = opponent._replace(version=player.version)
        else:
            models[seat] = models[0]
    seating = dataclasses.replace(setup.seating, players=players, models=tuple(models))
    return dataclasses.replace(setup, seating=seating)


def start_trajectory(
    start: Game, hparams: HParams, seed: int, draw_key: int, bots: Mapping[str, str]
) -> _core.Trajectory:
    """A game in the core, with the hparams' endings. `bots` names those that it plays itself."""
    endings = hparams.max_nb_years, hparams.auto_draw, hparams.nb_thrashing_states
    by_slot = [bots.get(power, "") for power in POWERS]
    return _core.Trajectory(core_of(start), seed, draw_key, *endings, by_slot)
