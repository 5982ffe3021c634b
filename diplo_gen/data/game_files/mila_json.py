"""A saved game in the JSON of MILA's engine, or of dipcc, as a compact SavedGame.

Positions, orders and results are kept as the file has them, spelling aside. Messages are not.
"""

import copy
import functools
import itertools
import json
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import POWERS, HParams, power_named
from diplo_gen.data.game_files.checks import (
    MOST_PHASES,
    NoGameError,
    UnsupportedGameError,
    check_rules,
    supported_map,
)
from diplo_gen.data.game_files.dialects import as_saved_format, phase_order
from diplo_gen.data.game_files.identities import digest_of
from diplo_gen.data.game_files.json_values import affordable_end
from diplo_gen.data.game_files.origin import ORIGIN_KEY, add_origin
from diplo_gen.data.targets.advantages import MonteCarlo
from diplo_gen.data.targets.meaning import describe_returns
from diplo_gen.data.targets.rewards import DoneReason, MixProportionalCustomIntUnitReward
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import Map, centers_to_win, load_map, map_names
from diplo_gen.engine.spelling import short_phase
from diplo_gen.protos.game_pb2 import PhaseHistory, ReturnMeaning, SavedGame, State

T = TypeVar("T")
_LONGEST_LIST = 200
_OUR_REASONS = {reason.value for reason in DoneReason}
_NOTATION = re.compile(r"WAIVE|[AF] [A-Z]{3}(/[NSEW]C)?( ([A-Z]{3}(/[NSEW]C)?|[AFHSCRDB-]))+")


def game_from_json(value: Any, dropped: list[str]) -> SavedGame:
    """Adds to `dropped` the orders that are left out, since their text is no order."""
    if isinstance(value, str):  # Some tools save the JSON inside one JSON string.
        if affordable_end(value) < len(value):
            raise InputError("it has more parts than a game can have")
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise NoGameError("it is text, not a saved game") from None
    fields = as_saved_format(value)
    phases = [_fields(phase, "a phase") for phase in _typed(fields.get("phases"), list, "phases")]
    if not phases:
        raise InputError("it is not a saved game: it has no phases")
    if len(phases) > MOST_PHASES:
        raise InputError(f"it should have 1 to {MOST_PHASES} phases, not {len(phases)}")
    game_map = supported_map(_typed(fields.get("map"), str, "map"))
    if ORIGIN_KEY not in fields:
        game_map = _find_map(game_map, phases[0])
    game = SavedGame(map=game_map.name, assigned_powers=game_map.powers, is_compact=True)
    game.rules.extend(_texts(fields.get("rules"), "rules"))
    check_rules(game.rules)
    if fields.get("win") not in (None, centers_to_win()):
        raise UnsupportedGameError(f"a win with {fields['win']!r:.20} centres is not supported")
    engine = Game(game_map.name)
    for phase_ix, phase in enumerate(_without_repeats(phases)):
        try:
            _add_phase(game, game_map, engine, phase, dropped)
        except InputError as error:
            name = " ".join(f"{phase.get('name', phase_ix)!s:.20}".split())
            raise type(error)(f"phase {name}: {error}") from None
    # Only this project's exports have it.
    reason = _valid_text(_typed(fields.get("done_reason"), str, "done_reason"))
    game.done_reason = reason.lower() if reason.lower() in _OUR_REASONS else reason
    if game.done_reason == "auto_draw" and game.phases[-1].name == "COMPLETED" and game.phases[1:]:
        del game.phases[-1]  # The export added it.
    if not game.done_reason and game.phases[-1].name == "COMPLETED":
        game.done_reason = "game_engine"
    _add_targets(game, game_map)
    given_id = fields.get("id", fields.get("game_id"))
    game.id = digest_of(game)[:16] if given_id in (None, "") else _valid_text(str(given_id))
    add_origin(game, _typed(fields.get(ORIGIN_KEY), dict, ORIGIN_KEY))
    return game


def _without_repeats(phases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A game that was loaded from a file lists the phase that it was saved in twice, and it may
    have gone on from there. The first of the two was not played."""
    return [
        phase
        for phase, following in itertools.pairwise(phases)
        if not (phase.get("name") and phase["name"] == following.get("name"))
        or (phase.get("results") and phase != following)
    ] + phases[-1:]


def _find_map(game_map: Map, first_phase: Mapping[str, Any]) -> Map:
    """dipcc calls its two-player games standard too, and gives the other powers nothing."""
    state = _fields(first_phase.get("state"), "state")
    if game_map.name == "standard" and short_phase(str(state.get("name", "")).upper()) == "S1901M":
        present = {
            power.upper() for power, own in _fields(state.get("units"), "units").items() if own
        }
        for other in map(load_map, map_names() if len(present) < len(POWERS) else ()):
            if present == set(other.powers):
                return other
    return game_map


def _add_phase(
    game: SavedGame, game_map: Map, engine: Game, given: Mapping[str, Any], dropped: list[str]
) -> None:
    """`engine` holds the phase before, with its orders."""
    state = _fields(given.get("state"), "state")
    name = short_phase(_typed(given.get("name") or state.get("name"), str, "name").strip().upper())
    check_rules(_texts(state.get("rules"), "rules"))
    if name == "COMPLETED" and game.phases and not state.get("units"):
        state = _final_state(engine)
    units = _lists_by_power(state.get("units"), "units")
    retreats = _find_retreats(name, units, state.get("retreats"), engine)
    position = {key: state.get(key) for key in ("units", "centers", "influence")}
    engine.set_state(position | {"name": name, "retreats": retreats})
    if game.phases and phase_order(name) <= phase_order(game.phases[-1].name):
        raise InputError(f"it is listed after {game.phases[-1].name}, but is no later")

    phase = game.phases.add(name=name)
    phase.state.ParseFromString(core_of(engine).state_bytes(True))
    phase.state.note = _valid_text(_typed(state.get("note"), str, "note"))
    if len(game.phases) > 1:
        phase.state.ClearField("influence")
    _keep_trapped_units(phase.state, retreats)
    _add_orders(phase, game_map, engine, given, dropped)


def _final_state(engine: Game) -> dict[str, Any]:
    """Cicero's last phase may hold only messages. A draw leaves the phase before it unplayed."""
    if any(engine.get_orders(power) for power in engine.powers):
        engine.process()
    return engine.get_state() | {"units": {name: own.units for name, own in engine.powers.items()}}


def _find_retreats(
    name: str, units: Mapping[str, list[str]], given: Any, before: Game
) -> dict[str, dict[str, list[str]]]:
    """Older files do not store the options, so the movement phase is played to find them."""
    if not name.endswith("R"):
        return {}
    dislodged = [
        (power, unit[1:]) for power, own in units.items() for unit in own if unit[:1] == "*"
    ]
    owners = {unit: power for power, unit in dislodged}
    retreats: dict[str, dict[str, list[str]]] = {}
    # Cicero's files may list them by unit alone, and give a single option without a list.
    for key, entry in _fields(given, "retreats").items():
        owner = owners.get(key.upper().lstrip("*"))
        for unit, options in ({key: entry} if owner else _fields(entry, "retreats")).items():
            listed = _texts([options] if isinstance(options, str) else options, "retreats")
            retreats.setdefault(owner or power_named(key), {})[unit.upper().lstrip("*")] = listed
    unknown = [(power, unit) for power, unit in dislodged if unit not in retreats.get(power, {})]
    if unknown and before.get_current_phase() == name[:-1] + "M":
        before.process()
        replayed = before.get_state()["retreats"]
        for power, unit in unknown:
            retreats.setdefault(power, {})[unit] = replayed.get(power, {}).get(unit, [])
    return retreats


def _keep_trapped_units(state: State, retreats: Mapping[str, Mapping[str, list[str]]]) -> None:
    """Our engine removes a unit with no retreat at once. Others show it for one more phase."""
    for power, own in retreats.items():
        for unit in own:
            if unit not in state.retreats:
                state.retreats[unit].SetInParent()
                state.units[power].value.append(f"*{unit}")


def _add_orders(
    phase: PhaseHistory, game_map: Map, engine: Game, given: Mapping[str, Any], dropped: list[str]
) -> None:
    for power, orders in _lists_by_power(given.get("orders"), "orders").items():
        # MILA's engine fills the place of a build that it refused with VOID.
        orders = [order for order in orders if order and not order.startswith("VOID")]
        if unreadable := list(itertools.filterfalse(core_of(engine).is_order, orders)):
            dropped += unreadable
            orders = [order for order in orders if order not in unreadable]
        if orders or power in game_map.powers:
            phase.orders[power].value.extend(_respelled(engine, power, order) for order in orders)
            engine.set_orders(power, orders)
    for unit, labels in _fields(given.get("results"), "results").items():
        labels = [_without_code(label).lower() for label in _texts(labels, "results")]
        phase.results[_valid_text(unit.upper())].value.extend(labels)


def _respelled(engine: Game, power: str, order: str) -> str:
    """As the legal list has it, if it is a legal order in some other notation."""
    if _NOTATION.fullmatch(order):
        return order
    trial = copy.copy(engine)
    trial.clear_orders()
    trial.set_orders(power, order)
    return next(iter(trial.get_orders(power)), order)


def _without_code(label: str) -> str:
    """Newer MILA files write a label as `10003:bounce`."""
    return label.rpartition(":")[2]


def _add_targets(game: SavedGame, game_map: Map) -> None:
    """With no values to bootstrap from, the returns are Monte Carlo's."""
    reward_fn = MixProportionalCustomIntUnitReward()
    tallies = [_core.tally(game_map.core, phase.state.SerializeToString()) for phase in game.phases]
    rewards = reward_fn.get_rewards(np.stack(tallies), game.done_reason or "phase_limit")
    returns = MonteCarlo().get_return_array(rewards, np.zeros((len(tallies), len(POWERS))))
    game.meaning.CopyFrom(_describe_returns())
    game.reward_fn = reward_fn.name
    for power in game_map.powers:
        game.rewards[power].value.extend(rewards[:, POWERS.index(power)].tolist())
        game.returns[power].value.extend(returns[:, POWERS.index(power)].tolist())


@functools.cache
def _describe_returns() -> ReturnMeaning:
    return describe_returns(MixProportionalCustomIntUnitReward(), MonteCarlo(), HParams())


def _typed(value: Any, kind: type[T], what: str) -> T:
    """Null stands for an empty value."""
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise InputError(f"{what} should be a {kind.__name__}, not {type(value).__name__}")
    return value


def _fields(value: Any, what: str) -> dict[str, Any]:
    return {key.lower(): field for key, field in _typed(value, dict, what).items()}


def _valid_text(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _texts(value: Any, what: str) -> list[str]:
    if isinstance(value, list) and len(value) > _LONGEST_LIST:
        raise InputError(f"{what} has a list of more than {_LONGEST_LIST} entries")
    texts = (_typed(text, str, f"each of {what}") for text in _typed(value, list, what))
    return [" ".join(_valid_text(text).upper().split()) for text in texts]


def _lists_by_power(value: Any, what: str) -> dict[str, list[str]]:
    return {power_named(power): _texts(own, what) for power, own in _fields(value, what).items()}
