"""Dice against manual tracings, and speed against ANTsPy's SyN. Argument: how many scans SyN gets."""

import sys

from harness import AMYGDALA, DATA, HIPPOCAMPUS, dice, finish, run_workflow, timed, verdict

# isort: split
import numpy as np

from nipype_adsig.imaging.grids import values
from nipype_adsig.imaging.images import load_labels
from nipype_adsig.workflows.anat import init_t1w_wf

scans = sorted(DATA.glob("traced-brains/sub-*/anat/*_T1w.nii.gz"))
peer_scans = int(sys.argv[1]) if sys.argv[1:] else len(scans)
ours, theirs = [], []
print("scan      tool  hippocampus  amygdala  CPU s")
for index, scan in enumerate(scans):
    person = scan.parts[-3]
    truth = values(load_labels(DATA / "traced-brains-truth" / f"{person}_dseg.nii.gz"))
    outputs, seconds = timed(run_workflow, init_t1w_wf(), t1w_file=scan)
    runs = [("ours", ours, values(load_labels(outputs.regions_file)), seconds)]
    if index < peer_scans:
        from peers import syn_regions

        runs.append(("SyN", theirs, *timed(syn_regions, scan)))
    for tool, rows, found, seconds in runs:
        rows.append((dice(found, truth, HIPPOCAMPUS), dice(found, truth, AMYGDALA), seconds))
        print("{}  {:4}  {:11.3f}  {:8.3f}  {:5.1f}".format(person, tool, *rows[-1]), flush=True)

hippocampus, amygdala, seconds = np.mean(ours, axis=0)
worst = min(row[0] for row in ours)
verdict(f"mean hippocampus Dice {hippocampus:.3f} >= 0.82 (amygdala {amygdala:.3f})", hippocampus >= 0.82)
verdict(f"lowest hippocampus Dice {worst:.3f} >= 0.74", worst >= 0.74)
if theirs:
    same, peer = np.mean(ours[: len(theirs)], axis=0), np.mean(theirs, axis=0)
    verdict(f"Dice {same[0]:.3f} > SyN's {peer[0]:.3f} (its amygdala {peer[1]:.3f})", same[0] > peer[0])
    verdict(
        f"{peer[2] / same[2]:.1f} times SyN's speed >= 8 ({same[2]:.1f} s, {peer[2]:.1f} s)", peer[2] >= 8 * same[2]
    )
finish()
