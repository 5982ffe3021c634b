"""Games out as three Parquet tables: a row for each game, each phase and each order."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import sync_path
from diplo_gen.config.hparams import POWERS
from diplo_gen.data.game_files.out_folder import export_folder
from diplo_gen.data.game_files.reading import read_for_export
from diplo_gen.data.store.item import final_centers, players_by_power, score_of
from diplo_gen.data.targets.values import given_values, models_that_played, usable_values
from diplo_gen.engine.maps import centers_to_win, load_map, recorded_map
from diplo_gen.protos.game_pb2 import SavedGame

_ROWS_A_GROUP = 50_000
_TEXT, _SMALL, _REAL = pa.string(), pa.int16(), pa.float32()
_MEANING = {
    "advantage_fn": _TEXT,
    **dict.fromkeys(("gamma", "penalty_per_phase", "lambda_", "c_bar", "p_bar"), pa.float64()),
    "nb_steps": pa.int32(),
}


def _by_power(**columns: Any) -> dict[str, Any]:
    return {f"{name}_{power.lower()}": kind for name, kind in columns.items() for power in POWERS}


_COLUMNS = {
    "games": {
        **dict.fromkeys(("game_id", "map", "start_strategy", "start_source", "first_phase"), _TEXT),
        "start_version": pa.int64(),
        "seed": pa.uint64(),
        "game_number": pa.uint64(),
        "nb_phases": _SMALL,
        **dict.fromkeys(("done_reason", "winner", "first_power", "actor"), _TEXT),
        "learner_powers": pa.list_(_TEXT),
        **_by_power(player=_TEXT, centers=_SMALL, score=_REAL),
        "reward": _TEXT,
        **_MEANING,
    },
    "phases": {
        "game_id": _TEXT,
        "phase_ix": _SMALL,
        "phase": _TEXT,
        "year": _SMALL,
        **_by_power(centers=_SMALL, units=_SMALL, version=pa.int64(), value=_REAL, reward=_REAL),
        **_by_power(**{"return": _REAL}, has_value=pa.bool_(), digest=_TEXT),
    },
    "orders": {
        "game_id": _TEXT,
        "phase_ix": _SMALL,
        **dict.fromkeys(("phase", "power", "player", "order"), _TEXT),
        "version": pa.int64(),
        "log_prob": _REAL,
        "results": pa.list_(_TEXT),
        "is_learner": pa.bool_(),
        "temperature": _REAL,
        "digest": _TEXT,
    },
}
Row = tuple[Any, ...]


def export_tables(source: Path, out: Path, on_game: Callable[[], object] = lambda: None) -> int:
    """Returns the number of games. The files appear only once all three are whole."""
    found_games, count = read_for_export(source, out), 0
    staging = {out / f"{name}.parquet": out / f".{name}.parquet" for name in _COLUMNS}
    with export_folder(out):
        try:
            with contextlib.ExitStack() as stack:
                add_games, add_phases, add_orders = (
                    stack.enter_context(_table(name, path))
                    for name, path in zip(_COLUMNS, staging.values(), strict=True)
                )
                for where, game, _ in found_games:
                    try:
                        add_games([_game_row(game)])
                        add_phases(list(_phase_rows(game)))
                        add_orders(list(_order_rows(game)))
                    except InputError as error:
                        raise InputError(f"{where}: {error}") from None
                    count += 1
                    on_game()
            # A kill between two renames must not leave tables of two exports side by side.
            for path in staging:
                path.unlink(missing_ok=True)
            for path, staged in staging.items():
                staged.replace(path)
        finally:
            for staged in staging.values():
                staged.unlink(missing_ok=True)
    return count


@contextlib.contextmanager
def _table(name: str, path: Path) -> Iterator[Callable[[list[Row]], None]]:
    schema = pa.schema(_COLUMNS[name])
    waiting: list[Row] = []

    def add(rows: list[Row], least: int = _ROWS_A_GROUP) -> None:
        waiting.extend(rows)
        if len(waiting) >= least:
            writer.write_table(pa.table([*map(list, zip(*waiting, strict=True))], schema=schema))
            waiting.clear()

    # Given a name, pyarrow would take one with a colon for a URI.
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        yield add
        add([], least=1)
    sync_path(path)


def _of_powers(game: SavedGame, *finders: Callable[[str], Any]) -> list[Any]:
    """Null for a power that the map does not have."""
    present = load_map(recorded_map(game.map)).powers
    return [find(power) if power in present else None for find in finders for power in POWERS]


def _game_row(game: SavedGame) -> Row:
    centers = final_centers(game)
    counts = dict(zip(POWERS, centers, strict=True))
    players = dict(zip(POWERS, players_by_power(game), strict=True))
    is_ours = bool(game.learner_powers)
    return (
        game.id,
        recorded_map(game.map),
        game.start_strategy or None,
        game.start_source or None,
        game.phases[0].name,
        *(it if is_ours else None for it in (game.start_version, game.seed, game.game_number)),
        len(game.phases) - 1,
        game.done_reason or None,
        next((power for power in POWERS if counts[power] >= centers_to_win()), None),
        game.assigned_powers[0] if game.players and game.assigned_powers else None,
        game.actor or None,
        _learners(game),
        *_of_powers(
            game, lambda it: players[it] or None, counts.get, lambda it: score_of(it, centers)
        ),
        game.meaning.reward or game.reward_fn or None,
        *(getattr(game.meaning, it) if game.HasField("meaning") else None for it in _MEANING),
    )


def _learners(game: SavedGame) -> list[str]:
    return list(game.learner_powers or load_map(recorded_map(game.map)).powers)


def _digests(game: SavedGame, phase_ix: int) -> dict[str, str]:
    """Of the model that answered for each power in that phase."""
    asked = game.phases[phase_ix].model_versions
    spans = (span for span in models_that_played(game) if span.first_phase_ix <= phase_ix)
    latest = {power: span.digest for span in spans for power in span.powers}
    return {power: digest for power, digest in latest.items() if digest and power in asked}


def _phase_rows(game: SavedGame) -> Iterator[Row]:
    """Of the phases that were played. The position reached is in the game's own row."""
    values, is_usable = given_values(game), np.isfinite(usable_values(game)).tolist()
    for phase_ix, own in enumerate(values):
        name = game.phases[phase_ix].name
        year = int(name[1:5]) if name[1:5].isdecimal() else None
        yield game.id, phase_ix, name, year, *_figures_of(game, phase_ix, own, is_usable[phase_ix])


def _figures_of(
    game: SavedGame, phase_ix: int, values: dict[str, float], is_usable: list[bool]
) -> list[Any]:
    phase = game.phases[phase_ix]

    def target(lists: Any, power: str) -> float | None:
        return lists[power].value[phase_ix] if phase_ix < len(lists[power].value) else None

    return _of_powers(
        game,
        lambda power: len(phase.state.centers[power].value),
        lambda power: len(phase.state.units[power].value),
        phase.model_versions.get,
        values.get,
        lambda power: target(game.rewards, power),
        lambda power: target(game.returns, power),
        lambda power: is_usable[POWERS.index(power)],
        _digests(game, phase_ix).get,
    )


def _order_rows(game: SavedGame) -> Iterator[Row]:
    players, learners = dict(zip(POWERS, players_by_power(game), strict=True)), _learners(game)
    for phase_ix, phase in enumerate(game.phases[:-1]):
        digests = _digests(game, phase_ix)
        for power in sorted(phase.orders):
            policy = phase.policy[power]
            log_probs = {
                loc[:3]: it for loc, it in zip(policy.locs, policy.log_probs, strict=False)
            }
            temperature = (
                game.kwargs[power].temperature if log_probs and power in game.kwargs else None
            )
            start = game.id, phase_ix, phase.name, power, players.get(power) or None
            end = power in learners, temperature, digests.get(power)
            for order in phase.orders[power].value:
                labels = phase.results.get(" ".join(order.split()[:2]))
                results = None if labels is None else [it for it in labels.value if it]
                version, log_prob = phase.model_versions.get(power), log_probs.get(order[2:5])
                yield *start, order, version, log_prob, results, *end
