"""The image quality of a diffusion series, and the limits past which it is flagged or excluded."""

from collections.abc import Mapping
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.affine import FEWEST_POINTS
from nipype_adsig.imaging.diffusion.denoise import noise_levels
from nipype_adsig.imaging.diffusion.directions import DOUBTFUL_MISFIT
from nipype_adsig.imaging.diffusion.findings import Findings, merge_findings
from nipype_adsig.imaging.diffusion.gradients import Gradients
from nipype_adsig.imaging.diffusion.mask import inner_voxels
from nipype_adsig.imaging.grids import Grid, detail, shrink, values, within
from nipype_adsig.imaging.overruling import SERIES, refuse


class Limit(NamedTuple):
    """``wrong`` lies beyond ``doubtful``, which also says which way is worse; ``words`` takes the value."""

    doubtful: float
    wrong: float
    words: str


LIMITS = {
    "motion_mean_mm": Limit(2.0, 8.0, "the head moved {:.1f} mm between volumes on average"),
    "motion_max_mm": Limit(5.0, np.inf, "the head moved {:.1f} mm from one volume to the next"),
    "outlier_slices": Limit(5.0, 25.0, "{:.0f}% of slices dropped out"),
    "snr": Limit(8.0, 3.0, "the signal in b0 is only {:.1f} times the noise"),
    "weighted_snr": Limit(3.0, -np.inf, "the weighted signal is only {:.1f} times the noise"),
    "ghost_ratio": Limit(0.06, 0.3, "a ghost has {:.0%} of the brain's signal"),
    "direction_misfit": Limit(DOUBTFUL_MISFIT, np.inf, "the b-vectors fit the images poorly (misfit {:.2f})"),
}


def judge(findings: Findings, limits: Mapping[str, Limit] = LIMITS, gate: str = SERIES) -> Findings:
    """Add a flag for each doubtful measure, and raise :class:`UnusableScanError` for one that is clearly wrong."""
    flags = []
    for name in [name for name in limits if name in findings]:
        (doubtful, wrong, words), value = limits[name], float(findings[name])
        worse = np.sign(wrong - doubtful)
        if worse * value > worse * wrong:
            refuse(gate, UnusableScanError("quality", words.format(value), findings))
        if worse * value > worse * doubtful:
            flags.append(words.format(value))
    return merge_findings(findings, {"flags": "; ".join(flags)})


def worst_of(runs: list[Findings]) -> Findings:
    """The findings of several runs as one: every flag, and the worst value of each measure."""
    merged = merge_findings(*runs)
    for name in [name for name in LIMITS if name in merged]:
        worst = max if LIMITS[name].wrong > LIMITS[name].doubtful else min
        merged[name] = worst(float(run[name]) for run in runs if name in run)
    return merged


def signal_to_noise(series: nib.Nifti1Image, gradients: Gradients, mask: np.ndarray) -> Findings:
    """Of the series as it was acquired, in the deep brain, which the coil sees least well."""
    data = values(series)
    if data.shape[3] < 7:  # Too few to tell noise from signal.
        return {}
    centres = inner_voxels(Grid.of(series).image(mask), 15.0, 400)
    noise, signal = noise_levels(data, centres), data[tuple(centres.T)]
    level = np.median(signal[:, gradients.weighted], axis=1)
    tissue = (level >= 0.5 * np.percentile(level, 75)) & (noise > 0)
    return {
        name: round(float(np.median(signal[tissue][:, group].mean(axis=1) / noise[tissue])), 1)
        for name, group in (("snr", ~gradients.weighted), ("weighted_snr", gradients.weighted))
        if group.any() and tissue.any()
    }


def bright_core(series: nib.Nifti1Image, gradients: Gradients, mask: np.ndarray) -> np.ndarray:
    """The mask without a strong ghost, which a mask that allows for shading takes for brain."""
    data, numbers = values(series), np.flatnonzero(gradients.weighted)
    signal = sum((data[..., number] for number in numbers), np.zeros(mask.shape, np.float32))
    core = ndimage.binary_fill_holes(ndimage.binary_opening(mask & (signal > 0.55 * np.percentile(signal[mask], 75))))
    return core if core.sum() > mask.sum() / 10 else mask


def ghost_ratio(volume: nib.Nifti1Image, mask: nib.Nifti1Image) -> Findings:
    """How strongly the background repeats the brain half a view away, along the worst axis.

    Fine detail is compared, since scalp, face and neck also brighten the background, but not in the brain's pattern.
    """
    small = shrink(mask, 3.0)
    brain, fine = values(small) > 0.5, values(detail(shrink(volume, 3.0), 0.0, 4.0))
    background = ~within(brain, 9, voxel_sizes(small.affine))
    marked = brain & (np.abs(fine) > np.median(np.abs(fine[brain])))
    ratios = []
    for axis, size in enumerate(brain.shape):
        haunted = background & np.roll(marked, size // 2, axis)
        if haunted.sum() >= 10 * FEWEST_POINTS:
            ratios.append(float(np.median(fine[haunted] / np.roll(fine, size // 2, axis)[haunted])))
    return {"ghost_ratio": round(max(0.0, *ratios), 3)} if ratios else {}
