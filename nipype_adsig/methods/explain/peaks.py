"""A map's peaks, and the names of the places where they lie."""

from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.core.regions import FREESURFER
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.imaging.grids import Grid, sample
from nipype_adsig.imaging.pet.regions import fine_parcels

MOST_PEAKS, APART_MM = 4, 10
_REACH_MM = 6
_GYRI = "fusiform parahippocampal lingual supramarginal precentral postcentral"
_SPELT = {name: f"{name} gyrus" for name in _GYRI.split()} | {
    "entorhinal": "entorhinal cortex",
    "inferiortemporal": "inferior temporal gyrus",
    "middletemporal": "middle temporal gyrus",
    "superiortemporal": "superior temporal gyrus",
    "transversetemporal": "transverse temporal gyrus",
    "temporalpole": "temporal pole",
    "isthmuscingulate": "isthmus of the cingulate",
    "posteriorcingulate": "posterior cingulate",
}
_NAMES = {
    label: f"{side} {_SPELT.get(region.name, region.name.replace('-', ' '))}".strip()
    for region, side, label in FREESURFER.parts
}
_WHITE_MATTER = {2: "left cerebral white matter", 41: "right cerebral white matter"}


def _near(name: str, distance: float) -> str:
    return name if distance < 1.5 else f"{distance:.0f} mm from the {name}"


def place_name(point: np.ndarray, shared: ScanImages | None = None) -> str:
    """By the Desikan-Killiany atlas; in a space that the scans share, by the nearest of its labels.

    >>> place_name(np.array([-26, -20, -15]))
    'left hippocampus'
    """
    if shared:
        parts = [(region.part_words(side), label) for region, side, label in shared.described.parts]
        found = {name: shared.points([label]) for name, label in parts if label in shared.present}
        distances = {f"{name} label": np.linalg.norm(own - point, axis=1).min() for name, own in found.items()}
        return _near(*min(distances.items(), key=lambda item: item[1]))
    offsets = Grid.box([-_REACH_MM] * 3, [_REACH_MM] * 3, 1).points()
    offsets = offsets[np.argsort(np.linalg.norm(offsets, axis=1), kind="stable")]
    labels = sample(fine_parcels(), point + offsets, order=0).astype(int).tolist()
    for offset, label in zip(offsets, labels, strict=True):
        if label in _NAMES:
            return _near(_NAMES[label], float(np.linalg.norm(offset)))
    return _WHITE_MATTER.get(labels[0], "outside the atlas's regions")


def peak_rows(image: nib.Nifti1Image, shared: ScanImages | None) -> list[dict[str, Any]]:
    """The strongest peaks of either sign, down to half of the first: ``place``, ``x``, ``y``, ``z`` and ``value``."""
    values = np.asarray(image.dataobj)
    size = np.abs(values)
    tops = np.argwhere((size == ndimage.maximum_filter(size, 3)) & (size > size.max() / 2))
    rows: list[dict[str, Any]] = []
    for top in tops[np.argsort(-size[tuple(tops.T)], kind="stable")]:
        point = apply_affine(image.affine, top)
        if all(np.linalg.norm(point - [row[axis] for axis in "xyz"]) >= APART_MM for row in rows):
            position = {axis: round(mm) for axis, mm in zip("xyz", point.tolist(), strict=True)}
            rows.append({"place": place_name(point, shared)} | position | {"value": float(values[tuple(top)])})
        if len(rows) == MOST_PEAKS:
            break
    return rows
