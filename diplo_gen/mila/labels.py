"""MILA's labels for a phase, from our engine's. The outcomes are the same; some words differ."""

import functools
import itertools
from collections.abc import Iterable, Mapping

from diplo_gen.mila.map import shared_map
from diplo_gen.mila.results import DISBAND, DISLODGED, NO_CONVOY, VOID, Results, as_results

Labels = Mapping[str, list[str]]  # our engine's, by unit


def movement_labels(command: Mapping[str, str], labels: Labels, voided: Iterable[str]) -> Results:
    """`command` has the rest of each unit's order, and `voided` the units with an invalid one."""
    results = as_results({unit: labels[unit] for unit in command})
    for unit, rest in command.items():
        helped = " ".join(rest.split()[1:3])
        if rest[0] not in "SC" or not command[helped].startswith(rest[len(helped) + 3 :] or "?"):
            continue  # It backs no move that was ordered.
        fleets = fleets_on_routes(helped, command)
        was_dislodged = [DISLODGED] if DISLODGED in results[unit] else []
        if rest[0] == "C" and (unit not in fleets or VOID in results[unit]):
            results[unit] = [NO_CONVOY, VOID, *was_dislodged]
        elif not fleets and NO_CONVOY in results[helped]:
            results[unit] = [VOID, *was_dislodged]
    return _with_voids(results, voided)


def as_command(orders: Mapping[str, str]) -> dict[str, str]:
    """MILA drops a VIA that no convoy backs, and gives a support the coast of its move."""
    command = dict(orders)
    for unit, rest in orders.items():
        if not fleets_on_routes(unit, orders):
            command[unit] = rest.removesuffix(" VIA")
        supported, _, goal = rest[2:].partition(" - ")
        if goal and orders[supported].startswith(f"- {goal}/"):
            command[unit] = f"S {supported} {orders[supported]}"
    return command


def fleets_on_routes(unit: str, command: Mapping[str, str]) -> set[str]:
    """Those that are ordered to convoy it, and that a complete route needs."""
    convoy = f"C {unit} {command[unit].removesuffix(' VIA')}"
    seas = {fleet[2:] for fleet, rest in command.items() if rest == convoy}
    routes = _routes().get((unit[2:], convoy[-3:]), ()) if seas else ()
    return {f"F {sea}" for route in routes if route <= seas for sea in route}


@functools.cache
def _routes() -> dict[tuple[str, str], list[set[str]]]:
    """The sets of seas, by start and end."""
    routes: dict[tuple[str, str], list[set[str]]] = {}
    for start, seas, ends in itertools.chain(*shared_map("standard").convoy_paths.values()):
        for end in ends:
            routes.setdefault((start, end), []).append(seas)
    return routes


def adjustment_labels(labels: Labels, voided: Iterable[str], trapped: Iterable[str]) -> Results:
    """Of retreats, builds and removals. `trapped` have just been dislodged with nowhere to go."""
    results = as_results(labels)
    for unit in trapped:
        results.setdefault(unit, []).append(DISBAND)
    return _with_voids(results, voided)


def _with_voids(results: Results, voided: Iterable[str]) -> Results:
    for unit in voided:
        results.setdefault(unit, []).insert(0, VOID)
    return results
