"""One label image for inputs that already share a space."""

from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.processing import resample_from_to

from nipype_adsig.core.regions import LABEL_TYPE, MEDIAL
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.imaging.grids import from_ras, to_ras, values, voxel_mm3
from nipype_adsig.imaging.images import load_labels

LEAST_COVERAGE = 0.8
LEAST_STRUCTURE = 0.2


def check_roi_image(path: Path, roi: Sequence[str]) -> None:
    try:
        present = set(np.unique(values(load_labels(path))).astype(int).tolist()) - {0}
    except UnusableScanError as error:
        raise InputError(f"--roi-image: {error}") from error
    for name in roi:
        left, right = MEDIAL[name].labels.values()
        if not present & {left, right}:
            found = ", ".join(map(str, sorted(present)[:10])) or "none"
            raise InputError(
                f"{path} has no {name} (label {left} on the left, {right} on the right); its labels: {found}"
            )


def labels_on_grid(labels: nib.Nifti1Image, image: nib.Nifti1Image) -> np.ndarray:
    """The hippocampus and amygdala of any label image, at the image's voxels."""
    labels = to_ras(labels)
    ours = np.where(np.isin(values(labels), MEDIAL.labels), values(labels), 0).astype(LABEL_TYPE)
    resampled = resample_from_to(nib.Nifti1Image(ours, labels.affine), image, order=0, mode="grid-constant")
    return np.asarray(resampled.dataobj)


def _structure(data: np.ndarray, inside: np.ndarray) -> float:
    """The correlation of neighbouring voxels: near 1 in anatomy, near 0 in noise."""
    pairs = inside[1:] & inside[:-1]
    here, there = data[1:][pairs], data[:-1][pairs]
    return float(np.corrcoef(here, there)[0, 1]) if pairs.any() and here.std() > 0 and there.std() > 0 else 0.0


def place_shared_regions(
    shared: nib.Nifti1Image, image: nib.Nifti1Image
) -> tuple[nib.Nifti1Image, dict[str, float | str]]:
    """The shared labels on the image's grid, and their quality; a scan that they miss is unusable."""
    upright, wanted = to_ras(image), np.isin(values(shared), MEDIAL.labels)
    labels, data = labels_on_grid(shared, upright), values(upright)
    covered = np.count_nonzero(data[labels > 0]) * voxel_mm3(image) / (np.count_nonzero(wanted) * voxel_mm3(shared))
    if covered < LEAST_COVERAGE:
        raise UnusableScanError(
            "coverage",
            f"the image has values in {covered:.0%} of the --roi-image regions; is it in their space?",
            {"coverage": covered},
        )
    structure = _structure(data, labels > 0)
    if structure < LEAST_STRUCTURE:
        reason = f"the regions hold no anatomy (neighbours correlate by {structure:.2f})"
        raise UnusableScanError("quality", reason, {"fit": structure, "coverage": min(covered, 1.0)})
    return from_ras(labels, image), {
        "route": "shared label image",
        "fit": structure,
        "coverage": min(covered, 1.0),
    }
