"""The errors that users see."""

import difflib
import importlib.util
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from diplo_gen import __version__


class InputError(ValueError):
    """Something that the user gave is at fault. The message is one line that names the cause."""


class RunError(RuntimeError):
    """A run cannot go on, for a reason that the message gives in full."""


class GameError(RunError):
    """An exception in a game, which is this error's `__cause__`.

    The message names the seed, the game number and the phase.
    """


class VersionError(RunError):
    """The version that a learner has announced cannot play.

    The stream is still open, so publish the model under a new number and go on.

    Args:
        message: Names the version and the cause.
        version: Its number, which is kept in the attribute of that name.
    """

    def __init__(self, message: str, version: int = 0) -> None:
        super().__init__(message)
        self.version = version


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error for a misspelt name, with the nearest known one or else all of them."""
    choices = sorted(known)
    by_folded = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name)[:200].lower(), by_folded, n=1)
    if nearest:
        return InputError(f"unknown {kind} {name!r:.200}; did you mean {by_folded[nearest[0]]!r}?")
    return InputError(f"unknown {kind} {name!r:.200}; choose from {', '.join(choices)}")


def require_compiled(module: str) -> None:
    """Checks that a C++ module is there. A clone that hides the installed package lacks them."""
    if importlib.util.find_spec(module) is None:
        clone = Path(__file__).parents[2]
        raise ImportError(
            f"diplo_gen was imported from the sources in {clone}, where {module} is not compiled: "
            "run your program from another folder, or install that one with pip's --editable"
        )


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Checks that an optional dependency is installed, without importing it."""
    if importlib.util.find_spec(module) is None:
        raise InputError(f"{purpose} needs {module}: run {_install_command(extra)}")


def _install_command(extra: str) -> str:
    """Takes the extra from the installed package, whether a wheel, a clone or a URL gave it.

    Without the interpreter and the version, it could look for another diplo-gen in an index.
    """
    requirement = f"diplo-gen[{extra}]=={__version__}"
    if importlib.util.find_spec("pip") is None:  # uv leaves it out of its environments.
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, requirement])
    return shlex.join([sys.executable, "-m", "pip", "install", requirement])
