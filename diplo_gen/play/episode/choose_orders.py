"""`choose_orders`: one player's decision in one position."""

import asyncio
import secrets
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from numpy.typing import ArrayLike

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams, as_hparams, power_named
from diplo_gen.data.targets.advantages import choose_advantage_fn
from diplo_gen.data.targets.rewards import choose_reward_fn
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import FIRST_YEAR, load_map
from diplo_gen.models.inference.adapter_choice import choose_adapter
from diplo_gen.models.inference.interfaces import Decision
from diplo_gen.models.inference.memory import given_memory, require_fitting_memory
from diplo_gen.play.episode.generate_trajectory import play_alone
from diplo_gen.play.episode.setup import Cuts, GameSetup
from diplo_gen.play.players.players import AnyPlayer
from diplo_gen.play.players.seating import assign_powers, make_seating
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.protos.game_pb2 import PhaseHistory
from diplo_gen.protos.light_games import parse_lightly
from diplo_gen.protos.memory_spans import Memory, unpack_states

_MOST_YEARS = 100


class _OnePhase:
    def __init__(self, hparams: HParams) -> None:
        pass

    def reset(self, game: Game) -> None:
        pass

    def step(self, game: Game, orders: Mapping[str, list[str]]) -> str:
        return "asked"


def choose_orders(
    player: AnyPlayer | str,
    game: Game,
    power_name: str,
    seed: int | None = None,
    *,
    hparams: HParams | Mapping[str, Any] | None = None,
    memory: ArrayLike | None = None,
) -> Decision:
    """Asks any player about one position, and blocks until it has answered.

    Args:
        player: A player, or a name such as "dumbbot", "model:PATH" or "search".
        game: It does not change. A model sees its latest movement phase.
        power_name: Whose orders are wanted.
        seed: The same one gives the same orders.
        hparams: Such as `serving` and `temperature`.
        memory: A recurrent model's, [7, H]. Ask it in every phase, and give it the `next_memory` of
            its last decision. It may be left out only in S1901M, where it is zeros.

    Returns:
        The orders, with the log-probabilities, value and `next_memory` that the player gave.

    Raises:
        InputError: For a bad argument, a memory that is missing, or a game that is over.
        GameError: The player has raised an exception.
    """
    if not isinstance(game, Game):
        raise InputError(
            f"the game should be a Game, not {type(game).__name__}; Game(state) makes one"
        )
    game_map, core = load_map(game.map_name), core_of(game)
    power = power_named(power_name, game_map.powers)
    if game.is_game_done:
        raise InputError("the game is over")
    settings = as_hparams(hparams).replace(map=game_map.name, mode="self-play", record="compact")
    if core.year() >= FIRST_YEAR + settings.max_nb_years:
        settings = settings.replace(max_nb_years=_MOST_YEARS)
    if seed is not None:
        settings = settings.replace(seed=seed)
    seed = secrets.randbits(32) if settings.seed is None else settings.seed
    setup = GameSetup(
        secrets.token_hex(6),
        seed,
        settings,
        make_seating([player, "hold"], settings),
        choose_reward_fn(None, settings),
        choose_advantage_fn("monte_carlo", settings),
        choose_adapter(settings),
        Cuts(),
        _OnePhase,
    )
    powers, past = assign_powers(game_map, power, seed, 0), core.last_movement_bytes()
    request = GameRequest(
        0, powers, core.state_bytes(True), previous_movement=past, memory=given_memory(memory)
    )
    # The caller may have an event loop running, as in a notebook.
    with ThreadPoolExecutor(1) as thread:
        played = thread.submit(asyncio.run, play_alone(setup, lambda version: request)).result()
    saved = parse_lightly(played)
    next_memory = unpack_states(saved.memories[-1])[-1].copy() if saved.memories else None
    memory_size = 0 if next_memory is None else next_memory.shape[1]
    require_fitting_memory(request.memory, memory_size, game.get_current_phase())
    return _decision_in(saved.phases[0], power, next_memory)


def _decision_in(phase: PhaseHistory, power: str, next_memory: Memory | None) -> Decision:
    policy, given = phase.policy[power], phase.sampled_orders.get(power) or phase.orders[power]
    value = phase.state_value.get(power)
    return Decision(list(given.value), list(policy.log_probs), value, policy.draw_prob, next_memory)
