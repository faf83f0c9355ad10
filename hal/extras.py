"""Optional libraries."""

from importlib.util import find_spec


class MissingExtraError(ImportError):
    pass


def need(module: str, extra: str) -> None:
    if find_spec(module) is None:
        hint = f'in the clone of svmpc, run pip install ".[{extra}]"'  # svmpc is not on PyPI
        raise MissingExtraError(f"{module} is not installed: {hint}")
