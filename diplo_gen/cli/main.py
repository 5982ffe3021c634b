"""The `diplo-gen` command."""

import io
import logging
import os
import signal
import sqlite3
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import NamedTuple

from diplo_gen.base.errors import InputError, RunError, unknown_name
from diplo_gen.base.invocation import set_command
from diplo_gen.base.processes import import_for_good, interrupt_on_sigterm, tune_memory
from diplo_gen.cli.arguments import Parser
from diplo_gen.data.store.layout import INDEX_FILE


class Command(NamedTuple):
    function: str  # in this package; it is imported only to run
    summary: str


COMMANDS = {
    "run": Command("run.run", "Play a number of games into a run folder."),
    "serve": Command("serve.serve", "Play without end, throttled by a learner on the stream."),
    "train": Command("train.train", "Train a network by self-play."),
    "repeat": Command("repeat.repeat", "Play a run again from its run.json."),
    "reanalyse": Command("reanalyse.reanalyse_games", "Give games another player's targets."),
    "check": Command("check.check", "Try a model before a run is spent on it."),
    "arena": Command("arena.arena", "Play one A against six B, and report how A does."),
    "tournament": Command("tournament.tournament", "Rate any number of players by Elo."),
    "agent": Command("agent.agent", "Play search games for a server, from any machine."),
    "view": Command("watch.view", "Browse a run folder: its figures and its games."),
    "report": Command("watch.report", "Plot one run, or several side by side."),
    "starts": Command("starts.starts", "Show where a start strategy would start games."),
    "set": Command("serve.set_hparams", "Change the weights or the quota of a running server."),
    "drop-consumer": Command("serve.drop_consumer", "Have a server forget a consumer."),
    "import": Command("files.import_files", "Read game files and run folders into a run folder."),
    "export": Command("files.export_files", "Write games as MILA's JSON, or as Parquet tables."),
    "model-server": Command("model_server.model_server", "Serve models as TF Serving does."),
    "init-model": Command("files.init_model", "Write a bundled model as a SavedModel."),
}


def main(words: Sequence[str] | None = None) -> int:
    """Exit status 2 is a user's mistake, and 1 a run that could not go on."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("diplo-gen: %(message)s"))
    logger = logging.getLogger("diplo_gen")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    interrupt_on_sigterm()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a name's letters.
    tune_memory()
    # As with `python -m`, a player named module:Class may be in the current folder.
    sys.path.append(os.curdir)
    try:
        return _dispatch(sys.argv[1:] if words is None else words)
    except InputError as error:
        return _fail(2, " ".join(str(error).splitlines()))
    except RunError as error:
        for note in getattr(error, "__notes__", ()):
            print(note, file=sys.stderr)
        return _fail(1, error)
    except sqlite3.Error as error:
        return _fail(
            1,
            f"cannot read the run folder's index: {error}; delete {INDEX_FILE} to have it rebuilt",
        )
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        return _fail(2, f"{error.filename}: {error.strerror}")
    except OSError as error:
        if error.filename is None:
            raise
        return _fail(1, f"{error.filename}: {error.strerror}")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _fail(status: int, message: object) -> int:
    print(f"diplo-gen: error: {message}", file=sys.stderr)
    return status


def _dispatch(words: Sequence[str]) -> int:
    name = words[0].replace("_", "-") if words else "--help"
    if name in ("-h", "--help", "help"):
        print("usage: diplo-gen COMMAND [--help] ...\n")
        for known, command in COMMANDS.items():
            print(f"  {known:<15}{command.summary}")
        return 0 if words else 2
    if name == "--version":
        print("diplo-gen", metadata.version("diplo-gen"))
        return 0
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    set_command(["diplo-gen", *words])
    return run_command(name, words[1:])


def run_command(name: str, words: Sequence[str], **defaults: object) -> int:
    """`defaults` are for the arguments that the words leave out."""
    command = COMMANDS[name]
    module, _, function = command.function.partition(".")
    run: Callable[[Parser, Sequence[str]], int] = getattr(
        import_for_good(f"diplo_gen.cli.{module}"), function
    )
    parser = Parser(prog=f"diplo-gen {name}", description=command.summary)
    parser.set_defaults(**defaults)
    return run(parser, words)
