"""The first start, which compiles the controller."""

from collections.abc import Callable
from contextlib import ExitStack


def compile_once(say: Callable[[str], object]) -> None:
    """If the cache lacks it, say so and compile it, with a progress bar on a terminal."""
    from ...mpc import compile_ahead

    def begin() -> Callable[[float], object]:
        from rich.console import Console
        from rich.progress import Progress

        say(
            "Compiling the controller: up to a minute, and only once if svmpc's own folder or the"
            " cache folder (XDG_CACHE_HOME or NUMBA_CACHE_DIR) is writable."
        )
        console = Console(stderr=True)
        bar = Progress(console=console, transient=True, redirect_stdout=False)
        task = bar.add_task("Compiling", total=1.0)
        if console.is_terminal:
            stack.enter_context(bar)
        return lambda share: bar.update(task, completed=share)

    with ExitStack() as stack:
        compile_ahead(begin)
