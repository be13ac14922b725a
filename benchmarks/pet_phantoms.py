"""PET preprocessing against the phantoms' known geometry: pet_phantoms.py FOLDER [builtin|fsl] [PEOPLE].

The error is the mean distance, over cortex and cerebellum, between where a template point is found in the
scan and where it truly lies. Cohort and T1 results are kept in FOLDER.
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from nipype_adsig.core.regions import PET_REGIONS, labels_of
from nipype_adsig.execution.runner import run_workflow
from nipype_adsig.files import read_json
from nipype_adsig.imaging.deform import Warp
from nipype_adsig.imaging.grids import Grid, sample, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.pet.frames import estimate_motion, load_frames
from nipype_adsig.imaging.pet.regions import STANDARD_GRID, region_mask
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.simulate.cohort import simulate_cohort
from nipype_adsig.simulate.people import Person, draw_people
from nipype_adsig.simulate.pet import acquire_pet
from nipype_adsig.workflows.anat import init_t1w_wf
from nipype_adsig.workflows.pet import init_pet_wf

COHORT = {"participants": 6, "effect": 1.0, "sites": 2, "seed": 1, "site_bias": 0.0}


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def preprocessed_t1w(folder: Path, person: Person) -> dict[str, str]:
    workflow = init_t1w_wf()
    workflow.inputs.inputnode.t1w_file = str(next((folder / "bids" / person.participant_id).rglob("*_T1w.nii.gz")))
    made = run_workflow(workflow, folder / "t1w" / person.participant_id)["preprocess"].result.outputs
    names = ("mask_file", "regions_file", "affine_file")
    return {"t1w_file": made.t1w_file} | {f"t1w_{name}": getattr(made, name) for name in names}


def measure(folder: Path, person: Person, backend: str, t1w: dict[str, str]) -> list[float]:
    file = next((folder / "bids" / person.participant_id).rglob("*_pet.nii.gz"))
    metadata = read_json(str(file).replace(".nii.gz", ".json"))
    workflow = init_pet_wf(backend=backend, use_t1w=bool(t1w))
    workflow.inputs.inputnode.trait_set(pet_file=str(file), metadata=metadata, **t1w)
    with tempfile.TemporaryDirectory(dir=folder) as work:
        start = cpu_seconds()
        nodes = run_workflow(workflow, Path(work))
        seconds, placed = cpu_seconds() - start, nodes["gate" if backend == "fsl" else "place"].result.outputs
        affine, field = np.loadtxt(placed.affine_file), load_image(placed.warp_file, 4)
        quality = read_json(placed.quality_file)
    truth = acquire_pet(person).points
    grey = (
        sample(STANDARD_GRID.image(region_mask(PET_REGIONS["cortex"] + labels_of("cerebellar-cortex"))), truth, order=0)
        > 0
    )
    # The truth is the first frame's, and the average lies where the second does.
    frames = load_frames(file, {}).images
    lying = Grid.of(frames[0]).moved(estimate_motion(frames)[1]).points()[grey]
    transforms = Transform(affine), Transform(affine, Warp(Grid.of(field), values(field)))
    errors = [np.linalg.norm(transform(truth[grey]) - lying, axis=1).mean() for transform in transforms]
    print(f"  severity {person.severity:.1f}: {errors[0]:.2f} mm, warped {errors[1]:.2f} mm; {quality}")
    return [*errors, seconds]


def main(folder: str, backend: str = "builtin", people: str = "6") -> None:
    root = Path(folder).resolve()
    simulate_cohort(root / "bids", modalities=["pet", "T1w"], **COHORT)
    for use_t1w in (False, True):
        rows = [
            measure(root, person, backend, preprocessed_t1w(root, person) if use_t1w else {})
            for person in draw_people(**COHORT)[: int(people)]
        ]
        affine, warped, seconds = np.mean(rows, axis=0)
        route = "own T1" if use_t1w else "template"
        print(f"{backend}, {route}: affine {affine:.2f} mm, warped {warped:.2f} mm, {seconds:.1f} CPU s a scan")


if __name__ == "__main__":
    main(*sys.argv[1:])
