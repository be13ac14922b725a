"""Hippocampal MD without CSF: how it repeats on real scans, and what planted changes do to it (semi-synthetic)."""

import sys
from functools import partial
from pathlib import Path

from harness import CSF_MD, DATA, HIPPOCAMPUS, diffusion_files, finish, verdict

# isort: split
import numpy as np
import pandas as pd
from nibabel.affines import voxel_sizes
from scipy import ndimage

from nipype_adsig.imaging.diffusion.cleaning import Steps
from nipype_adsig.imaging.diffusion.regions import place_regions
from nipype_adsig.imaging.diffusion.tensor import fit_maps, prepare_series
from nipype_adsig.imaging.diffusion.tensor_fit import fit_voxels
from nipype_adsig.imaging.grids import Grid, bounds, to_ras, values
from nipype_adsig.imaging.measures import measure_regions

sys.path.append(str(Path(__file__).parents[1]))
from planted_change import graded_rim, planted


def shell(region, voxel_mm, loss, upward=0.0):
    """Each voxel's share of fluid when the surface retreats, on a fine grid: evenly, or most from above."""
    steps = np.rint(voxel_mm / 0.7).astype(int)
    box = tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in bounds(region))
    smooth = ndimage.gaussian_filter(np.kron(region[box], np.ones(steps)), 1.5 * steps / voxel_mm)
    inside = smooth > np.quantile(smooth, 1 - region[box].mean())
    depth = ndimage.distance_transform_edt(inside, voxel_mm / steps) + 0.5 * smooth
    depth += upward * np.gradient(ndimage.gaussian_filter(depth, 2), voxel_mm[2] / steps[2], axis=2)
    gone = ndimage.gaussian_filter(1.0 * (inside & (depth <= np.quantile(depth[inside], loss))), 0.3 * steps)
    lost = np.zeros(region.shape)
    lost[box] = gone.reshape(np.column_stack([region[box].shape, steps]).ravel()).mean(axis=(1, 3, 5))
    return lost


SHAPES = {"an even shell": shell, "a shell under the horn": partial(shell, upward=1.5)}
SHAPES |= {f"a rim graded over {mm} mm": partial(graded_rim, width_mm=mm) for mm in (1.2, 2, 3)}
# The rise of the tissue's MD, the share of the volume that is lost, and where.
CHANGES = {"none": (0, 0, graded_rim), "MD up 10%": (0.1, 0, graded_rim)}
CHANGES |= {f"{loss:.0%} lost as {name}": (0, loss, shape) for loss in (0.1, 0.2) for name, shape in SHAPES.items()}


def measured(series, gradients, mask, regions):
    """A row for each change. The regions stay where they were, so that all the lost tissue becomes fluid in them."""
    grid = Grid.of(regions)
    hippocampi = np.isin(values(regions), HIPPOCAMPUS)
    voxel_mm = voxel_sizes(grid.affine)
    for change, (rise, loss, shape) in CHANGES.items():
        changed = planted(series, *gradients, hippocampi, voxel_mm, rise, shape(hippocampi, voxel_mm, loss))
        md, fa = np.zeros((2, *mask.shape), np.float32)
        tensors = fit_voxels(changed[mask], gradients, "WLS")
        md[mask] = tensors.md
        fa[mask] = tensors.fa
        found = measure_regions(regions, {"MD": grid.image(md), "FA": grid.image(fa)})
        yield {
            "change": change,
            "corrected": np.mean([found[f"hippocampus_{side}_MD"] for side in ("left", "right")]),
            "fixed limit": md[hippocampi & (md > 0) & (md < CSF_MD)].mean(),
            "CSF": np.mean([found[f"hippocampus_{side}_csf_fraction"] for side in ("left", "right")]),
            "FA": np.mean([found[f"hippocampus_{side}_FA"] for side in ("left", "right")]),
        }


def report(rows):
    table = pd.DataFrame(rows).set_index(["change", "volunteer", "scan"]).sort_index()
    plain = table.loc["none"]
    print(plain.to_string())
    spreads = (plain.groupby("volunteer").std() / plain.groupby("volunteer").mean()).dropna()
    for volunteer, (corrected, fixed, _, fa) in spreads.iterrows():
        verdict(f"{volunteer}'s MD varies by {corrected:.1%} < 2% (with a fixed limit {fixed:.1%})", corrected < 0.02)
        print(f"         and FA by {fa:.1%}")
    for change, (rise, *_) in list(CHANGES.items())[1:]:
        moved = table.loc[change] / plain - 1
        own = moved["corrected"]
        verdict(
            f"{change} moves MD by {own.mean():+.1%} ({own.min():+.1%} to {own.max():+.1%}; with a fixed limit "
            f"{moved['fixed limit'].mean():+.1%}), and CSF by {(table.loc[change] - plain)['CSF'].mean():+.3f}",
            (own - rise).abs().max() < 0.02,
        )
        print(f"         and FA by {moved['FA'].mean():+.1%}")


if __name__ == "__main__":
    rows = []
    for scan in sorted(DATA.glob("diffusion*/sub-*/**/*_dwi.nii.gz")):
        prepared = prepare_series([diffusion_files(scan)], Steps())
        maps, _ = fit_maps(prepared)
        regions = to_ras(place_regions(maps.fa, maps.md, maps.mask).regions)
        who = {"volunteer": scan.name.split("_")[0], "scan": scan.name}
        rows += [who | row for row in measured(values(prepared.series), prepared.gradients, prepared.mask, regions)]
    report(rows)
    finish()
