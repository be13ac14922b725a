"""From raw diffusion scans to regions, against DIPY and ANTsPy. Arguments: parts of the scans' names; else all.

Ours is one whole command on one thread, with every correction, the gate, the pictures and the tables. Each scan is
charged its own job and an equal share of the rest, such as the start-up. The peers' start-up is not counted.
"""

import json
import shutil
import sys

from harness import ADSIG, DATA, SCRATCH, command_seconds, diffusion_files, finish, run_workflow, timed, verdict

# isort: split
from peers import dipy_maps, dipy_then_syn

from nipype_adsig.study.records import ScanStatus
from nipype_adsig.workflows.dwi import init_tensor_wf

bids, out = SCRATCH / "bids", SCRATCH / "out"
for file in DATA.glob("diffusion*/sub-*/**/*_dwi.*"):
    if any(part in file.name for part in sys.argv[1:] or [""]):
        copy = bids.joinpath(*file.relative_to(DATA).parts[1:])
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
(bids / "dataset_description.json").write_text(json.dumps({"Name": "scans to time", "BIDSVersion": "1.10.0"}))

whole = command_seconds(*ADSIG, "run", bids, out, "participant", "--nprocs=1")
statuses = [ScanStatus.read(file) for file in sorted(out.glob("sub-*/**/*_status.json"))]
share, peers = (whole - sum(status.seconds for status in statuses)) / len(statuses), 0.0
for status in statuses:
    runs, mask = (
        [diffusion_files(run.source) for run in (status.scan, *status.scan.joined)],
        out / status.outputs["mask"],
    )
    ours, theirs = status.seconds + share, sum(timed(dipy_then_syn, **files, mask_file=mask)[1] for files in runs)
    peers += theirs
    claim = f"{theirs / ours:.1f} times as fast as DIPY and SyN >= 15 ({ours:.1f} s, {theirs:.1f} s)"
    verdict(f"{status.scan.key}: {claim}", theirs >= 15 * ours)
    if "canon_ses-PA" in status.scan.key:
        run_workflow(init_tensor_wf(), **runs[0])  # Loads the libraries, as the peer has done.
        ours = timed(run_workflow, init_tensor_wf(), **runs[0])[1]
        theirs = timed(dipy_maps, **runs[0], mask_file=mask, denoise=True)[1]
        claim = f"{theirs / ours:.1f} times as fast as DIPY >= 10 ({ours:.1f} s, {theirs:.1f} s)"
        verdict(f"  denoising, motion and tensor alone: {claim}", theirs >= 10 * ours)
print(f"The whole command: {peers / whole:.1f} times as fast ({whole:.0f} s, {peers:.0f} s)")
finish()
