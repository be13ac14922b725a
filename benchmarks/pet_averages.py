"""PET registration and SUVR on the real group averages in $ADSIG_TEST_DATA/pet-averages.

Each image is resampled into planted poses, in other units. The error is how far each brain voxel lands from
where the unmoved image's registration puts it.
"""

import os
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from nipype_adsig.imaging.grids import Grid, resample, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.pet.regions import STANDARD_GRID, parcels, regional_suvr
from nipype_adsig.imaging.pet.registration import register_pet
from nipype_adsig.imaging.pet.suvr import compute_suvr
from nipype_adsig.imaging.pet.transform import Transform

REFERENCE, POSES = "cerebellar-cortex", 3


def preprocess(pet: nib.Nifti1Image) -> tuple[np.ndarray, dict[str, float], float]:
    placement = register_pet(pet, REFERENCE)
    transform = Transform(placement.affine, placement.warp)
    brain = transform(STANDARD_GRID.points(parcels() > 0))
    return brain, regional_suvr(compute_suvr(pet, transform, 0, REFERENCE)), float(placement.quality["fit"])


def change(first: dict[str, float], second: dict[str, float]) -> float:
    return max(abs(second[name] / value - 1) for name, value in first.items())


def main() -> None:
    rng = np.random.default_rng(0)
    for file in sorted(Path(os.environ["ADSIG_TEST_DATA"], "pet-averages").glob("*.nii.gz")):
        pet = load_image(file)
        brain, suvr, fit = preprocess(pet)
        units = change(suvr, preprocess(Grid.of(pet).image(values(pet) * 1000))[1])
        print(f"{file.name}: fit {fit:.2f}, cortical SUVR {suvr['cortex_SUVR']:.3f}, change with units {units:.1e}")
        for _ in range(POSES):
            turn = Rotation.from_euler("xyz", rng.uniform(-25, 25, 3), degrees=True)
            pose = from_matvec(turn.as_matrix(), rng.uniform(-30, 30, 3))
            centre = apply_affine(pose, [0, -18, 5])
            grid = Grid.box(centre - 125, centre + 125, 2.4)
            found, moved, _ = preprocess(grid.image(resample(pet, grid.moved(np.linalg.inv(pose)))))
            error = np.linalg.norm(found - apply_affine(pose, brain), axis=1)
            print(
                f"  turned {np.degrees(turn.magnitude()):.0f} degrees: mean error {error.mean():.2f} mm, "
                f"worst {error.max():.2f} mm, largest change of a region {change(suvr, moved):.1%}"
            )


if __name__ == "__main__":
    main()
