"""One preprocessed scan as an extractor sees it: maps, regions and pose, and nothing about the person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import linalg, ndimage

from nipype_adsig.core.regions import MEDIAL
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.images import load_image, load_labels

# Fixed physical windows: scaling a scan by its own range would erase the change that is looked for.
WINDOWS = {"FA": 0.8, "MD": 3e-3, "RD": 3e-3, "AxD": 3.5e-3, "SUVR": 3.0}


@dataclass(frozen=True)
class Box:
    """A grid along the head's own right, anterior and superior axes; ``affine`` leads to the scan's mm."""

    shape: tuple[int, ...]
    affine: np.ndarray


def sample(image: nib.Nifti1Image, box: Box, order: int, mode: str = "nearest") -> np.ndarray:
    """The image's values on the box; only the part of the image near the box is touched."""
    to_voxels = np.linalg.inv(image.affine) @ box.affine
    corners = apply_affine(to_voxels, _corners(box.shape))
    low = np.clip(np.floor(corners.min(axis=0)).astype(int) - 4, 0, np.array(image.shape) - 1)
    high = np.maximum(np.ceil(corners.max(axis=0)).astype(int) + 5, low + 1)
    part = np.asarray(image.dataobj)[tuple(map(slice, low, high))].astype(np.float32)
    to_voxels[:3, 3] -= low
    return ndimage.affine_transform(part, to_voxels.round(9), output_shape=box.shape, order=order, mode=mode)


def _corners(shape: Sequence[int]) -> np.ndarray:
    return np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(shape) - 1)


@dataclass
class ScanImages:
    """Files are read on first use and turned to RAS, so nothing depends on their stored axis order.

    Parameters
    ----------
    map_files : dict
        Map name (FA, MD, RD, AxD, T1w, SUVR) to file.
    regions_file : str
        Label image.
    roi : list of str
        The regions that the study describes.
    affine_file : str, optional
        The matrix from template to scan millimetres; none where the inputs already share a space.
    measures : dict
        The scan's regional values, as in features.tsv.
    """

    map_files: Mapping[str, str]
    regions_file: str
    roi: Sequence[str] = ("hippocampus",)
    affine_file: str | None = None
    measures: Mapping[str, float] = field(default_factory=dict)
    _maps: dict[str, nib.Nifti1Image] = field(default_factory=dict, init=False, repr=False)
    _samples: dict[tuple[object, ...], np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def map(self, name: str) -> nib.Nifti1Image:
        if name not in self._maps:
            self._maps[name] = nib.as_closest_canonical(load_image(self.map_files[name]))
        return self._maps[name]

    @cached_property
    def regions(self) -> nib.Nifti1Image:
        return nib.as_closest_canonical(load_labels(self.regions_file))

    @cached_property
    def from_template(self) -> np.ndarray:
        return np.eye(4) if self.affine_file is None else np.loadtxt(self.affine_file)

    @cached_property
    def rotation(self) -> np.ndarray:
        """The head's tilt alone: size and shape stay the person's own."""
        return linalg.polar(self.from_template[:3, :3])[0]

    @cached_property
    def _labelled(self) -> tuple[np.ndarray, np.ndarray]:
        """The labelled voxels and their labels, found once because the whole grid is large."""
        labels = np.asarray(self.regions.dataobj)
        return np.argwhere(labels), labels[labels != 0]

    def sides(self) -> dict[str, list[int]]:
        """The study's labels on the left and on the right, where the label image has any."""
        present = set(self._labelled[1].tolist())
        sides = MEDIAL.only(self.roi).sides
        sides = {side: labels for side, labels in sides.items() if present & set(labels)}
        if not sides:
            raise UnusableScanError("coverage", f"the label image has no {' or '.join(self.roi)}")
        return sides

    def points(self, labels: Sequence[int]) -> np.ndarray:
        """The scan millimetres of the voxels with these labels."""
        voxels, found = self._labelled
        return apply_affine(self.regions.affine, voxels[np.isin(found, labels)])

    def box(self, labels: Sequence[int], margin_mm: float, voxel_mm: float = 1.0) -> Box:
        """Around the labels with a margin, cut to the field of view."""
        inside = self.points(labels) @ self.rotation
        view = apply_affine(self.regions.affine, _corners(self.regions.shape)) @ self.rotation
        low = np.maximum(inside.min(axis=0) - margin_mm, view.min(axis=0))
        high = np.minimum(inside.max(axis=0) + margin_mm, view.max(axis=0))
        shape = np.floor((high - low) / voxel_mm + 1e-3).astype(int) + 1
        return Box(tuple(shape), nib.affines.from_matvec(self.rotation * voxel_mm, self.rotation @ low))

    def mask(self, labels: Sequence[int], box: Box) -> np.ndarray:
        member = np.isin(np.asarray(self.regions.dataobj), labels).astype(np.float32)
        return sample(nib.Nifti1Image(member, self.regions.affine), box, order=1, mode="grid-constant") > 0.49

    def window(self, name: str) -> float:
        """The value that counts as white. T1 has no units, so there it is the white matter near the regions."""
        if name in WINDOWS:
            return WINDOWS[name]
        labels = [label for side in self.sides().values() for label in side]
        nearby = sample(self.map(name), self.box(labels, margin_mm=10, voxel_mm=2), order=1)
        return max(1.1 * float(np.percentile(nearby, 95)), 1e-12)

    def windowed(self, name: str, box: Box, order: int = 2) -> np.ndarray:
        """The map on the box, from 0 to 1."""
        key = (name, box.shape, box.affine.tobytes(), order)
        if key not in self._samples:
            self._samples[key] = np.clip(sample(self.map(name), box, order) / self.window(name), 0, 1)
        return self._samples[key].copy()
