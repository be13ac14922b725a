"""Partial-volume correction by the geometric transfer matrix of Rousset et al. (1998), from the person's T1."""

from collections.abc import Mapping
from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec, voxel_sizes
from scipy import ndimage, sparse

from nipype_adsig.core.regions import BASAL_GANGLIA, CORTEX, LABEL_TYPE, MEDIAL, labels_of
from nipype_adsig.imaging.diffusion.regions import OwnT1w
from nipype_adsig.imaging.grids import Grid, bounds, grown, resample, shrink, to_ras, values
from nipype_adsig.imaging.pet.gate import field_of_view
from nipype_adsig.imaging.pet.reference import CEREBELLAR_WHITE, CEREBRAL_WHITE, reference_mask
from nipype_adsig.imaging.pet.regions import FWHM_PER_SIGMA, STANDARD_GRID, parcels
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.imaging.t1w.fractions import tissue_fractions

# Compartments that FreeSurfer has no number for. Those around the brain count up from AROUND, and grey matter beside
# an outline has its number plus BESIDE.
INFERIOR_CEREBELLUM, PONS, AROUND, BESIDE = 3000, 3001, 3010, 4000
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
def _owners() -> np.ndarray:
    """The structure that any grey matter at each place belongs to: the nearest."""
    labels = atlas_compartments()
    unknown = ~np.isin(labels, _GREY + _DEEP + CHOROID_PLEXUS)
    distance, nearest = ndimage.distance_transform_edt(unknown, 2.0, return_indices=True)
    owners = labels[tuple(nearest)]
    # A deep structure does not reach into the white matter around it, and nor does cortex far below itself.
    owners[(labels == WHITE) & (~np.isin(owners, _GREY) | (distance > 6))] = WHITE
    return owners


def compartment_shares(grid: Grid, transform: Transform, t1w: OwnT1w) -> dict[int, np.ndarray]:
    """Each compartment's share of the voxels of a PET grid. T1 draws the tissues, and the atlas names their parts."""
    steps = np.maximum(np.rint(voxel_sizes(grid.affine) / FINE_MM), 1).astype(int)
    subdivided = from_matvec(np.diag(1 / steps), (1 / steps - 1) / 2)
    fine = Grid(tuple((grid.shape * steps).tolist()), grid.affine @ subdivided)
    in_t1w = fine.moved(t1w.affine @ np.linalg.inv(transform.affine))

    def share_of(data: np.ndarray) -> np.ndarray:
        blocks = data.reshape(np.column_stack([grid.shape, steps]).ravel())
        return blocks.mean(axis=(1, 3, 5), dtype=np.float32)

    outlined = resample(to_ras(t1w.regions), in_t1w, order=0).astype(LABEL_TYPE)
    inside = (resample(to_ras(t1w.mask), in_t1w) > 0.5) | (outlined > 0)
    tissue, white = tissue_fractions(to_ras(t1w.corrected), t1w.affine, in_t1w, inside)
    in_atlas = STANDARD_GRID.in_voxels(transform.back(fine.points(inside)))
    owners = ndimage.map_coordinates(_owners(), in_atlas, order=0, mode="nearest")
    labels = np.concatenate(_compartments(owners, outlined[inside]))
    fractions = np.concatenate([(tissue - white)[inside], white[inside]]) / steps.prod()
    voxels = np.tile(np.ravel_multi_index((np.argwhere(inside) // steps).T, grid.shape), 2)
    table = sparse.csr_array((fractions, (labels, voxels)), (labels.max() + 1, np.prod(grid.shape)), np.float32)
    shares = {label: table[[label]].toarray().reshape(grid.shape) for label in np.unique(labels).tolist()}
    shares[CSF] = share_of((1 - tissue) * inside)
    return shares | _surroundings(grid, share_of(inside), share_of(tissue * ~inside))


def _compartments(owners: np.ndarray, outlined: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each voxel's grey matter counts, and where its white, by the atlas's label and the person's own."""
    own = np.isin(outlined, MEDIAL.labels)
    owners = np.where(np.isin(owners, CEREBELLAR_WHITE), CEREBELLAR_WHITE[0], owners)
    white = np.select(
        [own, np.isin(owners, _CEREBELLAR), np.isin(owners, _GREY + CHOROID_PLEXUS)],
        [outlined, CEREBELLAR_WHITE[0], WHITE],
        owners,
    )
    # What the atlas calls hippocampus beside the person's own outline may be that or a neighbour.
    beside = np.isin(owners, np.unique(outlined[own]))
    return np.select([own, beside], [outlined, BESIDE + owners], owners), white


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
