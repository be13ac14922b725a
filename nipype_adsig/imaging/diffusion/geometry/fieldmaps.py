"""Reading field maps: the b0 image of an echo-planar one, and the field in hertz of one that measures it."""

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage
from skimage.restoration import unwrap_phase

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.affine import register_points
from nipype_adsig.imaging.diffusion.geometry.encoding import Fieldmap, has_scale, hz_per_unit
from nipype_adsig.imaging.diffusion.geometry.unwarping import points_around
from nipype_adsig.imaging.diffusion.gradients import read_gradients
from nipype_adsig.imaging.grids import Grid, largest_component, nearest_known, resample, sample, smooth, values
from nipype_adsig.imaging.images import load_image, read_header

_TWELVE_BITS = 4096
_MOST_B0_VOLUMES = 5
_SMOOTHING_MM = 1.5


def fieldmap_name(fieldmap: Fieldmap) -> str:
    return Path(next(path for key, path in fieldmap.items() if key.endswith("_file"))).name


def _refusal(fieldmap: Fieldmap, cause: str) -> UnusableScanError:
    return UnusableScanError("unreadable", f"{fieldmap_name(fieldmap)} {cause}")


def _volumes(path: str) -> list[nib.Nifti1Image]:
    image = load_image(path, len(read_header(Path(path), (3, 4))[0]))
    data = values(image).reshape(*image.shape[:3], -1)
    return [Grid.of(image).image(data[..., index]) for index in range(data.shape[3])]


def read_b0(fieldmap: Fieldmap) -> nib.Nifti1Image:
    """The mean of an ``epi`` field map's first b0 volumes, aligned. Without a table, those are the bright ones."""
    volumes = _volumes(fieldmap["epi_file"])
    levels = np.array([values(volume).mean() for volume in volumes])
    plain = levels > 0.8 * levels.max()
    if "bval_file" in fieldmap and "bvec_file" in fieldmap:
        table = read_gradients(fieldmap["bval_file"], fieldmap["bvec_file"], len(volumes), partial=True)
        plain &= ~table.weighted
    chosen = [volumes[index] for index in np.flatnonzero(plain)[:_MOST_B0_VOLUMES]]
    if not chosen or not np.ptp(values(chosen[0])):
        raise _refusal(fieldmap, "has no b0 volume with signal in it")
    grid = Grid.of(chosen[0])
    total = values(chosen[0]).copy()
    points = points_around(grid, total > total.mean())
    wanted = sample(smooth(chosen[0], 1.5), points)
    for volume in chosen[1:]:
        matrix = register_points(smooth(volume, 1.5), points, wanted, np.eye(4), "rigid")[0]
        total += resample(volume, grid.moved(matrix), 2, "nearest")
    return grid.image(total / len(chosen))


def _wraps(stored: np.ndarray) -> bool:
    """Whether the values jump from one end of their range to the other, between neighbours."""
    return any(np.abs(np.diff(stored, axis=axis)).max(initial=0) > 0.9 * np.ptp(stored) for axis in range(3))


def _full_turn(stored: np.ndarray) -> float | None:
    """The range of a field map that wraps. A masked one can jump from its highest value to zero without wrapping."""
    centred = abs(stored.min() + stored.max()) < 0.1 * stored.max()
    return 2 * float(np.abs(stored).max()) if centred and _wraps(stored) else None


def _radians(stored: np.ndarray, units: Any) -> np.ndarray:
    """Scanners store phase in many ranges. Where it wraps, as it does in any noise, the jump shows the full turn."""
    low = float(stored.min())
    high = float(stored.max())
    wraps = _wraps(stored)
    if max(-low, high) < 1.01 * math.tau and (units == "rad" or not wraps or high - low > 0.9 * math.tau):
        return stored
    if not (wraps and (low >= 0 or abs(low + high) < 0.1 * high)):
        low, high = -_TWELVE_BITS * (low < 0), _TWELVE_BITS
    return (stored - low) / (high - low) * math.tau - math.pi


def _phase_difference(fieldmap: Fieldmap) -> nib.Nifti1Image:
    roles = ["phasediff"] if fieldmap["kind"] == "phasediff" else ["phase2", "phase1"]
    images = [load_image(fieldmap[f"{role}_file"]) for role in roles]
    if images[0].shape != images[-1].shape:
        raise _refusal(fieldmap, "is not on the grid of the second phase image")
    phases = [_radians(values(image), fieldmap["metadata"].get("Units")) for image in images]
    return Grid.of(images[0]).image(np.angle(np.exp(1j * (phases[0] - sum(phases[1:])))).astype(np.float32))


def _tissue(magnitude: np.ndarray) -> np.ndarray:
    """The threshold is low, since a coil's shading dims the middle of the brain."""
    return magnitude > 0.2 * np.mean(magnitude, where=magnitude >= magnitude.mean())


def _filled(field: nib.Nifti1Image, trusted: np.ndarray) -> nib.Nifti1Image:
    """Smoothed, and continued outwards: the edge of the brain is moved by the field just beyond it."""
    spacing = voxel_sizes(field.affine)
    continued = Grid.of(field).image(nearest_known(values(field), trusted, spacing))
    joined = np.where(trusted, values(field), values(smooth(continued, 4.0)))
    return smooth(Grid.of(field).image(joined), _SMOOTHING_MM)


def read_field(fieldmap: Fieldmap) -> tuple[nib.Nifti1Image, nib.Nifti1Image | None]:
    """The field in hertz of a ``phasediff``, ``phases`` or ``fieldmap`` field map, and its magnitude image if any."""
    scale = hz_per_unit(fieldmap)
    direct = fieldmap["kind"] == "fieldmap"
    if scale is None:
        raise _refusal(fieldmap, f"lacks {'Units (Hz, rad/s or T)' if direct else 'two echo times in seconds'}")
    if not has_scale(fieldmap):
        raise _refusal(fieldmap, "has no phase2 image beside it")
    image = _volumes(fieldmap["fieldmap_file"])[0] if direct else _phase_difference(fieldmap)
    grid = Grid.of(image)
    data = values(image)
    magnitude = _volumes(fieldmap["magnitude_file"])[0] if "magnitude_file" in fieldmap else None
    trusted = _tissue(resample(magnitude, grid)) if magnitude else data != 0
    turn = _full_turn(data) if direct else math.tau
    if turn:  # Noise has a phase too, but not its neighbours'.
        trusted &= np.abs(ndimage.uniform_filter(np.exp(1j * math.tau / turn * data), 3)) > 0.5
    trusted = largest_component(ndimage.binary_opening(trusted, border_value=1) & trusted)
    if trusted.mean() < 0.02 or not np.ptp(data[trusted]):
        raise _refusal(fieldmap, "shows no field")
    if turn:
        turns = unwrap_phase(np.ma.masked_array(data * (math.tau / turn), ~trusted), rng=0).filled(0) / math.tau
        data = turn * (turns - round(np.median(turns[trusted])))
    return _filled(grid.image((data * scale).astype(np.float32)), trusted), magnitude
