"""What every modality shares: a person lying in a site's scanner, seen through a grid of voxels."""

from dataclasses import dataclass, field

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nipype_adsig.simulate.anatomy import Anatomy
from nipype_adsig.simulate.fields import RandomField, grid_points
from nipype_adsig.simulate.people import Person

# The template is larger than the average head.
HEAD_SCALE = {"F": 0.89, "M": 0.92}
SHAPE_SD_MM = 1.3
TILT_SD_DEGREES = 4.0


@dataclass(frozen=True)
class Scanner:
    """How a site differs from the first, whose factors are 1 and which adds no blur."""

    noise: float
    blur_mm: float
    diffusivity: float

    @classmethod
    def at_site(cls, site: int) -> "Scanner":
        # Irrational steps keep any number of sites apart, and a site the same in every cohort.
        step = site - 1
        return cls(
            noise=1 + 0.8 * (step * 0.618 % 1),
            blur_mm=1.6 * (step * 0.755 % 1),
            diffusivity=1 + 0.24 * ((step * 0.414 + 0.5) % 1 - 0.5),
        )


@dataclass(frozen=True)
class Scan:
    """A rendered scan, with its true regions and the text files (by extension) that go beside it."""

    image: nib.Nifti1Image
    regions: nib.Nifti1Image
    sidecar: dict[str, object]
    tables: dict[str, str] = field(default_factory=dict)


class Acquisition:
    """A LAS grid over a person's head, near the template point ``centre``. Each modality has its own pose.

    ``points`` holds the template point under each voxel, and ``to_template`` turns a direction along the
    voxel axes into the template's axes.
    """

    def __init__(
        self,
        person: Person,
        modality: str,
        shape: tuple[int, int, int],
        voxel_mm: float,
        centre: tuple[float, float, float],
    ) -> None:
        self.rng = person.rng(f"{modality} {person.months}" if person.months else modality)
        self.anatomy = Anatomy(person.severity)
        self.scanner = Scanner.at_site(person.site)
        self.shape, self.voxel_mm = shape, voxel_mm

        axes = np.diag([-1.0, 1.0, 1.0])
        corner = -voxel_mm * axes @ (np.array(shape) - 1) / 2
        self.affine = nib.affines.from_matvec(voxel_mm * axes, corner + self.rng.normal(0, 8, 3))
        tilt = Rotation.from_rotvec(self.rng.normal(0, TILT_SD_DEGREES, 3), degrees=True).as_matrix()
        self.to_template = tilt @ axes

        own = person.rng("shape")
        scale = HEAD_SCALE[person.sex] + own.normal(0, 0.015) + own.normal(0, 0.015, 3)
        pose = nib.affines.from_matvec(tilt / scale[:, None], centre + self.rng.normal(0, 1.5, 3))
        points = grid_points(shape, pose @ nib.affines.from_matvec(voxel_mm * axes, corner))
        self.points = points + SHAPE_SD_MM * RandomField.draw(own, (45, 130), components=3)(points)

    def bias_field(self, strength: float) -> np.ndarray:
        """The coil's smooth gain at each point."""
        return np.exp(strength * RandomField.draw(self.rng, (250, 500))(self.points)[:, 0])

    def record(self, signal: np.ndarray, noise_sd: float) -> nib.Nifti1Image:
        """A magnitude image of a 3D or 4D signal, with the site's blur and Rician noise."""
        signal = ndimage.gaussian_filter(signal, self.scanner.blur_mm / self.voxel_mm, axes=(0, 1, 2))
        noise = self.rng.standard_normal((2, *signal.shape), np.float32) * (noise_sd * self.scanner.noise)
        return self.image(np.rint(np.hypot(signal + noise[0], noise[1])).astype(np.int16))

    def regions(self) -> nib.Nifti1Image:
        return self.image(self.anatomy.labels(self.points).reshape(self.shape))

    def image(self, data: np.ndarray) -> nib.Nifti1Image:
        image = nib.Nifti1Image(data, self.affine)
        image.set_qform(self.affine, "scanner")
        image.set_sform(self.affine, "scanner")
        image.header.set_xyzt_units("mm", "sec")
        return image
