"""The error that means exit status 2."""


class ScenarioError(ValueError):
    """The scenario, or what was asked of it, is wrong. Nothing has been armed."""


def require(condition: object, key: str, reason: str) -> None:
    if not condition:
        raise ScenarioError(f"{key}: {reason}")
