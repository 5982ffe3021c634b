"""`diplo-gen check`."""

from collections.abc import Sequence

from diplo_gen.base.errors import InputError
from diplo_gen.cli.arguments import Parser, add_hparam_flags, given_hparams
from diplo_gen.learning.checking.check import PROPERTIES, Findings, check_player
from diplo_gen.models.inference.asks import Origin


def check(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("player", metavar="PLAYER", help="model:PATH, or model with --serving")
    add_hparam_flags(parser)
    arguments = parser.parse(words)
    if arguments.players or arguments.mode:
        raise InputError("check tries PLAYER alone; leave out --players and --mode")
    results = check_player(arguments.player, given_hparams(arguments))
    print("\n\n".join(map(_as_table, results)), flush=True)
    if failed := dict.fromkeys(name for findings in results for name in findings.failed):
        raise InputError(f"{arguments.player} fails: {'; '.join(failed)}")
    return 0


def _as_table(findings: Findings) -> str:
    lines = [f"{findings.name}, through {findings.signature}"]
    for name in PROPERTIES:
        if fault := findings.faults.get(name):
            lines.append(f"  FAILED     {name}: {' '.join(fault.split()):.600}")
        else:
            lines.append(f"  {'ok' if name in findings.faults else 'not tried':<11}{name}")
    if findings.origin:
        lines.append(_meaning(findings.origin))
    if findings.memory_size:
        lines.append(f"it has a memory of [7, {findings.memory_size}]")
    if findings.boards_per_second:
        lines.append(f"{findings.boards_per_second:,.0f} boards a second")
    return "\n".join(lines)


def _meaning(origin: Origin) -> str:
    numbers = {name: getattr(origin, name) for name in ("gamma", "reward_id", "penalty_per_phase")}
    declared = ", ".join(f"{name} {it:g}" for name, it in numbers.items() if it is not None)
    return f"its values are for {declared or 'the reward and gamma of whichever run it plays in'}"
