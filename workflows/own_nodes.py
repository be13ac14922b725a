"""A lab's own nodes, then a study with covariates and ComBat on what they made.

python own_nodes.py BIDS_DIR OUT_DIR STUDY.toml [PLUGIN]
"""

import sys
from pathlib import Path

from nipype import DataSink, Function, Node, Workflow

from nipype_adsig import Study


def smooth_scans(bids_dir):
    """Stands for your own preprocessing: it writes a BIDS dataset."""
    import shutil
    from pathlib import Path

    import nibabel as nib
    from scipy.ndimage import gaussian_filter

    smoothed = Path(shutil.copytree(bids_dir, Path.cwd() / "smoothed", copy_function=shutil.copyfile))
    for file in smoothed.glob("sub-*/**/*_T1w.nii.gz"):
        image = nib.load(file)
        nib.save(nib.Nifti1Image(gaussian_filter(image.get_fdata(dtype="float32"), 0.5), image.affine), file)
    return str(smoothed)


def choose_people(bids_dir):
    """Stands for a query of your own database: it writes a table of diagnoses, ages and sites."""
    from pathlib import Path

    import pandas as pd

    people = pd.read_csv(Path(bids_dir, "participants.tsv"), sep="\t")
    people[people["age"] >= 60].to_csv("people.tsv", sep="\t", index=False)
    return str(Path("people.tsv").absolute())


def build(bids_dir: Path, out_dir: Path, config: Path) -> Workflow:
    smooth = Node(Function(function=smooth_scans), name="smooth")
    choose = Node(Function(function=choose_people), name="choose")
    smooth.inputs.bids_dir = choose.inputs.bids_dir = str(bids_dir)
    study = Study(bids_dir, out_dir / "adsig", config, covariates=["age", "sex"], harmonize="site").workflow(jobs=2)
    archive = Node(DataSink(base_directory=str(out_dir)), name="archive")

    workflow = Workflow("lab", base_dir=out_dir / "work")
    workflow.connect([
        (smooth, study, [("out", "inputnode.bids_dir")]),
        (choose, study, [("out", "inputnode.labels")]),
        (study, archive, [("outputnode.report_file", "reports")]),
    ])  # fmt: skip
    return workflow


if __name__ == "__main__":
    build(*(Path(argument).absolute() for argument in sys.argv[1:4])).run(*sys.argv[4:])
