"""A child Python that talks to its parent through pipes."""

import os
import subprocess
import sys
from typing import TextIO


def start_child(module: str, function: str) -> subprocess.Popen[bytes]:
    """Call a function in a new Python, with pipes for its standard input and output.

    Unlike multiprocessing, this never runs the user's script again. What a terminal sends to the
    parent does not reach the child.
    """
    code = f"import sys; sys.path[:] = sys.argv[1:]; import {module} as m; m.{function}()"
    return subprocess.Popen(
        [sys.executable, "-P", "-c", code, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def take_output() -> TextIO:
    """In a child: keep the pipe for answers, and send all printing to standard error."""
    answers = open(os.dup(1), "w", buffering=1)  # noqa: SIM115
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return answers
