"""Optional libraries."""

from importlib.util import find_spec


class MissingExtraError(ImportError):
    pass


def need(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(f'{module} is not installed: pip install "svmpc[{extra}]"')
