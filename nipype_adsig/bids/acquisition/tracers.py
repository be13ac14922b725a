"""Keeping PET tracers apart."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nipype_adsig.bids.scans import Scan, parse_name
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.imaging.pet.timing import frame_times
from nipype_adsig.imaging.pet.tracers import known_tracer
from nipype_adsig.tables.io import column_key

UNNAMED = "unnamed"
_IDENTIFIERS = ("TracerRadLex", "TracerSNOMED", "TracerMolecularWeight")


def sidecar_of(scan: Scan) -> dict[str, Any]:
    """What the sidecars state. One that cannot be read excludes its scan, and must not stop the others."""
    with suppress(InputError):
        return {key: value for key, value in scan.metadata().items() if value not in (None, "", "n/a")}
    return {}


def _stated_names(scan: Scan) -> list[str]:
    names = parse_name(scan.source)[0].get("trc"), sidecar_of(scan).get("TracerName")
    return [str(name) for name in names if name and str(name).casefold() not in ("unknown", "none", "na")]


def _marks(scan: Scan) -> list[str]:
    """Whatever else could tell one tracer from another."""
    entities = parse_name(scan.source)[0]
    sidecar = sidecar_of(scan)
    # ^18^Fluorine, F18 and 18F are one nuclide.
    nuclide = "".join(filter(str.isdigit, str(sidecar.get("TracerRadionuclide", ""))))
    marks = [entities.get("acq"), nuclide and f"nuclide-{nuclide}", *(sidecar.get(key) for key in _IDENTIFIERS)]
    return [str(mark) for mark in marks if mark]


def _named_tracer(scan: Scan) -> str | None:
    """A tracer that we know goes before a vaguer name, such as trc-amyloid."""
    stated = _stated_names(scan)
    entities = parse_name(scan.source)[0]
    labels = [entities.get(key, "") for key in ("acq", "rec", "task", "ses")]
    # Outside a tracer's own fields, FBP is filtered back-projection.
    labels = [label for label in labels if "fbp" not in label.casefold()]
    # A label may number its visits, or join words by their capitals, as in ses-fdg01 and acq-av45Late.
    hints = [word for text in labels for word in (text, text.rstrip("0123456789"), *re.split("(?=[A-Z][a-z])", text))]
    return next(iter([*filter(known_tracer, stated), *stated, *filter(known_tracer, hints)]), None)


def tracer_of(scan: Scan) -> str:
    """The tracer's name; where it has none, all that could tell it from another."""
    return _named_tracer(scan) or "+".join(_marks(scan)) or UNNAMED


def tracer_key(tracer: str) -> str:
    """One tracer goes by several names."""
    known = known_tracer(tracer)
    return known.name if known else column_key(tracer).removeprefix("18f").removeprefix("11c")


def _answers_to(scan: Scan, tracer: str) -> bool:
    names = [tracer_of(scan), *(_stated_names(scan)[:1] or [*_marks(scan), UNNAMED])]
    return tracer_key(tracer) in map(tracer_key, names)


def with_tracer(scans: Sequence[Scan], tracer: str | None) -> list[Scan]:
    """The scans, less the PET scans of any other tracer."""
    if tracer is None:
        return list(scans)
    kept = [scan for scan in scans if scan.modality != "pet" or _answers_to(scan, tracer)]
    if not any(scan.modality == "pet" for scan in kept):
        names = sorted({tracer_of(scan) for scan in scans if scan.modality == "pet"})
        raise InputError(f"no PET scan has the tracer {tracer}; there are: {', '.join(names) or 'none'}")
    return kept


def _refuse_other_times(unnamed: Sequence[Scan]) -> None:
    """Tracers are scanned at different times after injection."""
    spans = []
    for scan in unnamed:
        sidecar = sidecar_of(scan)
        with suppress(UnusableScanError):
            starts, lengths = frame_times(sidecar, np.size(sidecar.get("FrameDuration", 0)), "")
            if starts is not None and lengths is not None and starts[0] >= 5:  # Else counted from the scan's start.
                spans.append((starts[0], starts[-1] + lengths[-1], scan.source.name))
    if spans and (late := max(spans))[0] >= (early := min(spans, key=lambda span: span[1]))[1]:
        raise InputError(
            f"the PET scans name no tracer, and {early[2]} ends {early[1]:.0f} min after injection where {late[2]} "
            f"begins after {late[0]:.0f}: give TracerName in their sidecars"
        )


def only_tracer(scans: Sequence[Scan]) -> str | None:
    pet = [scan for scan in scans if scan.modality == "pet"]
    for scan in pet:
        if len(set(filter(None, map(known_tracer, stated := _stated_names(scan))))) > 1:
            raise InputError(
                f"{scan.source.name} is named for {stated[0]}, but TracerName in its sidecar is {stated[1]}: "
                "correct the one that is wrong"
            )
    names = {tracer_key(name): name for name in sorted(map(tracer_of, pet))}
    unnamed = [scan for scan in pet if not _named_tracer(scan)]
    if len(names) > 1:
        advice = "choose one with --tracer"
        if unnamed:
            advice += ", or if they are one tracer, give TracerName in their sidecars"
        raise InputError(f"the PET scans have the tracers {' and '.join(names.values())}: {advice}")
    _refuse_other_times(unnamed)
    return next(iter(names.values()), None)
