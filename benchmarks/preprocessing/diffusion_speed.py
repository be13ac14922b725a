"""From a raw diffusion scan to regions, against DIPY and ANTsPy. Argument: how many scans to run."""

import sys

from harness import DATA, diffusion_files, finish, run_workflow, timed, verdict

# isort: split
from peers import dipy_then_syn

from nipype_adsig.workflows.dwi import init_dwi_wf

scans = sorted(DATA.glob("diffusion/sub-*/dwi/*_dwi.nii.gz"))
for scan in scans[: int(sys.argv[1]) if sys.argv[1:] else None]:
    files = diffusion_files(scan)
    outputs, ours = timed(run_workflow, init_dwi_wf(), **files)
    theirs = timed(dipy_then_syn, **files, mask_file=outputs.mask_file)[1]
    verdict(f"{scan.name}: {theirs / ours:.1f} times as fast >= 8 ({ours:.1f} s, {theirs:.1f} s)", theirs >= 8 * ours)
finish()
