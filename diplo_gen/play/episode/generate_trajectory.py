"""`generate_trajectory`: one game, as a coroutine."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.numbers import as_plain, as_whole
from diplo_gen.config.hparams import HParams, as_hparams
from diplo_gen.config.idle import refuse_idle
from diplo_gen.data.store.item import Item
from diplo_gen.data.targets.advantages import AdvantageFunction, choose_advantage_fn
from diplo_gen.data.targets.rewards import RewardFunction, choose_reward_fn
from diplo_gen.engine.maps import load_map
from diplo_gen.models.inference.adapter_choice import choose_adapter
from diplo_gen.play.episode.episode import play_game
from diplo_gen.play.episode.own_models import shared_models
from diplo_gen.play.episode.setup import (
    Cuts,
    EnvConstructor,
    GameSetup,
    find_env_constructor,
)
from diplo_gen.play.players.players import AnyPlayer
from diplo_gen.play.players.seating import assign_powers, make_seating
from diplo_gen.play.starts.mixture import kept_starts
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.protos.codecs import bytes_to_proto, inflate, zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame, State

_OUTPUT_FORMATS: dict[str, Callable[[bytes], SavedGame | bytes]] = {
    "proto": lambda data: zlib_to_proto(data, SavedGame),
    "bytes": inflate,
    "zlib": bytes,
}
_LONGEST_TURN = 0.005  # seconds that a game may keep the event loop to itself


class GamesQueue(Protocol):
    def put_nowait(self, item: tuple[bool, int, bytes], /) -> object: ...


class _QueueOutlet:
    def __init__(self, queue: GamesQueue | None) -> None:
        self._queue = queue
        self._turn_ends = 0.0
        self.complete_game = b""

    async def wait_for_turn(self) -> None:
        if time.monotonic() > self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = time.monotonic() + _LONGEST_TURN

    async def deliver(self, make_item: Callable[[], Item]) -> None:
        item = make_item()
        if item.is_full_game:
            self.complete_game = item.zlib
        elif self._queue is not None:
            self._queue.put_nowait((False, item.nb_transitions, inflate(item.zlib)))


async def generate_trajectory(
    players: Sequence[AnyPlayer | str],
    reward_fn: RewardFunction | str | None,
    advantage_fn: AdvantageFunction | str | None,
    env_constructor: EnvConstructor | None = None,
    hparams: HParams | Mapping[str, Any] | None = None,
    power_assignments: str | Sequence[str] | None = None,
    set_player_seed: bool | None = None,
    initial_state_bytes: bytes | None = None,
    update_interval: float = 0,
    update_queue: GamesQueue | None = None,
    output_format: str = "proto",
    *,
    game_number: int = 0,
) -> SavedGame | bytes:
    """Plays one game. Games that are awaited together share their requests to a model.

    Without the hparam `serving`, a model that the kernel does not run starts an embedded server,
    which lasts as long as your process.

    Args:
        players: One, two or one a seat; players or their names. In self-play the learner's are
            those equal to the first, in class and attributes.
        reward_fn: An object, a name, or None for that of the hparams.
        advantage_fn: Likewise.
        env_constructor: Makes an `Environment` from the hparams.
        hparams: With a `seed`, the game is a function of it, of `game_number` and of the players'
            answers. Without, each game draws a seed and records it.
        power_assignments: The first seat's power, or every seat's. By default they are drawn.
        set_player_seed: Gives each power a random `player_seed`.
        initial_state_bytes: A `State` to start from, in the place of the start strategy. A retreat
            phase needs its `retreats`, which DipNet's states lack.
        update_interval: If it is not 0, it takes the place of that hparam.
        update_queue: With `update_interval` or the hparam `update_phases`, its `put_nowait` gets
            (False, nb_transitions, saved_game_bytes) for each partial game.
        output_format: "proto", "bytes" or "zlib".
        game_number: Tells the games of one seed apart.

    Returns:
        The complete game, as a `SavedGame`, its bytes, or their zlib stream.

    Raises:
        InputError: For a bad argument.
        GameError: For an exception during play.
    """
    if output_format not in _OUTPUT_FORMATS:
        raise unknown_name("output_format", output_format, _OUTPUT_FORMATS)
    game_number = as_whole("game_number", game_number)
    power_assignments = as_plain(power_assignments)
    hparams = as_hparams(hparams)
    refuse_idle(hparams, {*hparams.model_fields_set, "players", "advantage_fn"})
    if update_interval:
        hparams = hparams.replace(update_interval=update_interval)
    game_map = load_map(hparams.map)
    seating = make_seating([players] if isinstance(players, str) else players, hparams)
    seed = secrets.randbits(32) if hparams.seed is None else hparams.seed
    powers = assign_powers(game_map, power_assignments or hparams.power, seed, game_number)
    if initial_state_bytes is not None:
        state_map = bytes_to_proto(initial_state_bytes, State).map
        if state_map and state_map != game_map.name:
            raise InputError(f"the start is on the map {state_map!r}; set the hparam map to that")

    setup = GameSetup(
        secrets.token_hex(6),
        seed,
        hparams,
        seating,
        choose_reward_fn(reward_fn, hparams),
        choose_advantage_fn(advantage_fn, hparams),
        choose_adapter(hparams),
        Cuts() if update_queue is None else Cuts.from_hparams(hparams),
        env_constructor or find_env_constructor(hparams),
        bool(set_player_seed),
    )

    def make_request(version: int) -> GameRequest:
        if initial_state_bytes is not None:
            return GameRequest(game_number, powers, initial_state_bytes)
        starts = kept_starts(hparams, powers[0] if power_assignments else hparams.power)
        return starts.request(seed, game_number, version, power_assignments)

    return _OUTPUT_FORMATS[output_format](await play_alone(setup, make_request, update_queue))


async def play_alone(
    setup: GameSetup, make_request: Callable[[int], GameRequest], queue: GamesQueue | None = None
) -> bytes:
    """Without a generator. `make_request` gets the model's version. Returns the zlib game."""
    outlet = _QueueOutlet(queue)
    async with shared_models(setup) as (version, batchers):
        await play_game(setup, make_request(version), batchers, outlet)
    return outlet.complete_game
