"""Which seat plays which power, and which model it asks."""

import random
from collections.abc import Sequence
from pathlib import Path

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams, power_named
from diplo_gen.engine.maps import Map
from diplo_gen.inference.client import Endpoint
from diplo_gen.selfplay.players import AnyPlayer, ModelPlayer


def game_random(seed: int, game_number: int, purpose: str) -> random.Random:
    return random.Random(f"{seed}/{game_number}/{purpose}")


def assign_powers(
    game_map: Map, wanted: str | Sequence[str] | None, seed: int, game_number: int
) -> tuple[str, ...]:
    """The power of each seat. `wanted` is the first seat's, or those of all."""
    names = [wanted] if isinstance(wanted, str) and wanted else wanted or []
    fixed = [power_named(name, game_map.powers) for name in names]
    if len(fixed) > 1 and sorted(fixed) != sorted(game_map.powers):
        raise InputError("power_assignments should be one power, or each of the map's powers once")
    others = [power for power in game_map.powers if power not in fixed]
    game_random(seed, game_number, "seats").shuffle(others)
    return (*fixed, *others)


def count_learner_seats(hparams: HParams, game_map: Map) -> int:
    """They are the first seats."""
    return len(game_map.powers) if hparams.mode == "self-play" else 1


def embedded_models(players: Sequence[AnyPlayer], hparams: HParams) -> dict[str, Path | None]:
    """The models that the embedded server has to serve. The first is named `player`."""
    paths = dict.fromkeys(
        player.path
        for player in players
        if isinstance(player, ModelPlayer) and (player.path or not hparams.serving)
    )
    return {f"opponent_{index}" if index else "player": path for index, path in enumerate(paths)}


def find_endpoints(
    players: Sequence[AnyPlayer], hparams: HParams, embedded_address: str
) -> tuple[Endpoint | None, ...]:
    """The model that each seat asks, if it asks one."""
    embedded_names = {path: name for name, path in embedded_models(players, hparams).items()}

    def endpoint(seat: int, player: AnyPlayer) -> Endpoint | None:
        if not isinstance(player, ModelPlayer):
            return None
        if player.path or not hparams.serving:
            return Endpoint(embedded_address, embedded_names[player.path])
        is_learner = seat == 0 or hparams.mode == "self-play"
        return Endpoint(hparams.serving.split(",")[0], "player" if is_learner else "opponent")

    return tuple(endpoint(seat, player) for seat, player in enumerate(players))
