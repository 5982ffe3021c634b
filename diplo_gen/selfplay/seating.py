"""Which seat plays which power, and which model it asks."""

import random
from collections.abc import Sequence
from pathlib import Path

from diplo_gen.config.errors import InputError
from diplo_gen.config.hparams import HParams, power_named
from diplo_gen.engine.maps import Map
from diplo_gen.inference.client import Endpoint
from diplo_gen.inference.model_folders import is_version_folder
from diplo_gen.selfplay.players import AnyPlayer, ModelPlayer

OPPONENT = "opponent"  # the served model that holds the learner's past versions
PAST, LATEST = "past", "latest"  # in the hparam `league`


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


def shares_learners_model(players: Sequence[AnyPlayer], seat: int) -> bool:
    """Of a seat after the first. The mode says which version of that model it gets."""
    first, player = players[0], players[seat]
    if not (isinstance(first, ModelPlayer) and isinstance(player, ModelPlayer)):
        return False
    return seat > 0 and first.path == player.path


def find_endpoints(
    players: Sequence[AnyPlayer], hparams: HParams, embedded_address: str
) -> tuple[Endpoint | None, ...]:
    """The model that each seat asks, if it asks one. A league changes these for each game."""
    embedded_names = {path: name for name, path in embedded_models(players, hparams).items()}
    has_no_past = hparams.mode == "league" and not hparams.league_weights.get(PAST)

    def endpoint(seat: int, player: AnyPlayer) -> Endpoint | None:
        if not isinstance(player, ModelPlayer):
            return None
        is_copy = shares_learners_model(players, seat)
        is_current = seat == 0 or hparams.mode == "self-play" or (is_copy and has_no_past)
        if hparams.serving and not player.path:
            return Endpoint(hparams.serving.split(",")[0], "player" if is_current else OPPONENT)
        has_versions = player.path is not None and not is_version_folder(player.path)
        if is_copy and has_versions and not is_current:
            return Endpoint(embedded_address, OPPONENT)
        return Endpoint(embedded_address, embedded_names[player.path])

    return tuple(endpoint(seat, player) for seat, player in enumerate(players))
