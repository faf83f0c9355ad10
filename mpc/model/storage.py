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

VERSION = 1
SAME_STEP = 0.05  # the share by which a model's step may be off
FOREIGN = 10.0  # half-ranges from the centre
MAX_BYTES = 1 << 28  # unpacked


def save(
    policy: Policy, period: float | None, path: str | os.PathLike[str], names: Sequence[str]
) -> None:
    samples, held, limits = policy.learner.samples, policy.learner.held, policy.limits
    centre, half = _scale(limits)
    rows = samples.rows[held].reshape(len(held), samples.rows.shape[1] // len(half), len(half))
    arrays = {
        "version": VERSION,
        "kind": type(policy).__name__.lower(),
        "period": period or 0.0,
        "channels": [len(each) for each in limits],
        "names": np.array(names, str),
        "centre": centre,
        "half": half,
        "rows": rows,
        "noise": samples.noise[held],
        "clocks": samples.points.clocks[:, held],
    }
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        with open(draft := Path(folder, "model"), "wb") as file:
            np.savez_compressed(file, **arrays, **policy.remembered())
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
    if version != VERSION:
        raise ValueError(f"{path} has format version {version}, and this svmpc reads {VERSION}")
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
    rows, noise, clocks = stored["rows"], stored["noise"], stored["clocks"]
    depth, count = policy.learner.samples.rows.shape[1] // len(half), len(rows)
    shapes = (count, depth, len(half)), (count, channels[-1]), (3, count), half.shape, half.shape
    if (
        tuple(each.shape for each in (rows, noise, clocks, stored["centre"], stored["half"]))
        != shapes
        or not all(np.isfinite(each).all() for each in stored.values())
        or min(noise.min(initial=1), *stored["half"]) <= 0
    ):
        raise ValueError(f"{path} is damaged: its arrays have wrong shapes or values")
    if count:
        stretch = stored["stretch"] = stored["half"] / half
        rows = rows * stretch + (stored["centre"] - centre) / half
        if (np.median(abs(rows[:, -1]), axis=0) > FOREIGN).any():
            raise ValueError(f"{path} is of another plant: its samples lie far outside the ranges")
        policy.learner.hold(rows.reshape(count, -1), noise * stretch[-channels[-1] :], clocks)
        try:
            policy.resume(stored)
        except ValueError as error:
            policy.learner.clear()
            raise ValueError(f"{path} cannot be used: {error}") from error


def _scale(limits: Limits) -> tuple[Array, Array]:
    centre, half = (np.concatenate([each[name] for each in limits]) for name in ("centre", "half"))
    return centre, half
