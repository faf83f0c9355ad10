"""`svmpc init`"""

import shlex
from pathlib import Path
from typing import Literal

from ..errors import require


def command(
    file: Path = Path("scenario.toml"),
    /,
    *,
    device: Literal["sim", "tclab", "modbus", "opcua"] = "sim",
    port: str | None = None,
) -> None:
    """Write a commented scenario to start from.

    Args:
        file: Where to write it. An existing file is never replaced.
        device: The kind of device that it is for.
        port: A TCLab's serial port, such as /dev/ttyACM0 or COM3.
    """
    import tomli_w

    require(port is None or device == "tclab", "--port", "is for --device tclab")
    text = (Path(__file__).parents[1] / f"scenario/templates/{device}.toml").read_text("utf-8")
    if port:
        text = text.replace('port = ""', tomli_w.dumps({"port": port}).strip())
    with file.open("x", encoding="utf-8") as new:
        new.write(text)
    steps = {
        "sim": "Try it with",
        "tclab": "Run it with" if port else "Name the port in it, then",
        "modbus": "Enter your host and registers, then",
        "opcua": "Enter your server and nodes, then",
    }
    fast = " --fast" if device == "sim" else ""
    print(f"Wrote {file}. {steps[device]}: svmpc run {shlex.quote(str(file))}{fast}")
