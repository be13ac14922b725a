"""The geometric transfer matrix on phantoms (synthetic), against their true uptake and against PETPVC.

Each phantom's T1 and PET go through the whole pipeline. Some are simulated heads. With ADSIG_TEST_DATA, others are real
T1 scans with a PET scan drawn from their tracing, so that the truth owes nothing to our atlas or our tissue classes.
PETPVC's ``pvc_gtm``, if it is on the PATH, solves the same compartments. Usage: pet_partial_volumes.py FOLDER [PEOPLE]
"""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from nibabel.affines import voxel_sizes

from nipype_adsig.core.regions import CORTEX, PET_REGIONS
from nipype_adsig.imaging.diffusion.regions import OwnT1w
from nipype_adsig.imaging.grids import Grid, sample, shrink, smooth, to_ras, values
from nipype_adsig.imaging.images import load_image, load_labels, save_image
from nipype_adsig.imaging.pet.pvc import CSF, INFERIOR_CEREBELLUM, WHITE, compartment_shares, transfer_means
from nipype_adsig.imaging.pet.quantification import SuvrOptions, quantify
from nipype_adsig.imaging.pet.regions import FWHM_PER_SIGMA, STANDARD_GRID
from nipype_adsig.imaging.pet.registration import register_pet
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.imaging.t1w.anatomy import preprocess_t1w
from nipype_adsig.simulate.acquisition import Acquisition
from nipype_adsig.simulate.people import draw_person
from nipype_adsig.simulate.pet import BRAIN_UPTAKE, CENTRE, OUTER_UPTAKE, _grey_matter, tau_load
from nipype_adsig.simulate.t1w import render_t1w

REFERENCE = "inferior-cerebellum"
FWHM_MM = 6.0
# The segmenter was not trained on these people, who are aged 20, 38 and 68.
TRACED = ("1000", "1107", "1119")
# By Neuromorphometrics' numbers. Whatever else is traced has the uptake of white matter.
TRACED_UPTAKE = {
    (0, 4, 11, 46, 49, 50, 51, 52): 0.1,
    (38, 39, 71, 72, 73): 1.0,
    tuple(range(100, 208)): 1.5,
    (31, 32, 47, 48): 2.0,
}


def render_known_uptake(person):
    """A noisy static scan in which each parcel's grey matter has one uptake, and each region's true SUVR."""
    scan = Acquisition(person, "pet", (136, 160, 132), 1.3, CENTRE)
    share, labels = _grey_matter()
    added = np.zeros(labels.max() + 1)
    added[labels[share > 0.5]] = (tau_load(person.severity) / np.maximum(share, 0.5))[share > 0.5]
    own = sample(STANDARD_GRID.image(labels), scan.points, order=0).astype(int)
    grey = scan.anatomy.paint({"grey": 1}, scan.points, 0.4)
    uptake = scan.anatomy.paint(BRAIN_UPTAKE | OUTER_UPTAKE, scan.points, 0.4) + grey * added[own]
    truth = {name: 1 + np.average(added[own], weights=grey * np.isin(own, PET_REGIONS[name])) for name in PET_REGIONS}
    return scanned(scan.image(uptake.reshape(scan.shape).astype(np.float32)), 2.6, scan.rng), truth


def scanned(uptake, voxel_mm, rng):
    image = shrink(smooth(uptake, FWHM_MM / FWHM_PER_SIGMA), voxel_mm)
    noise = 0.08 * np.sqrt(np.maximum(values(image), 0)) * rng.standard_normal(image.shape)
    return Grid.of(image).image((values(image) + noise + 0.001).astype(np.float32))


def simulated(number, people):
    person = replace(draw_person(number + 1, "AD", 1.0, 1, 0, 0.0), severity=1.2 * (number + 1) / people)
    return f"severity {person.severity:.1f}", render_t1w(person).image, *render_known_uptake(person)


def traced(data, name):
    tracing = load_labels(data / f"traced-labels/sub-{name}_dseg.nii.gz")
    by_label = np.full(256, 1.2, np.float32)
    for labels, uptake in TRACED_UPTAKE.items():
        by_label[list(labels)] = uptake
    pet = scanned(Grid.of(tracing).image(by_label[values(tracing)]), 2.0, np.random.default_rng(0))
    medial = {"hippocampus": 2.0, "amygdala": 2.0}
    truth = {name: 1.5 for name, labels in PET_REGIONS.items() if set(labels) <= set(CORTEX.labels)} | medial
    return f"tracing {name}", load_image(next(data.glob(f"traced-*/sub-{name}/anat/*_T1w.nii.gz"))), pet, truth


def against_petpvc(pet, transform: Transform, t1w: OwnT1w, folder: Path) -> float:
    """The largest relative difference. PETPVC's time grows with the square of the compartments, so they are joined."""
    image = to_ras(pet)
    grid = Grid.of(image)
    parts = compartment_shares(grid, transform, t1w)
    groups = [*(PET_REGIONS[f"braak{stages}"] for stages in (12, 34, 56)), [WHITE], [CSF], [INFERIOR_CEREBELLUM]]
    groups.append([label for label in parts if not any(label in group for group in groups)])
    shares = {number: sum(parts[label] for label in group if label in parts) for number, group in enumerate(groups)}
    sigma = FWHM_MM / FWHM_PER_SIGMA / voxel_sizes(grid.affine)
    ours = transfer_means(values(image), shares, sigma, np.ones(grid.shape, bool))
    masks = grid.image(np.maximum(np.stack(list(shares.values()), axis=-1), 0).astype(np.float32))
    files = [save_image(image, folder / "pet.nii"), save_image(masks, folder / "masks.nii")]
    widths = [word for axis in "xyz" for word in (f"-{axis}", str(FWHM_MM))]
    printed = subprocess.run(["pvc_gtm", *files, *widths], capture_output=True, text=True, check=True).stdout
    theirs = dict(zip(shares, map(float, printed.split()[-len(shares) :]), strict=True))
    return max(abs(ours[label] / theirs[label] - 1) for label in ours)


def main(folder: Path, people: int) -> None:
    phantoms = [partial(simulated, number, people) for number in range(people)]
    if data := os.environ.get("ADSIG_TEST_DATA"):
        phantoms = [partial(traced, Path(data), name) for name in TRACED] + phantoms
    for make in phantoms:
        title, head, pet, truth = make()
        anatomy = preprocess_t1w(head)
        t1w = OwnT1w(anatomy.corrected, anatomy.mask, anatomy.regions, anatomy.affine)
        placement = register_pet(pet, REFERENCE, t1w)
        transform = Transform(placement.affine, placement.warp)
        for pvc in ("none", "gtm"):
            found = quantify(pet, transform, t1w, placement.quality, SuvrOptions(REFERENCE, 0, FWHM_MM, pvc)).measures
            errors = {name: found[f"{name}_SUVR"] / value - 1 for name, value in truth.items()}
            print(f"{title}, --pvc {pvc}:", *(f"{k} {v:+.1%};" for k, v in errors.items()))
    if shutil.which("pvc_gtm"):
        print(
            f"largest difference from PETPVC in seven compartments: {against_petpvc(pet, transform, t1w, folder):.2%}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3)
