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
    answers, requests = take_output(), sys.stdin.buffer

    from ..._native.threads import OneThread
    from ...mpc.candidate import learn, rehearse

    rehearse()
    answer = b""
    with OneThread(), suppress(BrokenPipeError), answers:
        while True:
            answers.buffer.write(framed(answer))
            answers.flush()
            size = int.from_bytes(requests.read(HEADER))
            if not size or len(request := requests.read(size)) < size:
                return
            answer = pickle.dumps(learn(pickle.loads(request)))
