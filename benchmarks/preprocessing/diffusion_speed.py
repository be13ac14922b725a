"""From a raw diffusion scan to regions, against DIPY and ANTsPy. Arguments: parts of the scans' names; else all."""

import sys

from harness import DATA, diffusion_files, finish, run_workflow, timed, verdict

# isort: split
from peers import dipy_then_syn

from nipype_adsig.workflows.dwi import init_dwi_wf

scans = sorted(DATA.glob("diffusion*/sub-*/**/*_dwi.nii.gz"))
scans = [scan for scan in scans if any(part in scan.name for part in sys.argv[1:] or [""])]
# A process loads its libraries, the template and the atlas once, and the peers use those too.
print(f"the first scan with start-up: {timed(run_workflow, init_dwi_wf(), **diffusion_files(scans[0]))[1]:.1f} s")
for scan in scans:
    files = diffusion_files(scan)
    outputs, ours = timed(run_workflow, init_dwi_wf(), **files)
    theirs = timed(dipy_then_syn, **files, mask_file=outputs.mask_file)[1]
    verdict(f"{scan.name}: {theirs / ours:.1f} times as fast >= 8 ({ours:.1f} s, {theirs:.1f} s)", theirs >= 8 * ours)
finish()
