"""`diplo-gen train`."""

from collections.abc import Sequence

from diplo_gen.base.errors import InputError
from diplo_gen.base.wording import counted
from diplo_gen.cli.arguments import (
    Parser,
    add_hparam_flags,
    add_server_flags,
    add_setting_flags,
    folder_path,
    given_access,
    given_hparams,
    port_number,
)
from diplo_gen.cli.output import new_run_path, show_rows
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.config.values import checked_address
from diplo_gen.learning.training.folder import Layout
from diplo_gen.learning.training.plan import TRAINING_HPARAMS
from diplo_gen.learning.training.train import Outcome, Remote, train_attached
from diplo_gen.learning.training.train import train as train_alone
from diplo_gen.server.serve import Ports

_USUAL_HTTP_PORT = 8601


def train(parser: Parser, words: Sequence[str]) -> int:
    parser.add_flag("out", type=folder_path, metavar="DIR", help="default: a new one under runs/")
    parser.add_flag(
        "model_base_path", type=folder_path, metavar="DIR", help="gets the versions (OUT/models)"
    )
    parser.add_flag("server", metavar="HOST:PORT", help="attach to this server, and start none")
    add_server_flags(parser, is_client_too=True)
    parser.add_flag("port", type=port_number, default=0, help="gRPC (default: a free one)")
    parser.add_flag("http_port", type=port_number, metavar="PORT", help="default: 8601, if free")
    add_setting_flags(parser, "the learner", LearnerSettings)
    add_hparam_flags(parser, TRAINING_HPARAMS)
    arguments = parser.parse(words)
    given, access = given_hparams(arguments, LearnerSettings), given_access(arguments)
    if (arguments.server or given.get("serving")) and not arguments.model_base_path:
        raise InputError("give --model-base-path: the folder that your model server watches")
    out = arguments.out or new_run_path()
    layout = Layout(out, arguments.model_base_path or out / "models")
    if arguments.server:
        remote = Remote(checked_address(arguments.server), access.token, arguments.tls_ca)
        outcome = train_attached(layout, given, remote)
    else:
        is_usual = arguments.http_port is None
        ports = Ports(
            arguments.port, _USUAL_HTTP_PORT if is_usual else arguments.http_port, is_usual
        )
        outcome = train_alone(layout, given, access, ports)
    print(_summarise(outcome, layout))
    return 0


def _summarise(outcome: Outcome, layout: Layout) -> str:
    progress = outcome.progress
    updates = f"{progress.nb_updates} in {progress.seconds / 60:.1f} minutes"
    rows = {
        "updates": updates if outcome.is_finished else f"{updates}; run again to go on",
        "games": f"{progress.nb_games}, of which {progress.nb_transitions} transitions were learnt",
        "models": str(layout.models),
    }
    if progress.best_version:
        best = layout.best / str(progress.best_version)
        rows["best"] = f"{best}, which scored {progress.best_score:.3f}"
    if outcome.has_reached_target:
        rows["target"] = f"reached after {counted(progress.games_to_best or 0, 'game')}"
    return show_rows(rows)
