"""Each region as its atlas draws it, and the territory in which a scan's own tissue may be given to it."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage

from nipype_adsig.core.regions import (
    CINGULUM,
    CORTEX,
    FORNIX,
    HIPPOCAMPUS,
    LABEL_TYPE,
    LEFT,
    RIGHT,
    TEMPORAL_HORN,
    UNSIDED,
    Part,
    Region,
    labels_of,
)
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.imaging.grids import Grid, resample, resample_mask, values
from nipype_adsig.imaging.images import load_labels
from nipype_adsig.imaging.templates import atlas_volumes, load_brain_mask, packaged_file

# A tract's label -> its volume in the Juelich atlas, and the share of the brains there that must have it.
_JUELICH = {FORNIX.labels[UNSIDED]: (99, 0.5), CINGULUM.labels[LEFT]: (96, 0.3), CINGULUM.labels[RIGHT]: (95, 0.3)}
# No warp lays one person's cortex exactly on another's, and none follows a temporal horn that is ten times as wide.
CORTEX_REACH_MM, FLUID_REACH_MM = 1.5, 6.0
LEAST_IN_BRAIN = 0.8


class LabelImage(NamedTuple):
    """``boxes`` has the slices that hold each label."""

    image: nib.Nifti1Image
    boxes: dict[int, tuple[slice, ...]]

    def around(self, label: int, margin_mm: float) -> nib.Nifti1Image:
        margins = np.ceil(margin_mm / voxel_sizes(self.image.affine)).astype(int)
        box = zip(self.boxes[label], margins, strict=True)
        return self.image.slicer[tuple(slice(max(side.start - margin, 0), side.stop + margin) for side, margin in box)]


def _boxed(image: nib.Nifti1Image) -> LabelImage:
    # Transposed, since scipy walks in C order and a NIfTI file is stored in Fortran's.
    boxes = ndimage.find_objects(np.maximum(values(image), 0).T)
    return LabelImage(image, {label: box[::-1] for label, box in enumerate(boxes, 1) if box})


@lru_cache(maxsize=2)
def _read(path: Path, stamp: tuple[int, ...]) -> LabelImage:
    return _boxed(load_labels(path))


def read_label_image(path: Path) -> LabelImage:
    """A lab's label image, read again only if it has changed."""
    try:
        stat = path.stat()
        return _read(path, (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnusableScanError as error:
        raise InputError(f"the label image {error}") from error


def check_atlas(path: Path) -> None:
    """Refuse an atlas that plainly is not in MNI space."""
    atlas = read_label_image(path).image
    inside = resample(load_brain_mask(), Grid.of(atlas), order=0)[values(atlas) > 0].mean()
    if inside < LEAST_IN_BRAIN:
        raise InputError(
            f"--atlas: only {inside:.0%} of the labels of {path} lie in the MNI152 brain; is it in MNI space?"
        )


def freesurfer_table() -> Path:
    return packaged_file("atlases/labels_desikan_killiany.csv")


@cache
def freesurfer_atlas() -> LabelImage:
    return _boxed(load_labels(packaged_file("atlases/atlas_desikan_killiany.nii.gz")))


@cache
def _tracts() -> LabelImage:
    volumes, affine = atlas_volumes("atlas_juelich", {volume for volume, _ in _JUELICH.values()})
    labels = np.zeros(next(iter(volumes.values())).shape, LABEL_TYPE)
    for label, (volume, least) in sorted(_JUELICH.items(), key=lambda item: item[1]):
        labels[volumes[volume] >= 100 * least] = label
    return _boxed(nib.Nifti1Image(labels, affine))


@cache
def _temporal_horns() -> LabelImage:
    """The atlas is of young brains, in which the horn is shut: it lines the outer, upper side of the hippocampus."""
    atlas = freesurfer_atlas().image
    grid = Grid.box((-52, -36, -42), (52, 8, 8), 1.0)
    ours = resample(atlas, grid, order=0)
    horns = np.zeros(grid.shape, LABEL_TYPE)
    x, _, z = np.indices(grid.shape)
    for side, outward in ((LEFT, -1), (RIGHT, 1)):
        label, hippocampus = TEMPORAL_HORN.labels[side], ours == HIPPOCAMPUS.labels[side]
        sizes = np.maximum(hippocampus.sum(axis=(0, 2), keepdims=True), 1)
        across, up = (each - (each * hippocampus).sum(axis=(0, 2), keepdims=True) / sizes for each in (x, z))
        lining = ndimage.binary_dilation(hippocampus, iterations=2) & ~hippocampus & (sizes > 20)
        lining &= (outward * across > 1) & (up > -3) & ~np.isin(ours, CORTEX.labels + labels_of("amygdala"))
        horns[lining | (ours == label)] = label
    return _boxed(grid.image(horns))


def _source(region: Region, label: int) -> LabelImage:
    if region.image:
        return read_label_image(region.image)
    if region == TEMPORAL_HORN:
        return _temporal_horns()
    return _tracts() if label in _JUELICH else freesurfer_atlas()


def drawn(region: Region, label: int) -> nib.Nifti1Image:
    """A mask of one side, cut close; in MNI space, or for a shared region in the scans' own."""
    labels = _source(region, label).around(abs(label), 2.0)
    return Grid.of(labels).image(values(labels) == abs(label))


def drawn_points(region: Region, label: int) -> np.ndarray:
    mask = drawn(region, label)
    return Grid.of(mask).points(values(mask) > 0)


def territory(region: Region, label: int) -> nib.Nifti1Image:
    """The drawing; for cortex and fluid, also what is nearer to it than to any other of its kind."""
    if region.tissue != "fluid" and label not in CORTEX.labels:
        return drawn(region, label)
    reach = FLUID_REACH_MM if region.tissue == "fluid" else CORTEX_REACH_MM
    crop = _source(region, label).around(abs(label), 2 * reach)
    own = values(crop) == abs(label)
    grid = Grid.of(crop)
    ours = resample(freesurfer_atlas().image, grid, order=0)
    if region.tissue == "fluid":
        # Outside the brain is fluid too, and so are the sulci in its cortex.
        rivals = np.isin(ours, (0, *CORTEX.labels, *labels_of("lateral-ventricle ventral-diencephalon brainstem")))
    else:
        rivals = np.isin(ours, CORTEX.labels + labels_of("hippocampus amygdala cerebellar-cortex brainstem"))
    near, other = (ndimage.distance_transform_edt(~each, voxel_sizes(crop.affine)) for each in (own, rivals & ~own))
    return grid.image((near <= reach) & (near < other))


def painted(parts: Iterable[Part], grid: Grid, shape: Callable[[Region, int], nib.Nifti1Image] = drawn) -> np.ndarray:
    """The parts' labels on a grid in MNI space."""
    labels = np.zeros(grid.shape, LABEL_TYPE)
    for region, _, label in parts:
        labels[resample_mask(shape(region, label), grid, order=0)] = label
    return labels
