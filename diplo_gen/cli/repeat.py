"""`diplo-gen repeat`."""

import logging
from collections.abc import Sequence

from diplo_gen.cli.arguments import Parser, folder_path
from diplo_gen.cli.main import run_command
from diplo_gen.learning.repeating import read_recipe

log = logging.getLogger(__name__)


def repeat(parser: Parser, words: Sequence[str]) -> int:
    parser.usage = "diplo-gen repeat RUN [--out DIR] [FLAGS]"
    parser.epilog = "FLAGS are those of the command that made the run, and win over its settings."
    parser.add_argument("run", type=folder_path, metavar="RUN", help="a run.json, or its folder")
    if words and words[0].startswith("-") and words[0] not in ("-h", "--help"):
        parser.error("name the run first, and then the flags")
    recipe = read_recipe(parser.parse(words[:1]).run)
    for difference in recipe.differences:
        log.warning("this may differ from the run: %s", difference)
    return run_command(
        recipe.command, words[1:], recorded=recipe.settings, num_games=recipe.num_games
    )
