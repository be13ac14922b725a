"""Peak memory on a scan of ADNI's size, 256 x 256 x 59 x 46, made from a real one. Linux only."""

import resource

from harness import DATA, SCRATCH, diffusion_files, finish, run_workflow, timed, verdict

# isort: split
import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec

from nipype_adsig.files import read_json
from nipype_adsig.imaging.grids import Grid, resample, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.workflows.dwi import init_dwi_wf

SHAPE = (256, 256, 59)
# ADNI's scans have a wider view; this one gives the brain about twice as many of the voxels.
AXES = np.diag([-1.0, 1.0, 2.4])
VOLUMES = [0] * 5 + [1 + index % 12 for index in range(41)]


def write_large_scan(source, target):
    series = load_image(source["dwi_file"], ndim=4)
    centre = apply_affine(series.affine, np.array(series.shape[:3]) / 2)
    grid = Grid(SHAPE, from_matvec(AXES, centre - AXES @ SHAPE / 2))
    random, data = np.random.default_rng(0), np.empty((*SHAPE, len(VOLUMES)), np.int16, order="F")
    for index, volume in enumerate(VOLUMES):
        enlarged = resample(Grid.of(series).image(values(series)[..., volume]), grid)
        data[..., index] = np.hypot(enlarged, random.normal(0, 10, SHAPE))
    nib.save(grid.image(data), target["dwi_file"])
    for table in ("bval_file", "bvec_file"):
        np.savetxt(target[table], np.loadtxt(source[table], ndmin=2)[:, VOLUMES])


files = diffusion_files(SCRATCH / "large.nii.gz")
write_large_scan(diffusion_files(DATA / "diffusion/sub-siemens/dwi/sub-siemens_dwi.nii.gz"), files)
outputs, seconds = timed(run_workflow, init_dwi_wf(), **files)
print(read_json(outputs.quality_file))
peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
verdict(f"peak memory {peak_gb:.2f} GB < 2 GB, in {seconds:.0f} CPU s", peak_gb < 2)
finish()
