"""MILA's saved-game format."""

import itertools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.mila.game import Game
from diplo_gen.mila.phases import GamePhaseData

_RULES_NOT_SAVED = {"ALWAYS_WAIT", "CD_DUMMIES", "IGNORE_ERRORS", "NO_DEADLINE", "SOLITAIRE"}
_ON_ERROR = ("raise", "ignore")


def to_saved_game_format(
    game: Game, output_path: str | Path | None = None, output_mode: str = "a"
) -> dict[str, Any]:
    """With a path, it is also written there as one line."""
    rules = [rule for rule in game.rules if rule not in _RULES_NOT_SAVED]
    phases = [phase.to_dict() for phase in (*game.get_phase_history(), game.get_phase_data())]
    for phase in phases:
        phase["state"] |= {"game_id": game.game_id, "map": game.map.name, "rules": list(rules)}
    saved = {"id": game.game_id, "map": game.map.name, "rules": rules, "phases": phases}
    if output_path:
        with Path(output_path).open(output_mode, encoding="utf-8") as file:
            file.write(json.dumps(saved) + "\n")
    return saved


def from_saved_game_format(saved_game: Mapping[str, Any]) -> Game:
    """Messages are left out."""
    game = Game(
        saved_game.get("id"),
        map_name=saved_game.get("map") or "standard",
        rules=saved_game.get("rules", ()),
    )
    if phases := saved_game.get("phases"):
        game.set_phase_data([*map(GamePhaseData.from_dict, phases)])
    return game


def is_valid_saved_game(saved_game: Mapping[str, Any]) -> bool:
    """Whether each phase's orders are legal and lead, by our rules, to the next phase."""
    try:
        game = from_saved_game_format({**saved_game, "phases": saved_game["phases"][:1]})
        for phase, following in itertools.pairwise(saved_game["phases"]):
            game.clear_orders()
            for power, orders in phase["orders"].items():
                game.set_orders(power, orders)
            if game.error:
                return False
            game.process()
            if following["name"] == "COMPLETED":  # A draw can end a game anywhere.
                break
            if _pieces(game.get_state()) != _pieces(following["state"]):
                return False
    except InputError:
        return False
    return True


def _pieces(state: Mapping[str, Any]) -> tuple[str, set[tuple[str, str]]]:
    lists = (*state["units"].items(), *state["centers"].items())
    return state["name"], {(power, piece) for power, pieces in lists for piece in pieces}


def load_saved_games_from_disk(input_path: str | Path, on_error: str = "raise") -> list[Game]:
    """One game a line."""
    if on_error not in _ON_ERROR:
        raise unknown_name("on_error", on_error, _ON_ERROR)
    games = []
    with Path(input_path).open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                games += [from_saved_game_format(json.loads(line))] if line.strip() else []
            except (ValueError, InputError) as error:
                if on_error == "raise":
                    raise InputError(f"{input_path}, line {number}: {error}") from None
    return games
