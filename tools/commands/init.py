"""`svmpc init`"""

from pathlib import Path


def command(file: Path = Path("scenario.toml"), /) -> None:
    """Write a commented scenario to start from.

    Args:
        file: Where to write it. An existing file is never replaced.
    """
    with file.open("xb") as new:
        new.write(Path(__file__).parents[1].joinpath("template.toml").read_bytes())
    print(f"Wrote {file}. Try it with: svmpc run {file} --fast")
