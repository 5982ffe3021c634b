"""`diplo-gen starts`."""

import contextlib
from collections import Counter
from collections.abc import Sequence

from diplo_gen.base.wording import counted
from diplo_gen.cli.arguments import (
    Parser,
    add_hparam_flags,
    folder_path,
    given_hparams,
    whole_number,
)
from diplo_gen.config.hparams import HParams, as_hparams, hparam_key
from diplo_gen.config.idle import mention_idle, refuse_idle, start_needs
from diplo_gen.config.learner import split_settings
from diplo_gen.data.store.run_reader import RunReader
from diplo_gen.generator.run_spec import with_seed
from diplo_gen.play.starts.mixture import Starts
from diplo_gen.play.starts.own_games import OwnFolder
from diplo_gen.play.starts.requests import GameRequest

_NB_SHOWN = 3


def starts(parser: Parser, words: Sequence[str]) -> int:
    parser.add_flag(
        "count", type=whole_number(1, 10**7), default=1000, metavar="N", help="default: 1000"
    )
    parser.add_flag(
        "version", type=whole_number(0), default=0, metavar="N", help="of the model (default: 0)"
    )
    parser.add_flag(
        "out", type=folder_path, metavar="DIR", help="a run folder, for its hparams and own games"
    )
    add_hparam_flags(parser)
    arguments = parser.parse(words)
    _, given = split_settings(given_hparams(arguments))  # The file may be that of `train`.
    with contextlib.ExitStack() as stack:
        folder, stored = None, {}
        if arguments.out:
            reader = RunReader(arguments.out)
            folder = OwnFolder(reader.folder, stack.enter_context(reader.index()))
            stored = reader.manifest().hparams or {}
        hparams = with_seed(as_hparams(stored | {hparam_key(k): v for k, v in given.items()}))
        refuse_idle(hparams, {*map(hparam_key, given), "players"}, as_hparams(stored))
        mixture = Starts(hparams, folder)
        mention_idle(hparams, start_needs(hparams))
        counts: Counter[str] = Counter()
        examples: dict[str, list[str]] = {entry.name: [] for entry in mixture.entries}
        for number in range(arguments.count):
            request = mixture.request(hparams.seed or 0, number, arguments.version)
            counts[request.start_strategy] += 1
            if counts[request.start_strategy] <= _NB_SHOWN:
                examples[request.start_strategy].append(_describe(request, hparams))
    print(
        f"{counted(arguments.count, 'start')} at version {arguments.version}, seed {hparams.seed}"
    )
    for name, lines in examples.items():
        print(
            f"\n{name}: {counts[name] / arguments.count:.1%} ({counts[name]})", *lines, sep="\n  "
        )
    return 0


def _describe(request: GameRequest, hparams: HParams) -> str:
    game, power = request.start(hparams), request.powers[0]
    centers = counted(len(game.get_centers(power)), "centre")
    source = f", from {request.start_source!r}" if request.start_source else ""
    return f"game {request.game_number}: {game.get_current_phase()}, {power} with {centers}{source}"
