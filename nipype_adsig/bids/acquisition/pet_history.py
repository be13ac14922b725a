"""What was done to a PET scan before it came to us, so that it is not done twice and unlike scans are not pooled."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from nipype_adsig.bids.acquisition.tracers import sidecar_of, tracer_of
from nipype_adsig.bids.scans import Scan, parse_name
from nipype_adsig.core.modality import TEMPLATE
from nipype_adsig.core.protocol import UNKNOWN
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.imaging.images import read_header
from nipype_adsig.imaging.pet.reconstruction import scanner_fwhm
from nipype_adsig.imaging.pet.timing import ALL_FRAMES, LONGEST_STATIC, frame_times, frame_weights

# ADNI's "Uniform Resolution" images, which Clinica names rec-coregiso, unless their description gives another width.
UNIFORM_MM = 8.0
UNSTATED_MM = math.inf
NATIVE = "native"
AS_STATED = "as stated"
# The spaces in which a scan still has the shape of the person's head.
_RIGID_SPACES = {"acpc", "t1w", "anat", "orig", "pet", "petref", "fsnative", "individual", "scanner", NATIVE}


def _as_one_frame(metadata: dict[str, Any]) -> dict[str, Any]:
    """Another tool's average keeps the sidecar of its frames. Which part of a long series it took is not known."""
    rest = {key: value for key, value in metadata.items() if key not in ("FrameTimesStart", "FrameDuration")}
    with suppress(UnusableScanError):
        starts, lengths = frame_times(metadata, np.size(metadata.get("FrameDuration", 0)), "")
        if starts is not None and lengths is not None and starts[-1] + lengths[-1] - starts[0] <= LONGEST_STATIC:
            first = float(np.ravel(metadata["FrameTimesStart"])[0])
            return rest | {
                "FrameTimesStart": first,
                "FrameDuration": float(60 * (starts[-1] + lengths[-1] - starts[0])),
            }
    return rest


def frame_metadata(scan: Scan) -> dict[str, Any]:
    """The sidecar by which the scan's frames are chosen."""
    shape = read_header(scan.source, (3, 4))[0]
    metadata = scan.metadata() | {"TracerName": tracer_of(scan)}
    if "FrameTimesStart" not in metadata and {"VolumeTiming", "AcquisitionDuration"} <= set(metadata):
        # Early PETPrep's names, with one duration if all are alike.
        lengths = metadata["AcquisitionDuration"]
        lengths = lengths if isinstance(lengths, list) else [lengths] * math.prod(shape[3:])
        metadata |= {"FrameTimesStart": metadata["VolumeTiming"], "FrameDuration": lengths}
    return _as_one_frame(metadata) if scan.done and len(shape) == 3 else metadata


def time_window(scan: Scan) -> str:
    """The minutes after injection that are averaged, in words.

    A static scan that is said to start at the injection may be an early one, or be timed from its own start. It keeps
    the times that it states, so that it is not pooled with scans that are known to be late.
    """
    with suppress(InputError, UnusableScanError):
        frames = math.prod(read_header(scan.source, (3, 4))[0][3:])
        metadata = frame_metadata(scan)
        window = frame_weights(metadata, frames, scan.source.name)[1]
        if window != ALL_FRAMES:
            return window
        starts, lengths = frame_times(metadata, frames, scan.source.name)
        if starts is not None and lengths is not None:
            return f"{max(starts[0], 0):.0f} to {starts[-1] + lengths[-1]:.0f} min {AS_STATED}"
    return UNKNOWN


def space_of(scan: Scan) -> str:
    """``native``, or the template to which another tool has moved the scan, and whether it only did so affinely."""
    space = parse_name(scan.source)[0].get("space", TEMPLATE if "registered" in scan.done else NATIVE)
    if space.casefold() in _RIGID_SPACES:
        return NATIVE
    return f"{space}, affine" if scan.source.parent.name == "pet_linear" else space


def _width(text: object) -> float:
    number = re.search(r"\d+(?:[.p]\d+)?", str(text))
    return float(number[0].replace("p", ".")) if number else UNSTATED_MM


def smoothed_by(scan: Scan) -> float:
    """The FWHM in mm that the scan's name or sidecar owns to; the filter of its reconstruction does not count."""
    entities = parse_name(scan.source)[0]
    sidecar = sidecar_of(scan)
    for stated in (entities.get("fwhm"), *(sidecar.get(key) for key in ("SmoothingFWHM", "FWHM"))):
        if stated is not None:
            return _width(stated)
    labels = " ".join(entities.get(key, "") for key in ("desc", "rec", "acq")).casefold()
    if smooth := re.search(r"(?<!un)(?<!no)(?<!non)(?:smooth|smth|fwhm|\bsm\d)\S*", labels):
        return _width(smooth[0])
    return UNSTATED_MM if "SUVR" in scan.files else 0.0  # Our own output is smooth already.


def _uniform_resolution(scan: Scan) -> float | None:
    """ADNI's width, in which the scanner's own blur is counted."""
    series = " ".join(str(sidecar_of(scan).get(key, "")) for key in ("SeriesDescription", "ProtocolName"))
    if uniform := re.search(r"uniform[ _](\d+mm[ _])?res", series.casefold()):
        return _width(uniform[1] or UNIFORM_MM)
    return UNIFORM_MM if parse_name(scan.source)[0].get("rec") == "coregiso" else None


def reconstructed_fwhm(scan: Scan, stated: float | None = None) -> float:
    """The resolution in mm before any tool's smoothing. ``stated`` is the study's, for a scan that gives none."""
    sidecar = sidecar_of(scan)
    if "ScannerFWHM" in sidecar and "SUVR" in scan.files:  # Our own output, whose name may still say coregiso.
        return scanner_fwhm(sidecar)
    return _uniform_resolution(scan) or scanner_fwhm({"ScannerFWHM": stated} | sidecar)


def resolution(scan: Scan, stated: float | None = None) -> float:
    """The FWHM in mm of the image as it comes to us; infinite if it is smoothed by an unstated width."""
    return math.hypot(reconstructed_fwhm(scan, stated), smoothed_by(scan))


def given_reference(scan: Scan) -> str:
    """Of a scan that is SUVR already."""
    entities = parse_name(scan.source)[0]
    return str(entities.get("suvr") or entities.get("ref") or sidecar_of(scan).get("ReferenceRegion", "unstated"))


def given_pvc(scan: Scan) -> str:
    return parse_name(scan.source)[0].get("pvc", "none")
