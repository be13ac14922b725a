"""Which frames of a PET scan are averaged, from its BIDS sidecar."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from nipype_adsig.errors import UnusableScanError

# The usual minutes after injection, by a pattern for the tracer's names.
WINDOWS = {
    "flortaucipir|av1451|t807|tauvid|ftp": (80, 100),
    "mk6240|florquinitau": (90, 110),
    "pi2620": (45, 75),
    "ro948|ro6958948": (70, 90),
    "gtp1": (60, 90),
    "florbetapir|av45|amyvid|fbp": (50, 70),
    "florbetaben|fbb|neuraceq": (90, 110),
    "flutemetamol|fmm|vizamyl": (90, 110),
    "pib|pittsburgh": (50, 70),
    "nav4694|azd4694|flutafuranol": (50, 70),
    "fdg|deoxyglucose": (30, 60),
}
# In minutes: the longest static scan, what is kept of a longer one, and the latest that any scan ends.
LONGEST_STATIC, LAST_MINUTES, LATEST_END = 45, 20, 600


def frame_weights(metadata: Mapping[str, Any], frames: int, name: str) -> tuple[np.ndarray, str]:
    """Each frame's share of the average, and the window in words. ``name`` is the file's.

    >>> sidecar = {"TracerName": "AV-1451", "FrameTimesStart": [4500, 4800, 5400], "FrameDuration": [300, 600, 600]}
    >>> frame_weights(sidecar, 3, "sub-1_pet.nii")
    (array([0. , 0.5, 0.5]), '80 to 100 min')
    """
    starts, lengths = (_minutes(metadata, key, frames, name) for key in ("FrameTimesStart", "FrameDuration"))
    if lengths is not None and lengths.min() <= 0:
        raise _refusal(name, "FrameDuration must be above zero")
    if frames == 1 or starts is None or lengths is None:
        weights = np.ones(frames) if lengths is None else lengths
        return weights / weights.sum(), "all frames"
    if (np.diff(starts) <= 0).any():
        raise _refusal(name, "FrameTimesStart must rise from frame to frame")
    injection = _minutes(metadata, "InjectionStart", 1, name)
    starts = starts - (0 if injection is None else injection)
    ends = starts + lengths
    if ends[-1] > LATEST_END:
        raise _refusal(name, f"the frames end {ends[-1] / 60:.0f} hours after injection; times must be in seconds")
    first, last = _window(_usual_window(metadata, name), starts, ends, name)
    weights = np.maximum(np.minimum(ends, last) - np.maximum(starts, first), 0)
    words = f"{max(first, starts[0]):.0f} to {min(last, ends[-1]):.0f} min" if np.isfinite(first) else "all frames"
    return weights / weights.sum(), words


def _window(usual: tuple[int, int] | None, starts: np.ndarray, ends: np.ndarray, name: str) -> tuple[float, float]:
    span, lengths = ends[-1] - starts[0], ends - starts
    if usual:
        shared = np.maximum(np.minimum(ends, usual[1]) - np.maximum(starts, usual[0]), 0).sum()
        if shared >= min(usual[1] - usual[0], lengths.sum()) / 2:
            return usual
    # Converters that do not know the injection's time count from the scan's start. A scan that really begins
    # at the injection has short frames first.
    from_scan_start = starts[0] < 5 and span <= LONGEST_STATIC and lengths.min() > lengths.max() / 2
    if usual and ends[-1] <= usual[0] and not from_scan_start:
        raise _refusal(
            name, f"the frames end {ends[-1]:.0f} min after injection, before the tracer's usual {usual[0]} min"
        )
    return (-np.inf, np.inf) if span <= LONGEST_STATIC else (ends[-1] - LAST_MINUTES, ends[-1])


def _usual_window(metadata: Mapping[str, Any], name: str) -> tuple[int, int] | None:
    for tracer in [str(metadata.get("TracerName")), *re.findall(r"_trc-([^_.]+)", name)]:
        for names, window in WINDOWS.items():
            if re.search(names, re.sub(r"[^a-z0-9]", "", tracer.lower())):
                return window
    return None


def _minutes(metadata: Mapping[str, Any], key: str, count: int, name: str) -> np.ndarray | None:
    if metadata.get(key) in (None, "n/a", "", []):
        return None
    try:
        seconds = np.asarray(metadata[key], float).ravel()
    except (TypeError, ValueError):
        seconds = np.array([np.nan])
    if not np.isfinite(seconds).all():
        raise _refusal(name, f"{key} must hold numbers of seconds")
    if len(seconds) != count:
        raise _refusal(name, f"{key} has {len(seconds)} values where the image needs {count}")
    return seconds / 60


def _refusal(name: str, cause: str) -> UnusableScanError:
    return UnusableScanError("unreadable", f"{name}: in its sidecar, {cause}")
