"""`svmpc replay`"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from . import Json, say


def command(run: Path, /, *, as_json: Json = False) -> int:
    """Feed a recorded run through its controller again, and compare the commands bit for bit.

    No device is opened. The exit status is 1 if a command differs, or samples are missing.

    Args:
        run: The run's folder.
        as_json: Print the result as one JSON object.
    """
    from ..recording.run_folder import StoredRun
    from ..running.compiling import compile_once
    from ..running.replaying import replay

    if StoredRun(run).scenario.controller.learns:
        compile_once(say)
    with redirect_stdout(sys.stderr):  # a user's controller may print
        result = replay(run)
    if as_json:
        facts = result._asdict() | {"difference": result.difference and result.difference._asdict()}
        del facts["controller"]
        print(json.dumps(facts))
    else:
        print(f"{result.message}.")
    return int(not result.identical)
