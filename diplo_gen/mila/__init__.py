"""MILA's `diplomacy` package for no-press play, on this project's engine. See docs/moving.md."""

from diplo_gen.mila import client, engine, utils
from diplo_gen.mila.game import Game
from diplo_gen.mila.map import Map
from diplo_gen.mila.phases import GamePhaseData
from diplo_gen.mila.power import Power
from diplo_gen.mila.refusals import GLOBAL, Connection, Message, Server, connect
from diplo_gen.mila.saving import (
    from_saved_game_format,
    load_saved_games_from_disk,
    to_saved_game_format,
)

__all__ = [
    "GLOBAL",
    "Connection",
    "Game",
    "GamePhaseData",
    "Map",
    "Message",
    "Power",
    "Server",
    "client",
    "connect",
    "engine",
    "from_saved_game_format",
    "load_saved_games_from_disk",
    "to_saved_game_format",
    "utils",
]
