"""The learner's process: it answers each request with a candidate, and keeps nothing between them.

Its first message is empty, and says that it is ready. It ends when its standard input does, so it
cannot outlive the loop by more than one fit.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress

from ...hal.process import start_child, take_output
from .pipes import HEADER, framed

_NICENESS = 10


def start() -> subprocess.Popen[bytes]:
    return start_child(__name__, "main")


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    answers = take_output()

    from ...mpc.candidate import learn, rehearse
    from .messages import to_request

    rehearse()
    answer = b""
    with suppress(BrokenPipeError, EOFError), answers:
        while True:
            answers.buffer.write(framed(answer))
            answers.flush()
            answer = pickle.dumps(learn(to_request(_receive)))


def _receive() -> bytes:
    size = int.from_bytes(sys.stdin.buffer.read(HEADER))
    if not size or len(message := sys.stdin.buffer.read(size)) < size:
        raise EOFError
    return message
