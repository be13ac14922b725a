"""What a PET scan of the template would look like, for any tracer: some mix of its compartments.

The mix is fitted to each scan, so that neither the tracer nor the amount of disease needs a template of its own.
"""

from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.core.regions import BASAL_GANGLIA, labels_of
from nipype_adsig.imaging.grids import Grid, nearest_known, resample, sample, shrink, smooth, to_ras, values
from nipype_adsig.imaging.pet.regions import fine_parcels
from nipype_adsig.imaging.templates import load_brain_mask, load_template

GRID = Grid.box((-87, -123, -84), (87, 90, 99), 3.0)
BLUR_MM = 3.0
# How far from the brain images are compared. Any farther, and the edge of a bright scalp passes for the brain's.
MARGIN_MM = 5.0
# Template intensities over which CSF becomes tissue, and grey matter white.
TISSUE_RAMP, WHITE_RAMP = (3200, 5200), (5900, 7000)
# Grey matter that takes up a tracer alike: limbic, temporal, parietal, occipital, frontal, central, then the rest.
GREY_GROUPS = (
    labels_of("hippocampus amygdala entorhinal parahippocampal"),
    labels_of("bankssts fusiform inferiortemporal middletemporal superiortemporal temporalpole"),
    labels_of("inferiorparietal isthmuscingulate posteriorcingulate precuneus superiorparietal supramarginal"),
    labels_of("cuneus lateraloccipital lingual pericalcarine"),
    labels_of(
        "caudalanteriorcingulate caudalmiddlefrontal lateralorbitofrontal medialorbitofrontal parsopercularis "
        "parsorbitalis parstriangularis rostralanteriorcingulate rostralmiddlefrontal superiorfrontal "
        "frontalpole insula"
    ),
    labels_of("paracentral postcentral precentral transversetemporal"),
    labels_of("cerebellar-cortex"),
    BASAL_GANGLIA,
    labels_of("thalamus"),
    labels_of("brainstem ventral-diencephalon"),
)


def prepared(pet: nib.Nifti1Image) -> nib.Nifti1Image:
    """The scan as registration sees it: in RAS order, without padding or units, and with hot spots damped."""
    image = to_ras(pet)
    image = smooth(shrink(image.slicer[ndimage.find_objects((values(image) != 0).astype(np.uint8))[0]], 2.0), 1.5)
    data = np.maximum(values(image), 0)
    relative = data / max(np.percentile(data[data >= data.mean()], 75), np.finfo(np.float32).tiny)
    return Grid.of(image).image((np.minimum(relative, 1) + np.log(np.maximum(relative, 1))).astype(np.float32))


@cache
def distance_from_brain() -> np.ndarray:
    return ndimage.distance_transform_edt(resample(load_brain_mask(), GRID, order=0) == 0, 3.0)


@cache
def compartments() -> np.ndarray:
    """Blurred shares of each voxel of :data:`GRID`, a compartment along the first axis."""
    template = shrink(load_template(), 2.0)
    tissue, white = (
        resample(Grid.of(template).image(np.interp(values(template), ramp, (0, 1))), GRID)
        for ramp in (TISSUE_RAMP, WHITE_RAMP)
    )
    labels = resample(fine_parcels(), GRID, order=0)
    # The deep nuclei are nearly as bright as white matter in T1.
    white[np.isin(labels, BASAL_GANGLIA + labels_of("thalamus"))] = 0
    nearest = nearest_known(labels, np.isin(labels, np.concatenate(GREY_GROUPS)))
    distance = distance_from_brain()
    below = (GRID.points() @ [0, -0.2, 1] < -28).reshape(GRID.shape)
    shares = [(tissue - white) * np.isin(nearest, group) for group in GREY_GROUPS]
    # The rest are white matter, the brain's own CSF, the scalp, and the face and neck. What is left is skull.
    shares += [white, (distance == 0) * (1 - tissue), (distance > 6) & ~below, (distance > 3) & below]
    return np.array([values(smooth(GRID.image(share.astype(np.float32)), BLUR_MM)) for share in shares])


@cache
def template_points(spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Points in and around the brain, and the compartments there, a column each."""
    points = Grid.box((-84, -120, -81), (84, 87, 96), spacing).jittered_points()
    points = points[sample(GRID.image(distance_from_brain() <= MARGIN_MM), points, order=0) > 0]
    return points, np.column_stack([sample(GRID.image(share), points) for share in compartments()])


def expected_image(image: nib.Nifti1Image, affine: np.ndarray) -> nib.Nifti1Image:
    """In template space, the mix of compartments that is most like a prepared scan at this pose."""
    points, basis = template_points(5.0)
    moved = apply_affine(affine, points)
    seen = Grid.of(image).contains(moved)
    mix = np.linalg.lstsq(np.column_stack([np.ones(len(basis)), basis])[seen], sample(image, moved[seen]), rcond=1e-3)[
        0
    ]
    return GRID.image((mix[0] + np.tensordot(mix[1:], compartments(), 1)).astype(np.float32))
