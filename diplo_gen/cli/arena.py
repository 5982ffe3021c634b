"""`diplo-gen arena`."""

import argparse
import json
from collections.abc import Sequence

from diplo_gen.base.errors import InputError
from diplo_gen.base.progress import games_bar
from diplo_gen.cli.arguments import (
    Parser,
    add_hparam_flags,
    folder_path,
    given_hparams,
    whole_number,
)
from diplo_gen.cli.output import only_results_on_stdout
from diplo_gen.config.learner import USUAL_ACCEPTANCE_RATE
from diplo_gen.learning.arena.arena import play_match
from diplo_gen.learning.arena.match import OUTCOMES, Gate, Match


def arena(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("a", metavar="A", help="the player of one seat")
    parser.add_argument("b", metavar="B", help="the player of all the others")
    parser.add_flag(
        "num_games", type=whole_number(1), default=700, metavar="N", help="default: %(default)s"
    )
    parser.add_flag("json", action="store_true", help="print the result as JSON")
    parser.add_flag("out", type=folder_path, metavar="DIR", help="store the games in a run folder")
    parser.add_flag("gate", action="store_true", help="stop as soon as the verdict is clear")
    parser.add_flag(
        "acceptance_rate",
        type=_rate,
        default=USUAL_ACCEPTANCE_RATE,
        metavar="RATE",
        help="the a / (a + b) at which A is accepted (default: %(default)s)",
    )
    add_hparam_flags(parser)
    arguments = parser.parse(words)
    if arguments.players or arguments.mode:
        raise InputError("the arena seats A and B itself; leave out --players and --mode")
    gate = Gate(arguments.acceptance_rate)
    with (
        only_results_on_stdout(),
        games_bar(total=arguments.num_games, leave=False) as bar,
    ):
        match = play_match(
            arguments.a,
            arguments.b,
            arguments.num_games,
            given_hparams(arguments),
            arguments.out,
            gate if arguments.gate else None,
            bar.update,
        )
    print(_as_json(match, gate) if arguments.json else _as_table(match, gate))
    return 0


def _rate(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"should be between 0 and 1, not {text}")
    return float(text)


def _as_json(match: Match, gate: Gate) -> str:
    by_power = {power: own.figures() for power, own in match.by_power().items()}
    verdict = {"rate": match.rate, "accepted": gate.accepts(match)}
    setting = {"players": match.players, "map": match.map_name, "seed": match.seed}
    return json.dumps(match.figures() | verdict | setting | {"by_power": by_power})


def _as_table(match: Match, gate: Gate) -> str:
    titles = ("games", "win", "most centres", "survived", "defeated")
    lines = [f"{'A as':<8}{''.join(f'{title:>14}' for title in titles)}   score (95% interval)"]
    for name, own in (match.by_power() | {"all": match}).items():
        count, outcomes, (low, high) = len(own.games), own.outcomes(), own.interval()
        shares = "".join(f"{outcomes[outcome] / count:>14.1%}" for outcome in OUTCOMES)
        lines.append(f"{name:<8}{count:>14}{shares}   {own.score:.3f} ({low:.3f} to {high:.3f})")
    verdict = "accepted" if gate.accepts(match) else "rejected"
    counts = match.order_counts()
    kinds = (
        ("orders that were dropped", counts.dropped_orders, counts.orders + counts.dropped_orders),
        ("supports of own units that were void", counts.void_own_supports, counts.own_supports),
        ("orders that move by convoy", counts.convoyed_moves, counts.orders),
        ("moves by convoy that arrived", counts.arrived_convoys, counts.convoyed_moves),
    )
    lines += ["", f"A is {match.players[0]} and B is {match.players[1]}, on {match.map_name}"]
    for title, part, whole in kinds:
        lines.append(
            f"A's {title}: {part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")
        )
    lines.append(
        f"\na / (a + b) is {match.rate:.3f}: {verdict} at {gate.acceptance_rate}; seed {match.seed}"
    )
    return "\n".join(lines)
