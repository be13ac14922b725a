"""One preprocessed scan as an extractor sees it: maps, regions and pose, and nothing about the person."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import linalg, ndimage

from nipype_adsig.bids.region_names import choose_regions, regions_of_scan
from nipype_adsig.core.maps import OWN_MAPS, WINDOWS
from nipype_adsig.core.regions import MASK, UNSIDED, RegionSet
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import Grid
from nipype_adsig.imaging.images import load_image, load_labels
from nipype_adsig.imaging.regions.labelled import labelled_voxels

Result = TypeVar("Result")


def sample(image: nib.Nifti1Image, box: Grid, order: int, mode: str = "nearest") -> np.ndarray:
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
        Map name (FA, MD, RD, AxD, T1w, SUVR, or another tool's in capitals) to file.
    regions_file : str
        Label image.
    roi : list of str or RegionSet
        The regions that the study describes. By default, FreeSurfer's hippocampus or else all the labels.
    affine_file : str, optional
        The matrix from template to scan millimetres; none where the inputs already share a space.
    measures : dict
        The scan's regional values, as in features.tsv.
    atlas_file : str, optional
        A lab's atlas as it was placed, on the grid of ``regions_file``.
    windows : dict
        The value that counts as white in another tool's map, by its name.
    """

    map_files: Mapping[str, str]
    regions_file: str
    roi: Sequence[str] | RegionSet = ()
    affine_file: str | None = None
    measures: Mapping[str, float] = field(default_factory=dict)
    atlas_file: str | None = None
    windows: Mapping[str, float] = field(default_factory=dict)
    _maps: dict[str, nib.Nifti1Image] = field(default_factory=dict, init=False, repr=False)
    _results: dict[tuple[object, ...], Any] = field(default_factory=dict, init=False, repr=False)

    def _in_ras(self, image: nib.Nifti1Image) -> nib.Nifti1Image:
        """In a shared space, the origin is also rounded to 1/256 mm.

        A file stores one corner in single precision, so each axis order rounds the origin in its own way, and a
        deformable fit magnifies that. A registered scan has such errors in its pose anyway.
        """
        image = nib.as_closest_canonical(image)
        if self.affine_file is not None:
            return image
        affine = image.affine.copy()
        affine[:3, 3] = np.round(affine[:3, 3] * 256) / 256
        return nib.Nifti1Image(image.dataobj, affine)

    def map(self, name: str) -> nib.Nifti1Image:
        if name not in self._maps:
            self._maps[name] = self._in_ras(load_image(self.map_files[name]))
        return self._maps[name]

    @cached_property
    def described(self) -> RegionSet:
        if isinstance(self.roi, RegionSet):
            return self.roi
        return (choose_regions(self.roi) if self.roi else regions_of_scan(Path(self.regions_file))).described

    @cached_property
    def regions(self) -> nib.Nifti1Image:
        return self._in_ras(load_labels(self.regions_file))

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
        atlas = None if self.atlas_file is None else self._in_ras(load_labels(self.atlas_file))
        voxels, labels = labelled_voxels(self.regions, atlas)
        roi = self.roi or self.described
        if isinstance(roi, RegionSet) and MASK in roi and roi[MASK].individual:
            labels[:] = roi[MASK].labels[UNSIDED]  # One person's mask may be of ones, and another's of 255.
        return voxels, labels

    @cached_property
    def present(self) -> set[int]:
        return set(np.unique(self._labelled[1]).tolist())

    def sides(self) -> dict[str, list[int]]:
        """The study's labels on the left, on the right and on neither side (""), where the label image has any."""
        sides = {side: labels for side, labels in self.described.sides.items() if self.present & set(labels)}
        if not self.present:
            raise UnusableScanError("coverage", "the mask or label image is empty")
        if not sides:
            raise UnusableScanError("coverage", f"the label image has no {' or '.join(self.roi or self.described)}")
        return sides

    def points(self, labels: Sequence[int]) -> np.ndarray:
        """The scan millimetres of the voxels with these labels."""
        voxels, found = self._labelled
        return apply_affine(self.regions.affine, voxels[np.isin(found, labels)])

    def box(self, labels: Sequence[int], margin_mm: float, voxel_mm: float = 1.0) -> Grid:
        """Along the head's own axes, around the labels with a margin, and cut to the field of view."""
        inside = self.points(labels) @ self.rotation
        view = apply_affine(self.regions.affine, _corners(self.regions.shape)) @ self.rotation
        low = np.maximum(inside.min(axis=0) - margin_mm, view.min(axis=0))
        high = np.minimum(inside.max(axis=0) + margin_mm, view.max(axis=0))
        shape = np.floor((high - low) / voxel_mm + 1e-3).astype(int) + 1
        return Grid(tuple(shape), nib.affines.from_matvec(self.rotation * voxel_mm, self.rotation @ low))

    def mask(self, labels: Sequence[int], box: Grid, share: float = 0.49) -> np.ndarray:
        (voxels, found), member = self._labelled, np.zeros(self.regions.shape, np.uint8)
        member[tuple(voxels[np.isin(found, labels)].T)] = 1
        return sample(nib.Nifti1Image(member, self.regions.affine), box, order=1, mode="grid-constant") > share

    def window(self, name: str) -> float:
        """The value that counts as white. T1 has no units, so there it is the white matter near the regions."""
        if name != "T1w":
            return self.windows.get(name, WINDOWS.get(name, 1.0))
        return self._white_matter

    @cached_property
    def _white_matter(self) -> float:
        labels = [label for side in self.sides().values() for label in side]
        nearby = sample(self.map("T1w"), self.box(labels, margin_mm=10, voxel_mm=2), order=1)
        return max(1.1 * float(np.percentile(nearby, 95)), 1e-12)

    def has_window(self, name: str) -> bool:
        return name in OWN_MAPS or name in WINDOWS or name in self.windows

    def scaled(self, name: str, values: np.ndarray) -> np.ndarray:
        """From 0 to 1. A map with no window keeps its values, which are then standardised in the training fold."""
        return np.clip(values / self.window(name), 0, 1) if self.has_window(name) else values

    def check_further_map(self, name: str) -> None:
        """Refuse another tool's map that misses the regions, or that its window would turn all white or all black."""
        box = self.box([label for side in self.sides().values() for label in side], margin_mm=4, voxel_mm=2)
        found = sample(self.map(name), box, order=0, mode="grid-constant")
        if not found.any():
            raise UnusableScanError("coverage", f"{name} has no values in the regions; is it in the scan's space?")
        typical, high = np.percentile(found[found != 0], [25, 99]) / self.window(name)
        if self.has_window(name) and (typical > 1 or high < 0.01):
            reason = (
                f"{name} reaches {high * self.window(name):.2g} in the regions, where white is {self.window(name):g}"
            )
            raise UnusableScanError("quality", f"{reason}: if its units differ, give --map-window {name}=VALUE")

    def windowed(self, name: str, box: Grid, order: int = 2) -> np.ndarray:
        """The map on the box, :meth:`scaled`."""
        key = (name, box.shape, box.affine.tobytes(), order)
        return self.remembered(key, lambda: self.scaled(name, sample(self.map(name), box, order))).copy()

    def remembered(self, key: tuple[object, ...], compute: Callable[[], Result]) -> Result:
        """What several methods ask of one scan is computed once."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]
