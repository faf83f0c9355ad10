"""The `svmpc` command: gathers the subcommands, and turns their errors into exit statuses."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules

from cyclopts import App, CycloptsError, Parameter

from . import commands
from .commands import say
from .errors import ScenarioError


def _version() -> str:
    from importlib.metadata import version

    return version("svmpc")


app = App(
    name="svmpc",
    help="Control a plant that nobody has modelled: an SVM learns it while an MPC steers it.",
    version=_version,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for _module in iter_modules(commands.__path__):
    app.command(import_module(f"{commands.__name__}.{_module.name}").command, name=_module.name)


def _exit_status(error: Exception) -> int:
    from ..hal import DeviceError

    if isinstance(error, OSError) and error.filename:
        say(f"svmpc: {error.filename}: {error.strerror}")
        return 2
    if not isinstance(error, ScenarioError | DeviceError | OSError):
        raise error
    say(f"svmpc: {error}")
    return 2 if isinstance(error, ScenarioError) else 1


def _leave(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


def _flush() -> None:
    """Drop what nobody reads, or Python would complain of it on leaving."""
    try:
        print(end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError:  # such as a lost terminal, which must not hide the exit status
        pass


def _keep_output() -> None:
    """Leave standard output to `sys.stdout`. Native code, such as an FMU, prints to the errors."""
    with suppress(OSError):  # either may be closed
        kept = open(os.dup(1), "w", buffering=1, encoding=sys.stdout.encoding)  # noqa: SIM115
        os.dup2(2, 1)
        sys.stdout = kept


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None and sys.stdout:  # the whole process is this command
        _keep_output()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    before = signal.signal(signal.SIGTERM, _leave)  # so that servers and files are tidied away
    try:
        return app(arguments, exit_on_error=False) or 0
    except CycloptsError:  # it has printed the error
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return 1
    except Exception as error:
        return _exit_status(error)
    finally:
        signal.signal(signal.SIGTERM, before)
        _flush()
