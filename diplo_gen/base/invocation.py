"""The command that this process carries out, for the run folders that record it."""

import sys
from collections.abc import Sequence

_words: list[str] = []


def set_command(words: Sequence[str]) -> None:
    _words[:] = words


def current_command() -> list[str]:
    """No flag of ours takes a secret. Another program's may, so only its name is given."""
    return _words[:] or sys.argv[:1]
