"""Runs the command line as a process, for tests that interact with it."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def start_cli(*arguments, **environment):
    """The process leads a process group, as a shell's job does."""
    with subprocess.Popen(
        [sys.executable, "-m", "codegen", *arguments],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
