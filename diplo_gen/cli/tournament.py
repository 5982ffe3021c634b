"""`diplo-gen tournament`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path
from diplo_gen.base.progress import games_bar
from diplo_gen.cli.arguments import (
    Parser,
    add_hparam_flags,
    folder_path,
    given_hparams,
    whole_number,
)
from diplo_gen.cli.output import only_results_on_stdout
from diplo_gen.config.player_names import join_name, split_name
from diplo_gen.learning.arena.tournament import play_tournament
from diplo_gen.models.model_folders import check_base_path, find_versions
from diplo_gen.play.players.players import parse_player
from diplo_gen.watch.analysis.report import check_plot_path, write_file


def tournament(parser: Parser, words: Sequence[str]) -> int:
    parser.add_argument("names", nargs="*", metavar="PLAYER", help="or a folder of versions")
    parser.add_flag(
        "num_games", type=whole_number(1, 10**6), default=1000, metavar="N", help="default: 1000"
    )
    parser.add_flag(
        "max_versions",
        type=whole_number(1),
        default=8,
        metavar="N",
        help="of each folder, spread evenly (default: %(default)s)",
    )
    parser.add_flag("json", action="store_true", help="print the result as JSON")
    parser.add_flag("plot", type=folder_path, metavar="FILE", help=".pdf, .png or .svg")
    parser.add_flag("out", type=folder_path, metavar="DIR", help="store the games in a run folder")
    add_hparam_flags(parser)
    arguments = parser.parse(words)
    if arguments.players or arguments.mode:
        raise InputError("a tournament draws its own seats; leave out --players and --mode")
    if arguments.plot:
        check_plot_path(arguments.plot)
    runs = {
        it: _versions_in(it, arguments.max_versions) for it in arguments.names if _is_folder(it)
    }
    names = [own for it in arguments.names for own in (runs[it].values() if it in runs else [it])]
    with only_results_on_stdout(), games_bar(total=arguments.num_games, leave=False) as bar:
        result = play_tournament(
            names, arguments.num_games, given_hparams(arguments), arguments.out, bar.update
        )
    print(json.dumps(result) if arguments.json else _as_table(result))
    if arguments.plot:
        from diplo_gen.watch.analysis.report_plots import plot_ratings  # It loads matplotlib.

        write_file(
            arguments.plot, plot_ratings(result["ratings"], runs, arguments.plot.suffix[1:].lower())
        )
    return 0


def _is_folder(name: str) -> bool:
    """A player's name wins over a folder that happens to have it."""
    try:
        parse_player(split_name(name)[0])
    except InputError:
        return "/" in name or _folder_and_settings(name)[0].is_dir()
    return False


def _folder_and_settings(name: str) -> tuple[Path, str]:
    player, settings = split_name(f"model:{name}")
    return user_path(player.removeprefix("model:")), settings


def _versions_in(name: str, most: int) -> dict[int, str]:
    """The name of the player of each. A folder of `train` stands for its `models`."""
    folder, settings = _folder_and_settings(name)
    folder = folder / "models" if (folder / "models").is_dir() else folder
    check_base_path(folder)
    if not (numbers := sorted(find_versions(folder))):
        raise InputError(f"{folder} has no version folders")
    places = np.linspace(len(numbers) - 1, 0, min(most, len(numbers))).round().astype(int)[::-1]
    return {numbers[it]: join_name(f"model:{folder / str(numbers[it])}", settings) for it in places}


def _as_table(result: Mapping[str, Any]) -> str:
    ratings = result["ratings"].values()
    width = max(len(own["player"]) for own in ratings) + 2
    lines = [f"{'':<{width}}{'Elo':>6}{'95% interval':>18}{'score':>8}{'games':>8}"]
    for own in sorted(ratings, key=lambda own: -own["elo"]):
        name = own["player"]
        interval, score = f"{own['low']:.0f} to {own['high']:.0f}", f"{own['score'] or 0:.3f}"
        lines.append(f"{name:<{width}}{own['elo']:>6.0f}{interval:>18}{score:>8}{own['games']:>8}")
    offsets = ", ".join(
        f"{power.title()} {it:+.0f}" for power, it in result["power_offsets"].items()
    )
    return "\n".join([*lines, "", f"offsets on {result['map']}: {offsets}; seed {result['seed']}"])
