"""Starts that people have written by hand, or picked from saved games."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.files import user_path
from diplo_gen.config.documents import read_document
from diplo_gen.config.hparams import HParams
from diplo_gen.config.start_entries import PositionsEntry
from diplo_gen.data.game_files.stored_games import StoredGames
from diplo_gen.engine import _core
from diplo_gen.engine.spelling import respelled_state, short_phase
from diplo_gen.play.starts.recorded import RecordedPosition
from diplo_gen.play.starts.strategies import Start, StartRules
from diplo_gen.protos.codecs import inflate

# Those that `Game.set_state` reads, and those that other engines write beside them.
_STATE_KEYS = """name units centers retreats influence homes builds civil_disorder note timestamp
    zobrist_hash game_id map rules""".split()


class Positions:
    """Each is equally likely."""

    def __init__(self, entry: PositionsEntry, hparams: HParams) -> None:
        self._rules = StartRules(hparams, entry.power)
        self._starts: list[Start] = []
        for path in map(user_path, entry.files):
            try:
                own = list(self._pick(path, entry.phase) if entry.phase else self._read(path))
                if not own:
                    what = f"game with a playable {entry.phase!r:.20}" if entry.phase else "state"
                    raise InputError(f"{path} has no {what}")
            except InputError as error:
                raise InputError(f"files: {error}") from None
            self._starts += own

    def draw(self, random: Random, version: int) -> Start:
        _, position, source = random.choice(self._starts)
        assert position is not None
        return self._rules.start(position, random, source)

    def _read(self, path: Path) -> Iterator[Start]:
        document = read_document(path)
        states = document if isinstance(document, list) else [document]
        for number, given in enumerate(states if document else (), 1):
            position = _core.Game(self._rules.map.core)
            try:
                position.set_state(respelled_state(_as_state(given)))
                self._rules.check(position)
            except InputError as error:
                raise InputError(f"{path}, position {number}: {error}") from None
            yield Start(None, position.copy(), f"{path.name}#{number}@{position.phase_name()}")

    def _pick(self, path: Path, phase: str) -> Iterator[Start]:
        games, wanted = StoredGames([path], self._rules.map.name), short_phase(phase).upper()
        for game_ix in range(len(games)):
            game = _core.RecordedGame(self._rules.map.core, inflate(games.read(game_ix)))
            for phase_ix in range(game.nb_phases()):
                if game.name(phase_ix) == wanted and (position := game.position(phase_ix)):
                    self._rules.check(position)
                    yield RecordedPosition(game, phase_ix, position).start(None)


def _as_state(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError("a position should have a name, units and centers")
    fields = {key.strip().lower().replace("centres", "centers"): it for key, it in given.items()}
    if "phases" in fields:
        raise InputError("it is a saved game; give the entry a `phase`, such as F1903M")
    if "state" in fields:  # It is a phase of a saved game's JSON.
        return _as_state(fields["state"])
    for key in fields:
        if key not in _STATE_KEYS:
            raise unknown_name("key", key, _STATE_KEYS)
    return fields
