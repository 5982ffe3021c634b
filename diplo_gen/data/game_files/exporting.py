"""Games out as the JSON of MILA's engine, one file a game."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.data.game_files.reading import read_games
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import recorded_map
from diplo_gen.protos.game_pb2 import PhaseHistory, SavedGame, StringList


def export_games(source: Path, out: Path, on_game: Callable[[], object] = lambda: None) -> int:
    """Returns the number of games. A file appears whole or not at all."""
    games = read_games(source)
    taken: set[str] = set()
    for game in games:
        out.mkdir(parents=True, exist_ok=True)
        path, staging = out / _file_name(game.id, taken), out / ".export"
        try:
            staging.write_text(json.dumps(game_to_json(game)), encoding="utf-8")
            staging.replace(path)
        except OSError as error:
            raise RunError(f"cannot write {path}: {error.strerror}") from error
        on_game()
    return len(taken)


def _file_name(game_id: str, taken: set[str]) -> str:
    """An id is anyone's text: it cannot lead out of the folder, or to another game's file."""
    stem = re.sub(r"[^A-Za-z0-9_~-]", "_", game_id)[:100]
    while stem.lower() in taken or not stem:
        stem = f"{stem[:80]}~{hashlib.sha256(f'{stem}/{game_id}'.encode()).hexdigest()[:8]}"
    taken.add(stem.lower())
    return f"{stem}.json"


def game_to_json(game: SavedGame) -> dict[str, Any]:
    """MILA's format has no place for `done_reason`, and its reader passes over it."""
    engine = Game(recorded_map(game.map))
    phases = [_phase_to_json(phase, index, engine) for index, phase in enumerate(game.phases)]
    if game.done_reason == "auto_draw":
        # As MILA records a draw: the position once more, as COMPLETED.
        state = phases[-1]["state"]
        units = {p: [unit for unit in own if unit[0] != "*"] for p, own in state["units"].items()}
        ended = {"name": "COMPLETED", "units": units, "retreats": {power: {} for power in units}}
        phases.append(phases[-1] | {"name": "COMPLETED", "state": state | ended})
    return {
        "id": game.id,
        "map": engine.map_name,
        "rules": list(game.rules),
        "done_reason": game.done_reason,
        "phases": phases,
    }


def _phase_to_json(phase: PhaseHistory, index: int, engine: Game) -> dict[str, Any]:
    before = engine.get_state()["influence"]
    units = _lists(phase.state.units)
    try:
        core_of(engine).set_phase_bytes(phase.SerializeToString())
    except InputError:
        # DipNet does not say where the units of a game's last position may retreat.
        standing = {power: [unit for unit in own if unit[0] != "*"] for power, own in units.items()}
        engine.set_state(
            {"name": phase.name, "units": standing, "centers": _lists(phase.state.centers)}
        )
    state = engine.get_state()
    if index and not phase.state.influence:
        state["influence"] = _influence_after(before, units)
        engine.set_state(state)
    for power, own in units.items():
        for unit in (unit for unit in own if unit[0] == "*" and unit not in state["units"][power]):
            state["units"][power].append(unit)
            state["retreats"][power][unit[1:]] = []
    return {
        "name": phase.name,
        "state": state | {"note": phase.state.note or state["note"], "timestamp": index},
        "orders": _lists(phase.orders),
        "results": _lists(phase.results),
        "messages": [],
    }


def _influence_after(before: Mapping[str, list[str]], units: Mapping[str, list[str]]) -> Any:
    """A compact record has it in its first phase only."""
    holders = {place: power for power, places in before.items() for place in places}
    holders |= {unit[2:5]: power for power, own in units.items() for unit in own if unit[0] != "*"}
    return {
        power: sorted(p for p, holder in holders.items() if holder == power) for power in before
    }


def _lists(field: Mapping[str, StringList]) -> dict[str, list[str]]:
    return {key: list(field[key].value) for key in sorted(field)}
