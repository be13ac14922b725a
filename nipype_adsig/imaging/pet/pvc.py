"""Partial-volume correction by the geometric transfer matrix of Rousset et al. (1998), from the person's T1."""

from collections.abc import Mapping
from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec, voxel_sizes
from scipy import ndimage, sparse

from nipype_adsig.core.regions import BASAL_GANGLIA, CORTEX, LABEL_TYPE, MEDIAL, labels_of
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.diffusion.regions import OwnT1w
from nipype_adsig.imaging.grids import Grid, bounds, grown, resample, shrink, to_ras, values
from nipype_adsig.imaging.pet.gate import field_of_view
from nipype_adsig.imaging.pet.reference import CEREBELLAR_WHITE, CEREBRAL_WHITE, reference_mask
from nipype_adsig.imaging.pet.regions import FWHM_PER_SIGMA, STANDARD_GRID, own_medial_labels, parcels
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.imaging.t1w.tissues import Levels, intensities, tissue_levels, ventricle_points

# Compartments that FreeSurfer has no number for. Those around the brain count up from AROUND.
INFERIOR_CEREBELLUM, PONS, AROUND = 3000, 3001, 3010
WHITE, CSF, CHOROID_PLEXUS = 2, 24, (31, 63)
# T1 does not tell these from white matter, so the atlas alone draws them.
_DEEP = (*BASAL_GANGLIA, *labels_of("thalamus ventral-diencephalon brainstem"), *CEREBELLAR_WHITE, PONS)
_CEREBELLAR = (*labels_of("cerebellar-cortex"), INFERIOR_CEREBELLUM)
_GREY = (*CORTEX.labels, *MEDIAL.labels, *_CEREBELLAR)
# Where the layers around the brain end, in mm: meninges, skull and scalp differ in uptake.
LAYERS_MM = (3, 7, 13)
MARGIN_MM = 22
# T1 is read at about this spacing, to find each tissue's share of a PET voxel.
FINE_MM = 1.3
# Only this middle share of the way between two tissues' levels counts as a mixture. The rest is the spread of one
# tissue, which would otherwise take from grey matter at both ends and so inflate its uptake.
MIXED_RANGE = 0.5


def transfer_means(
    image: np.ndarray, shares: Mapping[int, np.ndarray], sigma: np.ndarray, seen: np.ndarray
) -> dict[int, float]:
    """Each compartment's true uptake, from its share of every voxel and the scanner's blur (``sigma``, in voxels).

    Only voxels that are ``seen`` count, and a compartment with none gets no value.
    """
    shares = {label: share for label, share in shares.items() if share[seen].sum() >= 1}
    rows = sparse.vstack([sparse.csr_array((share * seen).reshape(1, -1)) for share in shares.values()], "csr")
    rows = sparse.diags_array(1 / rows.sum(axis=1)) @ rows
    reach = np.ceil(4 * sigma).astype(int)
    matrix = np.zeros((len(shares), len(shares)))
    for column, share in enumerate(shares.values()):
        box = tuple(slice(max(s.start - far, 0), s.stop + far) for s, far in zip(bounds(share), reach, strict=True))
        blurred = np.zeros(share.shape, np.float32)
        blurred[box] = ndimage.gaussian_filter(share[box], sigma, mode="nearest")
        matrix[:, column] = rows @ blurred.ravel()
    return dict(zip(shares, np.linalg.lstsq(matrix, rows @ image.ravel(), rcond=None)[0].tolist(), strict=True))


@cache
def atlas_compartments() -> np.ndarray:
    """The atlas on the standard grid, with the reference regions apart and the white matter as one."""
    labels = parcels().copy()
    labels[np.isin(labels, CEREBRAL_WHITE)] = WHITE
    labels[reference_mask("inferior-cerebellum")] = INFERIOR_CEREBELLUM
    labels[grown(reference_mask("pons")) & np.isin(labels, labels_of("brainstem"))] = PONS
    return labels


@cache
def _owners() -> nib.Nifti1Image:
    """The structure that any grey matter at each place belongs to: the nearest."""
    labels = atlas_compartments()
    unknown = ~np.isin(labels, _GREY + _DEEP + CHOROID_PLEXUS)
    distance, nearest = ndimage.distance_transform_edt(unknown, 2.0, return_indices=True)
    owners = labels[tuple(nearest)]
    # A deep structure does not reach into the white matter around it, and nor does cortex far below itself.
    owners[(labels == WHITE) & (~np.isin(owners, _GREY) | (distance > 6))] = WHITE
    return STANDARD_GRID.image(owners)


def _tissue_shares(intensity: np.ndarray, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    """The share of tissue and of white matter. A voxel that mixes two tissues lies between their levels."""

    def ramp(low: float, high: float) -> np.ndarray:
        return np.clip(((intensity - low) / (high - low) - 0.5) / MIXED_RANGE + 0.5, 0, 1).astype(np.float32)

    csf = float(np.clip(levels.csf, 0.25 * levels.grey, 0.5 * levels.grey))  # Stripping can make it black.
    return ramp(csf, levels.grey), ramp(levels.grey, levels.white)


def compartment_shares(grid: Grid, transform: Transform, t1w: OwnT1w) -> dict[int, np.ndarray]:
    """Each compartment's share of the voxels of a PET grid. T1 draws the tissues, and the atlas names their parts."""
    head = to_ras(t1w.corrected)
    levels = tissue_levels(shrink(head, 2.0), t1w.affine)
    if levels is None or levels.white <= levels.grey:
        raise UnusableScanError("quality", "--pvc gtm needs a T1 scan in which grey and white matter can be told apart")
    # Small ventricles fill only part of the template's, so their darker voxels give the level of CSF.
    if len(ventricles := intensities(head, t1w.affine, ventricle_points())):
        levels = levels._replace(csf=float(np.percentile(ventricles, 20)))
    steps = np.maximum(np.rint(voxel_sizes(grid.affine) / FINE_MM), 1).astype(int)
    to_t1w = t1w.affine @ np.linalg.inv(transform.affine)
    subdivided = from_matvec(np.diag(1 / steps), (1 / steps - 1) / 2)
    fine = Grid(tuple((grid.shape * steps).tolist()), to_t1w @ grid.affine @ subdivided)

    def share_of(data: np.ndarray) -> np.ndarray:
        blocks = data.reshape(np.column_stack([grid.shape, steps]).ravel())
        return blocks.mean(axis=(1, 3, 5), dtype=np.float32)

    tissue, white = _tissue_shares(resample(head, fine), levels)
    inside = resample(to_ras(t1w.mask), fine) > 0.5
    outlined = resample(to_ras(t1w.regions), fine, order=0).astype(LABEL_TYPE)
    medial = own_medial_labels(t1w.regions)
    shares = {label: share_of(tissue * (outlined == label)) for label in medial}
    rest = inside & ~np.isin(outlined, medial)
    grey = share_of((tissue - white) * rest)
    white = share_of(white * rest)
    brain = grey + white + sum(shares.values())

    owners = transform.push(_owners(), grid)
    # Grey matter beside the person's own outlines belongs to their neighbours.
    strays = np.isin(owners, medial) | (owners == 0)
    owners = owners[tuple(ndimage.distance_transform_edt(strays, return_distances=False, return_indices=True))]
    shares |= {label: np.zeros(grid.shape, np.float32) for label in (WHITE, CEREBELLAR_WHITE[0])}
    for label in np.unique(owners[brain > 0]).tolist():
        own = owners == label
        if label in _GREY + CHOROID_PLEXUS:
            shares[label] = grey * own
            shares[CEREBELLAR_WHITE[0] if label in _CEREBELLAR else WHITE] += white * own
        else:
            label = CEREBELLAR_WHITE[0] if label in CEREBELLAR_WHITE else label
            shares[label] = shares.get(label, 0) + (grey + white) * own
    within = np.maximum(share_of(inside), brain)
    shares[CSF] = within - brain
    return shares | _surroundings(grid, within, share_of(tissue * ~inside))


def _surroundings(grid: Grid, within: np.ndarray, bright: np.ndarray) -> dict[int, np.ndarray]:
    """Layers around the brain, each split into what is bright in T1, as muscle is, and what is dark, as bone is."""
    depth = ndimage.distance_transform_edt(within < 0.5, voxel_sizes(grid.affine))
    layers = np.digitize(depth, LAYERS_MM)
    bright = np.minimum(bright, 1 - within)
    parts = [
        share * (layers == layer) for layer in range(len(LAYERS_MM) + 1) for share in (bright, 1 - within - bright)
    ]
    return dict(enumerate(parts, AROUND))


def corrected_uptake(
    pet: nib.Nifti1Image, transform: Transform, t1w: OwnT1w, fwhm: float
) -> tuple[dict[int, float], dict[int, float]]:
    """Each compartment's corrected uptake and its size, by label. ``fwhm`` is the scan's resolution in mm."""
    image = shrink(to_ras(pet), 2.0)
    brain = transform(STANDARD_GRID.points(parcels() > 0)[::50])
    around = Grid.box(brain.min(axis=0) - MARGIN_MM, brain.max(axis=0) + MARGIN_MM, 2.0)
    box = Grid.of(image).box_around(around)
    grid = Grid.of(image).part(box)
    shares = compartment_shares(grid, transform, t1w)
    seen = values(shrink(field_of_view(pet), 2.0))[box] > 0.99
    uptake = transfer_means(values(image)[box], shares, fwhm / FWHM_PER_SIGMA / voxel_sizes(grid.affine), seen)
    return uptake, {label: float(shares[label].sum()) for label in uptake}


def reference_uptake(uptake: Mapping[int, float], reference_region: str) -> float:
    """The corrected uptake of the tissues in a reference region, each by its share of that."""
    labels = atlas_compartments()[reference_mask(reference_region)]
    labels[np.isin(labels, CEREBELLAR_WHITE)] = CEREBELLAR_WHITE[0]
    return float(np.mean([uptake[label] for label in labels.tolist() if label in uptake and label != CSF]))
