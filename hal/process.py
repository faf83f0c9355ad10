"""A child Python that talks to its parent through pipes."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from queue import SimpleQueue
from typing import TextIO


def start_child(module: str, function: str, hidden: bool = False) -> subprocess.Popen[bytes]:
    """Call a function in a new Python, with pipes for its standard input and output.

    Unlike multiprocessing, this never runs the user's script again. What a terminal sends to the
    parent does not reach the child. On Windows, closing a console ends all its processes, so a
    child that must outlive that is `hidden`: it has a console of its own, which nobody sees.
    """
    code = f"import sys; sys.path[:] = sys.argv[1:]; import {module} as m; m.{function}()"
    flags = getattr(subprocess, "CREATE_NO_WINDOW" if hidden else "CREATE_NEW_PROCESS_GROUP", 0)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", code, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if hidden else None,
        start_new_session=True,
        creationflags=flags,
    )


def take_output() -> TextIO:
    """In a child: keep the pipe for answers, and send all printing to standard error."""
    answers = open(os.dup(1), "w", buffering=1)  # noqa: SIM115
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return answers


def take_input() -> Iterator[bytes]:
    """In a child: the parent's lines. When they end, so does this process, even if it is busy."""
    # Not descriptor 0: on Windows, a waiting read of that would hold up the loading of libraries.
    pipe, lines = open(os.dup(0), "rb"), SimpleQueue[bytes]()  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def follow() -> None:
        for line in pipe:
            lines.put(line)
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
    return iter(lines.get, None)
