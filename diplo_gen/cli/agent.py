"""`diplo-gen agent`."""

import socket
from collections.abc import Sequence

from diplo_gen.base.errors import InputError
from diplo_gen.base.wording import counted
from diplo_gen.cli.arguments import (
    Parser,
    add_client_flags,
    add_hparam_flags,
    adopt_credentials,
    given_hparams,
    whole_number,
)
from diplo_gen.config.hparams import as_hparams
from diplo_gen.learning.actor.agent import AgentGame, Servers, run_agent


def agent(parser: Parser, words: Sequence[str]) -> int:
    parser.add_flag("network", metavar="HOST:PORT", help="the model server, with `player`")
    parser.add_flag("replay_buffer", metavar="HOST:PORT", help="diplo-gen serve, to save games to")
    parser.add_flag(
        "environment",
        metavar="HOST:PORT",
        help="diplo-gen serve, to start and referee games (default: the agent's own engine)",
    )
    parser.add_flag("num_games", type=whole_number(1), metavar="N", help="default: no limit")
    parser.add_flag(
        "name", default=socket.gethostname(), help="stored with the games (default: the host's)"
    )
    add_client_flags(parser)
    add_hparam_flags(parser)
    arguments = parser.parse(words)
    given = given_hparams(arguments)
    if arguments.network is not None:
        given["serving"] = arguments.network
    hparams = as_hparams(given)
    if arguments.replay_buffer is None:
        raise InputError("give --replay_buffer HOST:PORT, the diplo-gen serve to save games to")
    token = adopt_credentials(arguments)
    servers = Servers(arguments.replay_buffer, arguments.environment, token, arguments.tls_ca)
    stopped_by = run_agent(arguments.name, servers, hparams, arguments.num_games, _print_game)
    return 128 + stopped_by if stopped_by else 0


def _print_game(played: AgentGame) -> None:
    game, seconds = played.game, played.seconds
    nb_moves = len(game.phases) - 1
    fate = "saved" if played.is_saved else "not saved: too old for the run's max_policy_lag"
    print(
        f"game {game.id}: {seconds:.2f} s, {counted(nb_moves, 'move')}, "
        f"{seconds / nb_moves:.4f} s a move, "
        f"{game.done_reason}, {fate}",
        flush=True,
    )
