"""Picks one of a scenario's named devices. Hardware is never picked from several unasked."""

from typing import Any

import msgspec

from ..errors import require
from .checks import check_url
from .tables import AnyDevice, Opcua, Sim


def named_devices(tables: dict[str, Any]) -> dict[str, AnyDevice]:
    """Those of `[devices.NAME]`. Each is checked, so that a slip shows before the rig is booked."""
    stated, named = tables.get("devices", {}), {}
    require(isinstance(stated, dict), "devices", "write each as [devices.NAME]")
    for name, table in stated.items():
        require(isinstance(table, dict), f"devices.{name}", "write each device as [devices.NAME]")
        try:
            named[name] = msgspec.convert(table | {"name": name}, AnyDevice)
        except msgspec.ValidationError as error:
            reason, _, where = str(error).partition(" - at `$")
            raise msgspec.ValidationError(
                f"{reason} - at `$.devices.{name}{where or '`'}"
            ) from None
    return named


def with_one_device(tables: dict[str, Any], wanted: str | None) -> dict[str, Any]:
    if "devices" not in tables:
        table = tables.get("device")
        its = table.get("name") if isinstance(table, dict) else None
        require(wanted in (None, its), "--device", f"there is no [devices.{wanted}]")
        return tables
    require("device" not in tables, "devices", "stands in place of [device]: give one of them")
    named = named_devices(tables)
    require(named, "devices", "is empty")
    listed = ", ".join(named)
    if wanted is None:
        choices = [x for x, table in named.items() if isinstance(table, Sim) or len(named) == 1]
        require(len(choices) == 1, "devices", f"choose one with --device: {listed}")
        (wanted,) = choices
    require(wanted in named, "--device", f"no device {wanted!r}; there are {listed}")
    for each in named.values():
        if isinstance(each, Opcua):
            check_url(each.url, f"devices.{each.name}.url")
    for i, each in enumerate(checks if isinstance(checks := tables.get("checks"), list) else ()):
        only = each.get("device", wanted) if isinstance(each, dict) else wanted
        require(only in list(named), f"checks[{i}].device", f"must be one of {listed}")
    rest = {key: value for key, value in tables.items() if key != "devices"}
    return rest | {"device": msgspec.to_builtins(named[wanted])}
