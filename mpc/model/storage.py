"""A learned model on disk: an .npz file of plain arrays, with a version.

It holds the samples rather than the solution, which is worked out again on loading. So a model
opens under other bounds, ranges or window sizes. One that was fitted to a log also has its twin.
"""

import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..._native.jit import Array
from ..learning.history import CAPACITY, pooled
from ..limits import Limits
from ..policy import Policy
from ..tuning import MAX_STRIDE

VERSION = 2
V1_LAGS = 12  # rows that a version 1 model looked back, after its dead time
FEWEST_ROWS = 150  # that a tape must keep at a longer period
SAME_STEP = 0.05  # the share by which a model's step may be off
FOREIGN = 10.0  # half-ranges from the centre
MAX_BYTES = 1 << 28  # unpacked

Stored = dict[str, Any]
Place = str | os.PathLike[str]


def contents(policy: Policy, period: float | None, names: Sequence[str]) -> Stored:
    centre, half = _scale(policy.limits)
    return {
        "version": VERSION,
        "kind": type(policy).__name__.lower(),
        "period": period or 0.0,
        "channels": np.array([len(each) for each in policy.limits]),
        "names": np.array(names, str),
        "centre": centre,
        "half": half,
    } | {name: np.array(value) for name, value in policy.stored().items()}


def write(stored: Stored, path: Place) -> None:
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        with open(draft := Path(folder, "model"), "wb") as file:
            np.savez_compressed(file, **stored)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


@contextmanager
def blamed(path: Place) -> Iterator[None]:
    """An array that is missing or misshapen is the file's fault."""
    try:
        yield
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def read(path: Place) -> Stored:
    """As the present version has it."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_BYTES} bytes")
            file.seek(0)
            stored = dict(np.load(file, allow_pickle=False))
            version, kind = int(stored["version"]), str(stored.pop("kind"))
            names = [str(name) for name in stored.pop("names", ())]
        except Exception as error:  # damage shows as any of a dozen kinds, from zip, zlib or numpy
            raise ValueError(f"{path} is damaged, or is no svmpc model: {error}") from error
    if not 1 <= version <= VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this svmpc reads up to {VERSION}"
        )
    with blamed(path):
        if not all(np.isfinite(each).all() for each in stored.values()):
            raise TypeError("it holds a number that is not finite")
        shapes = {stored["rows"].shape[-1:], stored["centre"].shape, stored["half"].shape}
        if shapes != {(stored["channels"].sum(),)} or stored["half"].min() <= 0:
            raise TypeError("its arrays have wrong shapes or values")
        if version == 1 and kind == "adaptive":
            stored |= _stitched(stored)
    return stored | {"kind": kind, "names": names}


def load(policy: Policy, period: float | None, path: Place, names: Sequence[str]) -> Stored:
    """Return what the file holds."""
    stored = dict(original := read(path))
    if stored["kind"] != type(policy).__name__.lower():
        raise ValueError(f"{path} was learned by another kind of controller ({stored['kind']})")
    former = [name.casefold() for name in stored["names"]]
    for name, there in zip(names, former, strict=False):
        if name.casefold() != there and name.casefold() in former:
            raise ValueError(
                f"{path} has {name} in another place: its order is {', '.join(former)}"
            )
    with blamed(path):
        if period and stored["period"] and len(stored["rows"]):
            _convert_period(stored, period, path)
        _restore(policy, stored, path)
    return original | {"version": VERSION}


def checked_tape(stored: Mapping[str, Array], outputs: int) -> tuple[Array, Array, int]:
    """The rows, the weights and the stride."""
    rows, weights, stride = stored["rows"], stored["weights"], int(stored["stride"])
    shaped = rows.ndim == 2 and weights.shape == (len(rows), outputs)
    if not shaped or not 0 < stride <= MAX_STRIDE or not 0 <= weights.min() <= weights.max() <= 1:
        raise ValueError("its settings are out of range")
    return rows[-CAPACITY:], weights[-CAPACITY:], stride


def _stitched(stored: dict[str, Array]) -> dict[str, Array]:
    """Version 1 held a run of rows for each sample. Join them, and overlap them where they do."""
    runs, known = stored["rows"], int(stored.get("delays", np.zeros(1)).max()) + V1_LAGS
    rows: list[Array] = [np.zeros((0, runs.shape[2]))]
    weights: list[Any] = [np.zeros(0)]
    for k, run in enumerate(runs):
        shifts = range(1, len(run) - 1) if k else ()
        new = next((n for n in shifts if (run[: -n - 1] == runs[k - 1, n:-1]).all()), None)
        if new:  # a run's last row was stored before its inputs were known
            rows[-1][-1] = run[-new - 1]
        rows.append(run[-new:].copy() if new else run.copy())
        weights.append(
            np.ones(new)
            if new
            else np.where(np.arange(len(run)) < min(known, len(run) - 1), 0.0, 1.0)
        )
    each = np.concatenate(weights)[:, None].repeat(stored["channels"][-1], axis=1)
    return {"rows": np.vstack(rows), "weights": each, "stride": stored.get("stride", np.array(1))}


def _convert_period(stored: dict[str, Array], period: float, path: object) -> None:
    """A model serves at any period that divides its step, and a tape at a multiple of it too."""
    step = float(stored["period"] * stored.get("stride", 1))
    stride, steps = 1, 1
    if "stride" in stored:
        stride, steps = max(round(step / period), 1), max(round(period / step), 1)
    few = steps > 1 and len(stored["rows"]) < FEWEST_ROWS * steps
    if few or abs(stride * period / steps - step) > SAME_STEP * step:
        raise ValueError(
            f"{path} steps by {step:g} s, which does not suit a period of {period:g} s"
        )
    if "stride" in stored:
        tape = stored["rows"], stored["weights"], int(stored["channels"][0])
        stored["stride"], (stored["rows"], stored["weights"]) = (
            np.array(stride),
            pooled(*tape, steps),
        )


def _restore(policy: Policy, stored: dict[str, Array], path: object) -> None:
    channels, (centre, half) = [len(each) for each in policy.limits], _scale(policy.limits)
    if stored["channels"].tolist() != channels:
        raise ValueError(
            f"{path} is for {stored['channels'].tolist()} inputs, disturbances and outputs,"
            f" not {channels}"
        )
    if len(rows := stored["rows"]):
        stored["rows"] = rows = rows * (stored["half"] / half) + (stored["centre"] - centre) / half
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
