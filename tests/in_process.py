"""Runs a command that ends soon, without the cost of a new process."""

import contextlib
import io
import logging
import os
import signal
import sys
from unittest import mock

from diplo_gen.cli.main import main


def in_process(*words):
    """The exit status, the output and the errors. What `main` sets for a process is put back."""
    logger, on_sigterm = logging.getLogger("diplo_gen"), signal.getsignal(signal.SIGTERM)
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as errors,
        mock.patch.multiple(logger, handlers=[], propagate=True),
        mock.patch.dict(os.environ),
        mock.patch.object(sys, "path", list(sys.path)),
    ):
        try:
            status = main([*map(str, words)])
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)
            logger.setLevel(logging.NOTSET)
    return status, output.getvalue(), errors.getvalue()
