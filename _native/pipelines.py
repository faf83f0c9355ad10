"""Two changes to numba's compiler. Both use its private parts, so its versions are bounded."""

from types import SimpleNamespace
from typing import Any

from numba.core.compiler import Compiler


def _new_library(compiler: Compiler, function: Any) -> Any:
    state: Any = compiler.state
    state.library = state.targetctx.codegen().create_library(function.__qualname__)
    return state.library


class Linked(Compiler):
    """For a function that only compiled code calls, and so optimises along with itself.

    numba would also optimise it alone, with all that it calls, and make machine code of that.
    """

    def compile_extra(self, func: Any) -> Any:
        library = _new_library(self, func)

        def finish() -> None:
            library._finalized, library._codegen = True, SimpleNamespace(set_env=lambda *_: None)

        library._optimize_final_module, library._finalize_final_module = lambda: None, finish
        library.get_pointer_to_function = lambda name: library._ensure_finalized() or 0
        return super().compile_extra(func)


class SelfContained(Compiler):
    """Gives each compiled entry point private copies of the functions that it calls.

    numba shares them by name, so a process that has just compiled would call other copies than
    one that loads the cache, with sums in another order: the same seed would give another run.
    """

    def compile_extra(self, func: Any) -> Any:
        library = _new_library(self, func)
        library.enable_object_caching()
        optimise = library._optimize_final_module

        def privatise_and_optimise() -> None:
            for function in library._final_module.functions:
                if function.linkage.name == "linkonce_odr":
                    function.linkage = "internal"
            optimise()

        library._optimize_final_module = privatise_and_optimise
        return super().compile_extra(func)
