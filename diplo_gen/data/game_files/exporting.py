"""Games out as the JSON of MILA's engine, one file a game."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import read_small_text
from diplo_gen.data.game_files.json_values import LONGEST_VALUE
from diplo_gen.data.game_files.origin import ORIGIN_KEY, origin_to_json
from diplo_gen.data.game_files.out_folder import export_folder
from diplo_gen.data.game_files.reading import read_for_export
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import recorded_map
from diplo_gen.protos.game_pb2 import PhaseHistory, SavedGame, StringList


def export_games(source: Path, out: Path, on_game: Callable[[], object] = lambda: None) -> int:
    """Returns the number of games. A file appears whole or not at all, and replaces no other."""
    found_games, taken, staging = read_for_export(source, out), set[str](), out / ".export"
    with export_folder(out):
        try:
            for where, game, _ in found_games:
                try:
                    value = game_to_json(game)
                except InputError as error:
                    raise InputError(f"{where}: {error}") from None
                staging.write_text(json.dumps(value), encoding="utf-8")
                staging.replace(_file_for(value, out, taken))
                on_game()
        finally:
            staging.unlink(missing_ok=True)
    return len(taken)


def _file_for(game: Mapping[str, Any], out: Path, taken: set[str]) -> Path:
    """An id is anyone's text: it cannot lead out of the folder, or to another game's file."""
    stem = re.sub(r"[^A-Za-z0-9_~-]", "_", game["id"])[:100]
    while stem.lower() in taken or not stem or not _is_free_for(game, out / f"{stem}.json"):
        digest = hashlib.sha256(f"{stem}/{game['id']}".encode()).hexdigest()
        stem = f"{stem[:80]}~{digest[:8]}"
    taken.add(stem.lower())
    return out / f"{stem}.json"


def _is_free_for(game: Mapping[str, Any], path: Path) -> bool:
    """Whether the file is missing, or says nothing that this game's would not."""
    if not os.path.lexists(path):
        return True
    try:
        earlier = json.loads(read_small_text(path, LONGEST_VALUE)) if path.is_file() else None
    except (ValueError, RecursionError):
        return False
    return isinstance(earlier, dict) and "phases" in earlier and earlier.items() <= game.items()


def game_to_json(game: SavedGame) -> dict[str, Any]:
    """MILA's reader passes over `done_reason` and the origin, which are our own keys."""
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
        ORIGIN_KEY: origin_to_json(game),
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
