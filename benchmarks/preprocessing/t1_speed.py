"""From T1 scans to regions, as whole commands on one thread: against hippodeep and ANTsPy's SyN, in time and Dice.

python benchmarks/preprocessing/t1_speed.py HIPPODEEP_PY [--syn SCANS] [--model MODEL]

HIPPODEEP_PY is hippodeep.py of github.com/bthyreau/hippodeep_pytorch, which needs torch.
"""

import argparse
import shutil
import sys

from harness import ADSIG, DATA, HIPPOCAMPUS, SCRATCH, command_seconds, dice, finish, timed, verdict

# isort: split
import numpy as np

from nipype_adsig.imaging.grids import values
from nipype_adsig.imaging.images import load_image, load_labels

# hippodeep asks for four threads.
ONE_THREAD = (
    "import runpy, sys, torch; torch.set_num_threads(1); torch.set_num_threads = lambda count: None; "
    "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
)


def hippodeep_labels(scan):
    """Its masks hold each voxel's share, out of 255."""
    masks = (values(load_image(str(scan).replace(".nii.gz", f"_mask_{side}.nii.gz"))) > 127 for side in "LR")
    return sum(label * mask for label, mask in zip(HIPPOCAMPUS, masks, strict=True))


def mean_dice(scans, labels):
    truths = (DATA / "traced-brains-truth" / f"{scan.parts[-3]}_dseg.nii.gz" for scan in scans)
    return np.mean([dice(own, values(load_labels(t)), HIPPOCAMPUS) for own, t in zip(labels, truths, strict=True)])


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("hippodeep")
parser.add_argument("--scans", type=int, default=6, help="how many go into one command")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--syn", type=int, default=2, help="how many of them SyN gets")
parser.add_argument("--model", help="of raw T1 scans: also time adsig predict for one scan")
arguments = parser.parse_args()

bids, out = SCRATCH / "bids", SCRATCH / "out"
for person in sorted(DATA.glob("traced-brains/sub-*"))[: arguments.scans]:
    shutil.copytree(person, bids / person.name, copy_function=shutil.copyfile)
shutil.copyfile(DATA / "traced-brains" / "dataset_description.json", bids / "dataset_description.json")
scans = sorted(bids.glob("sub-*/anat/*_T1w.nii.gz"))

rounds = []
for _ in range(arguments.rounds):  # In turn, since a shared machine's speed drifts.
    shutil.rmtree(out, ignore_errors=True)
    ours = command_seconds(*ADSIG, "run", bids, out, "participant", "--nprocs=1")
    rounds.append((ours, command_seconds(sys.executable, "-c", ONE_THREAD, arguments.hippodeep, *scans)))
    print("ours {:.1f} s, hippodeep {:.1f} s".format(*rounds[-1]), flush=True)
ours, theirs = np.median(rounds, axis=0) / len(scans)
# The segmenter was trained on some of these scans, so this only checks that the fast run did its job.
our_dice = mean_dice(scans, (values(load_labels(next(out.glob(f"{s.parts[-3]}/anat/*_dseg.nii.gz")))) for s in scans))
their_dice = mean_dice(scans, map(hippodeep_labels, scans))
verdict(f"{ours / theirs:.2f} of hippodeep's time <= 0.5 ({ours:.2f} s, {theirs:.2f} s a scan)", ours <= theirs / 2)
verdict(f"hippocampus Dice {our_dice:.3f} > hippodeep's {their_dice:.3f}", our_dice > their_dice)
if arguments.model:
    person = scans[0].parts[-3]
    ours_one = command_seconds(*ADSIG, "predict", arguments.model, bids, SCRATCH / "one", "--participant-label", person)
    theirs_one = command_seconds(sys.executable, "-c", ONE_THREAD, arguments.hippodeep, scans[0])
    verdict(f"predict takes {ours_one:.1f} s for one scan <= hippodeep's {theirs_one:.1f} s", ours_one <= theirs_one)
if arguments.syn:
    from peers import syn_regions

    syn = np.mean([timed(syn_regions, scan)[1] for scan in scans[: arguments.syn]])
    verdict(f"{syn / ours:.1f} times as fast as SyN >= 20 ({syn:.0f} s, without its start-up)", syn >= 20 * ours)
finish()
