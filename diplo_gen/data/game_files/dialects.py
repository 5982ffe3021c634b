"""Tells the kinds of JSON games apart, and gives each the shape of MILA's saved-game format."""

from collections.abc import Mapping
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.data.game_files.checks import NoGameError
from diplo_gen.engine.spelling import short_phase


def as_saved_format(value: Any) -> dict[str, Any]:
    """With its own keys in lower case. Raises NoGameError for any other value."""
    if not isinstance(value, dict):
        raise NoGameError("it is not a saved game, which is a JSON object")
    fields = {key.lower(): field for key, field in value.items()}
    if "variantid" in fields and "gameid" in fields:
        raise NoGameError(
            "it is webDiplomacy's status format, which names provinces by number; "
            "convert it to MILA's or Cicero's JSON first"
        )
    if isinstance(fields.get("phases"), list) or {"phases", "map"} <= fields.keys():
        return fields
    if "state_history" in fields and "powers" in fields:
        try:
            return from_game_dict(fields)
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"it is not a whole Game.to_dict(): {error!r:.80}") from None
    raise NoGameError("it is not a saved game: it has no phases")


def from_game_dict(game: Mapping[str, Any]) -> dict[str, Any]:
    """From what `Game.to_dict()` gives, which keeps the present position in its powers."""
    orders, results = game.get("order_history") or {}, game.get("result_history") or {}
    states = game["state_history"]
    phases = [
        {
            "name": name,
            "state": states[name],
            "orders": orders.get(name),
            "results": results.get(name),
        }
        for name in sorted(states, key=phase_order)
    ]
    name, powers = short_phase(game["phase"]), game["powers"]
    state: dict[str, Any] = {
        key: {power: own.get(key) for power, own in powers.items()}
        for key in ("centers", "influence", "retreats")
    }
    state["units"] = {
        power: [*own["units"], *(f"*{unit}" for unit in own.get("retreats") or ())]
        for power, own in powers.items()
    }
    given = {
        power: [
            *(_order_of(key, rest) for key, rest in (own.get("orders") or {}).items()),
            *(own.get("adjust") or ()),
        ]
        for power, own in powers.items()
    }
    state |= {"name": name, "note": game.get("note")}
    phases.append({"name": name, "state": state, "orders": given})
    return {
        "id": game.get("game_id"),
        "map": game.get("map_name"),
        "rules": game.get("rules"),
        "win": game.get("win"),
        "phases": phases,
    }


def _order_of(key: str, rest: str) -> str:
    """The key is the unit. Under NO_CHECK it is a number, such as ORDER 1, and the rest is all."""
    return rest if key.startswith("ORDER ") else f"{key} {rest}"


def phase_order(name: str) -> tuple[str, int, int]:
    """Sorts short names as they are played, with COMPLETED last."""
    return name[1:5], "SFW".find(name[:1].upper()), "MRA".find(name[5:6].upper())
