"""A learned model on disk: an .npz file of plain arrays, with a version.

It holds the fitted model beside the signals that it was fitted to, both in the scale of the
controller that saved it. One that was fitted to a log also has its twin. Versions 1 and 2 held only
the signals. A file with no model is fitted when it is opened.
"""

import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._native.jit import Array
from .learning.history import CAPACITY, History, history_of, pooled
from .limits import Limits
from .model import arrays
from .model.fitted import FittedModel
from .tuning import MAX_STRIDE

VERSION = 3
V1_LAGS = 12  # rows that a version 1 model looked back, after its dead time
FEWEST_POOLED = 150  # rows that a history must keep at a longer period
SAME_STEP = 0.05  # the share by which a model's step may be off
FOREIGN = 10.0  # half-ranges from the centre
MAX_BYTES = 1 << 28  # unpacked

Stored = dict[str, Any]
Place = str | os.PathLike[str]


def header(kind: str, limits: Limits, period: float | None, names: Sequence[str]) -> Stored:
    centre, half = _scale(limits)
    return {
        "version": VERSION,
        "kind": kind,
        "period": period or 0.0,
        "channels": np.array([len(each) for each in limits]),
        "names": np.array(names, str),
        "centre": centre,
        "half": half,
    }


def stored_history(history: History, memory: int, stride: int) -> Stored:
    rows, weights = history.recorded(memory)
    return {"rows": rows, "weights": weights, "stride": np.array(stride)}


def history_in(stored: Mapping[str, Any]) -> tuple[History, int]:
    """And its stride."""
    inputs, _, outputs = stored["channels"].tolist()
    rows, weights, stride = stored["rows"], stored["weights"], int(stored["stride"])
    shaped = rows.ndim == 2 and weights.shape == (len(rows), outputs)
    if not shaped or not 0 < stride <= MAX_STRIDE or not 0 <= weights.min() <= weights.max() <= 1:
        raise ValueError("its settings are out of range")
    return history_of(rows[-CAPACITY:], weights[-CAPACITY:], inputs), stride


def stored_model(model: FittedModel | None) -> Stored:
    return arrays.packed(model) if model else {}


def model_in(stored: Mapping[str, Any]) -> FittedModel | None:
    if not any(name.startswith(arrays.PREFIX) for name in stored):
        return None
    inputs, disturbances, outputs = stored["channels"].tolist()
    return arrays.unpacked(stored, inputs, inputs + disturbances, outputs)


def write(stored: Stored, path: Place) -> None:
    """The version comes last, so a zip whose list of entries is cut short has none."""
    others = {name: x for name, x in stored.items() if name != "version"}
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        with open(draft := Path(folder, "model"), "wb") as file:
            np.savez_compressed(file, **others, version=stored["version"])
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
    """Version 1 is given as version 2 has it."""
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
    return stored | {"version": max(version, 2), "kind": kind, "names": names}


def converted(stored: Stored, wanted: Stored, path: Place) -> Stored:
    """For a controller that has the `wanted` header. Raise ValueError if it does not suit that."""
    if stored["kind"] != wanted["kind"]:
        raise ValueError(f"{path} was learned by another kind of controller ({stored['kind']})")
    former = [name.casefold() for name in stored["names"]]
    for name, there in zip(wanted["names"].tolist(), former, strict=False):
        if name.casefold() != there and name.casefold() in former:
            raise ValueError(
                f"{path} has {name} in another place: its order is {', '.join(former)}"
            )
    if (theirs := stored["channels"].tolist()) != (ours := wanted["channels"].tolist()):
        raise ValueError(f"{path} is for {theirs} inputs, disturbances and outputs, not {ours}")
    if not len(stored["rows"]):
        return stored
    if wanted["period"] and stored["period"]:
        stored = _at_period(stored, wanted["period"], path)
    factors, offsets = _scaling(stored, wanted)
    rows = stored["rows"] * factors + offsets
    flat = abs(rows.reshape(-1, len(factors)))
    if (np.median(flat, axis=0) > FOREIGN).any() or flat.max() > FOREIGN**4:
        raise ValueError(f"{path} is of another plant: its samples lie far outside the ranges")
    model = model_in(stored)
    return stored | {"rows": rows} | stored_model(model and model.rescaled(factors, offsets))


def kept(given: Stored, opened: Stored, running: Stored) -> Stored:
    """What a controller that never learns saves: the file that it was `given`, with its model.

    `opened` is that file as `converted`, and `running` is what the controller would save otherwise.
    """
    model = model_in(running)
    if model_in(opened) or not model:
        return given
    if len(opened["rows"]) < len(given["rows"]):  # they were pooled for a longer period
        return running
    return given | {"version": VERSION} | stored_model(model.rescaled(*_scaling(running, given)))


def _scaling(given: Stored, wanted: Stored) -> tuple[Array, Array]:
    """The factors and the offsets that take signals from one's scale to the other's."""
    return given["half"] / wanted["half"], (given["centre"] - wanted["centre"]) / wanted["half"]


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


def _at_period(stored: Stored, period: float, path: Place) -> Stored:
    """A model serves at any period that divides its step. At a multiple, it is fitted again."""
    step = float(stored["period"] * stored.get("stride", 1))
    stride, steps = 1, 1
    if "stride" in stored:
        stride, steps = max(round(step / period), 1), max(round(period / step), 1)
    unsuited = f"{path} steps by {step:g} s, which does not suit a period of {period:g} s"
    if abs(stride * period / steps - step) > SAME_STEP * step:
        raise ValueError(f"{unsuited}: one must be a multiple of the other")
    if steps > 1 and (count := len(stored["rows"])) < FEWEST_POOLED * steps:
        raise ValueError(f"{unsuited}: that needs {FEWEST_POOLED * steps} rows, and it has {count}")
    if steps == 1:
        return stored | {"stride": np.array(stride)}
    history, _ = history_in(stored)
    rows, weights = pooled(*history.recorded(0), history.inputs, steps)
    kept = {name: x for name, x in stored.items() if not name.startswith(arrays.PREFIX)}
    coarser = stored_history(history_of(rows, weights, history.inputs), 0, stride)
    return kept | coarser


def _scale(limits: Limits) -> tuple[Array, Array]:
    centre, half = (np.concatenate([each[name] for each in limits]) for name in ("centre", "half"))
    return centre, half
