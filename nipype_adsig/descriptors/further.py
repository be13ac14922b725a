"""The ensemble's descriptions of a region beyond the hippocampus and amygdala, in a patch of its own."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from nipype_adsig.core.maps import shows_anatomy
from nipype_adsig.core.regions import Region
from nipype_adsig.descriptors.lobes import Lobe
from nipype_adsig.descriptors.morphometry import anatomy_of, describe_lobe, tissue_levels
from nipype_adsig.descriptors.reference import rough_pose
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.descriptors.voxels import INDIVIDUAL_EXTENT_MM, individual_centre, labelled_regions
from nipype_adsig.imaging.atlas import filled_template
from nipype_adsig.imaging.grids import Grid, resample, values
from nipype_adsig.imaging.regions.drawings import drawn, drawn_points

MARGIN_MM = 14
# A patch of more voxels than this is described at a coarser spacing.
MOST_VOXELS = 200_000


def _patch(scan: ScanImages, maps: Sequence[str], region: Region, label: int) -> Lobe:
    """It depends on the atlas alone, so that it is the same place in everyone."""
    points = drawn_points(region, label)
    low = points.min(axis=0) - MARGIN_MM
    high = points.max(axis=0) + MARGIN_MM
    spacing = max(1.0 if "T1w" in maps else 2.0, float(np.ceil((np.prod(high - low) / MOST_VOXELS) ** (1 / 3))))
    grid = Grid.box(low, high, spacing)
    mask = drawn(region, label)
    share = resample(Grid.of(mask).image(ndimage.gaussian_filter(values(mask).astype(np.float32), 0.7)), grid)
    prior = share, ndimage.distance_transform_edt(share < 0.5 * share.max(), spacing)
    return Lobe(np.eye(4) if region.shared else rough_pose(scan), Grid.of(scan.map(maps[0])), grid, [prior])


def _individual_patch(scan: ScanImages, maps: Sequence[str], region: Region, label: int) -> Lobe:
    """One size for everyone, centred on this person's region. All of it is described, so that features line up."""
    half = np.array(INDIVIDUAL_EXTENT_MM) / 2
    grid = Grid.box(-half, half, 2.0)
    pose = from_matvec(scan.rotation, individual_centre(scan, region, label))
    share = scan.mask([label], grid.moved(pose)).astype(np.float32)
    return Lobe(pose, Grid.of(scan.map(maps[0])), grid, [(share, np.zeros(grid.shape))])


def describe_further(scan: ScanImages, maps: Sequence[str]) -> dict[str, np.ndarray]:
    """The keys of :func:`~.morphometry.describe_lobes`, each a vector of all the further regions' sides.

    A shared label image does not say where its regions lie in the template, so they have no ``jacobian``.
    """
    anatomy = anatomy_of(scan, maps) if shows_anatomy(maps) else None
    found = []
    parts = [(region, label) for region, label in labelled_regions(scan) if region.name in scan.described.further]
    for region, label in parts:
        patch = (_individual_patch if region.individual else _patch)(scan, maps, region, label)
        tissue = None if anatomy is None else patch.values(anatomy)
        reference = None if region.shared else resample(filled_template(), patch.grid)
        brain = patch.seen if reference is None else patch.seen & (reference > 0)
        inside = np.empty(0) if tissue is None else tissue[brain & (tissue > 0)]
        volumes = {name: scan.scaled(name, patch.values(scan.map(name))) for name in maps}
        levels = tissue_levels(inside) if len(inside) else np.arange(3.0)
        found.append(describe_lobe(patch, volumes, tissue, reference, levels))
    return {key: np.concatenate([each[key] for each in found], dtype=np.float32) for key in found[0]}
