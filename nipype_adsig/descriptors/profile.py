"""A few plain numbers about a scan, by which one unlike a model's training scans is recognised."""

import hashlib
from pathlib import Path

import nibabel as nib
import numpy as np

from nipype_adsig.descriptors.scan import ScanImages, sample
from nipype_adsig.files import StrPath
from nipype_adsig.imaging.images import unpacking


def scan_profile(scan: ScanImages) -> dict[str, float]:
    """Voxel size, and each map's brightness, contrast and fine detail around the regions."""
    box = scan.box([label for side in scan.sides().values() for label in side], margin_mm=4, voxel_mm=1.5)
    profile = {}
    for name in scan.map_files:
        values = sample(scan.map(name), box, order=1) / scan.window(name)
        detail = np.mean([np.abs(np.diff(values, axis=a)).mean() for a in range(3) if values.shape[a] > 1])
        profile[f"{name} voxel size (mm)"] = float(abs(np.linalg.det(scan.map(name).affine)) ** (1 / 3))
        profile[f"{name} brightness"] = float(np.median(values))
        profile[f"{name} contrast"] = float(values.std())
        profile[f"{name} fine detail"] = float(detail)
    return profile


def _first_volume(path: StrPath) -> np.ndarray:
    stored = nib.load(path)
    with unpacking(Path(path)) as stream:
        image = type(stored).from_stream(stream) if isinstance(stored, nib.Nifti1Image) else stored
        image = nib.Nifti1Image.from_image(image)
        first = np.asarray(image.dataobj[..., 0] if image.ndim == 4 else image.dataobj, dtype=np.float32)
    return np.ascontiguousarray(nib.as_closest_canonical(nib.Nifti1Image(first, image.affine)).dataobj)


def content_digest(path: StrPath) -> str:
    """The same for one scan however it is named, compressed or oriented; of a series, its first volume."""
    return hashlib.sha256(_first_volume(path).data).hexdigest()


def voxel_sample(path: StrPath, size: int = 1024) -> tuple[tuple[int, ...], np.ndarray]:
    """The shape, and the values of voxels in the middle of the image that are the same for all of that shape."""
    volume = _first_volume(path)
    places = (np.random.default_rng(0).uniform(0.2, 0.8, (size, 3)) * volume.shape[:3]).astype(int)
    return volume.shape, np.nan_to_num(volume[tuple(places.T)].ravel(), posinf=0, neginf=0)
