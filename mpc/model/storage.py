"""A learned model on disk: an .npz file of plain arrays, with a version.

It holds the samples rather than the solution, which is worked out again on loading. So a model
opens under other bounds, ranges or window sizes.
"""

import os
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..._native.jit import Array
from ..limits import Limits
from ..policy import Policy

VERSION = 2
SAME_STEP = 0.05  # the share by which a model's step may be off
FOREIGN = 10.0  # half-ranges from the centre
MAX_BYTES = 1 << 28  # unpacked


def save(
    policy: Policy, period: float | None, path: str | os.PathLike[str], names: Sequence[str]
) -> None:
    centre, half = _scale(policy.limits)
    arrays = {
        "version": VERSION,
        "kind": type(policy).__name__.lower(),
        "period": period or 0.0,
        "channels": [len(each) for each in policy.limits],
        "names": np.array(names, str),
        "centre": centre,
        "half": half,
    }
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        with open(draft := Path(folder, "model"), "wb") as file:
            np.savez_compressed(file, **arrays, **policy.stored())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def load(
    policy: Policy, period: float | None, path: str | os.PathLike[str], names: Sequence[str]
) -> None:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_BYTES} bytes")
            file.seek(0)
            stored = dict(np.load(file, allow_pickle=False))
            version, kind = int(stored["version"]), str(stored.pop("kind"))
            former = [str(name).casefold() for name in stored.pop("names", ())]
        except Exception as error:  # damage shows as any of a dozen kinds, from zip, zlib or numpy
            raise ValueError(f"{path} is damaged, or is no svmpc model: {error}") from error
    if not 1 <= version <= VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this svmpc reads up to {VERSION}"
        )
    if kind != type(policy).__name__.lower():
        raise ValueError(f"{path} was learned by another kind of controller ({kind})")
    for name, there in zip(names, former, strict=False):
        if name.casefold() != there and name.casefold() in former:
            raise ValueError(
                f"{path} has {name} in another place: its order is {', '.join(former)}"
            )
    try:
        if period and stored["period"]:
            _convert_stride(stored, period, path)
        _restore(policy, stored, path)
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error


def _convert_stride(stored: dict[str, Array], period: float, path: object) -> None:
    """A model serves at any period that divides its step."""
    step = float(stored["period"] * stored.get("stride", 1))
    stride = round(step / period) if "stride" in stored else 1
    if abs(stride * period - step) > SAME_STEP * step:
        raise ValueError(
            f"{path} steps by {step:g} s, which does not suit a period of {period:g} s"
        )
    if "stride" in stored:
        stored["stride"] = np.array(stride)


def _restore(policy: Policy, stored: dict[str, Array], path: object) -> None:
    channels, (centre, half) = [len(each) for each in policy.limits], _scale(policy.limits)
    if stored["channels"].tolist() != channels:
        raise ValueError(
            f"{path} is for {stored['channels'].tolist()} inputs, disturbances and outputs,"
            f" not {channels}"
        )
    rows = stored["rows"]
    if (
        {rows.shape[-1:], stored["centre"].shape, stored["half"].shape} != {half.shape}
        or not all(np.isfinite(each).all() for each in stored.values())
        or stored["half"].min() <= 0
    ):
        raise ValueError(f"{path} is damaged: its arrays have wrong shapes or values")
    if len(rows):
        stored["rows"] = rows = (rows * stored["half"] + stored["centre"] - centre) / half
        flat = abs(rows.reshape(-1, len(half)))
        if (np.median(flat, axis=0) > FOREIGN).any() or flat.max() > FOREIGN**4:
            raise ValueError(f"{path} is of another plant: its samples lie far outside the ranges")
        try:
            policy.restore(stored)
        except ValueError as error:
            raise ValueError(f"{path} cannot be used: {error}") from error


def _scale(limits: Limits) -> tuple[Array, Array]:
    centre, half = (np.concatenate([each[name] for each in limits]) for name in ("centre", "half"))
    return centre, half
