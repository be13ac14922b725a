"""At most 3% of real T1 scans may be flagged, and none for added atrophy. Planted faults must be caught.

Arguments: the people in whom faults are planted (default: an atrophied head, a stripped brain and a 2 mm scan).
"""

import sys
from collections import defaultdict
from functools import partial

from harness import AMYGDALA, DATA, HIPPOCAMPUS, finish, verdict

# isort: split
import numpy as np
import pandas as pd
import t1_faults as plant
from nibabel.affines import voxel_sizes

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import Grid, to_ras, values, within
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.measures import scaled_head_mm3
from nipype_adsig.imaging.t1w.anatomy import preprocess_t1w

PEOPLE = sys.argv[1:] or ["OASIS10179", "1002", "xa30"]
# Motion that moves a hippocampus's volume by less may pass, and a cure must come this close.
HARMLESS = 0.05


def faults(image, brain, regions):
    """Each as its kind, its name, and a function that makes it."""
    for axis, mm, share in ((1, 8, 0.4), (0, 4, 0.2), (2, 3, 0.3)):
        yield "motion", f"restless {mm} mm, axis {axis}", partial(plant.restless, image, axis, mm, share)
    yield "motion", "nodding", partial(plant.nodding, image, 1, 4)
    yield "motion", "one jerk", partial(plant.one_jerk, image, 2, 6)
    yield "motion", "ghosts", partial(plant.ghosts, image, 0, 4, 0.5)
    yield "motion, then stripped", "restless", lambda: stripped(plant.restless(image, 1, 8, 0.4), brain)
    yield "noise", "SNR 6", partial(plant.noisy, image, brain, 6)
    yield "clipped", "at white matter's level", partial(plant.clipped, image, brain, 70)
    yield "contrast", "FLAIR", partial(plant.recoloured, image, brain, regions, 0.15, 1.25, 1)
    yield "contrast", "T2", partial(plant.recoloured, image, brain, regions, 2.8, 1.4, 1)
    for axis, ratio in ((0, 1.3), (0, 3), (2, 3)):
        yield "bias", f"{ratio} to 1, axis {axis}", partial(plant.shaded, image, brain, axis, ratio)
    yield "bias", "bright rim", partial(plant.bright_rim, image, brain, 3)
    yield "bias", "dark patch", partial(plant.dark_patch, image, brain, 0.5)
    for factors in ((1.2, 1, 1), (1, 0.8, 1), (1, 1, 1.2), (1.2, 1.2, 1.2), (0.8, 0.8, 0.8)):
        yield "voxel sizes", str(factors), partial(plant.wrong_voxels, image, factors)
    for power in (0.7, 1.4):
        yield "gamma", str(power), partial(Grid.of(image).image, values(image).clip(0) ** power)
    yield "atrophy", "shrunken", partial(plant.shrunken, image, brain, regions, 0.95)
    yield "atrophy", "eroded", partial(plant.eroded, image, brain, 1)


def stripped(image, brain):
    return Grid.of(image).image(values(image) * brain)


def sizes(anatomy):
    """The volume of each hippocampus, and head size as reported and by the registration."""
    volumes = [anatomy.volumes[f"hippocampus_{side}_mm3"] for side in ("left", "right")]
    return np.array([*volumes, anatomy.quality["head_size_mm3"], scaled_head_mm3(anatomy.affine)])


def stripped_head_sizes(image, clean):
    """The change in head size when the head is stripped by its brain mask, and by one that is wider."""
    masks = (within(values(clean.mask) > 0, mm, voxel_sizes(image.affine)) for mm in (0, 3.2))
    return [outcome(stripped(image, mask), clean)[1][2] for mask in masks]


def outcome(image, clean):
    """What is said of a scan, and the change in its :func:`sizes`."""
    try:
        anatomy = preprocess_t1w(image)
    except UnusableScanError as error:
        return f"excluded: {error}", np.full(4, np.nan)
    return anatomy.quality.get("flags", ""), sizes(anatomy) / sizes(clean) - 1


def is_right(kind, said, change):
    harm = abs(change[:2]).max()
    if kind == "gamma":
        return abs(change[:3]).max() < HARMLESS
    if kind.startswith("motion"):
        return "motion" in said or "excluded" in said or harm < HARMLESS
    if kind == "contrast":
        return "not T1-weighted" in said
    if kind == "bias":
        return harm < HARMLESS or "bias" in said
    return not said if kind == "atrophy" else kind in said or "excluded" in said


etiv = pd.read_csv(DATA / "oasis-heads/participants.tsv", sep="\t", index_col=0).etiv * 1000
dlmuse = pd.read_csv(DATA / "tables/ixi_dlmuse_volumes.tsv", sep="\t", index_col=0).intracranial
ixi = []
stripping = []
real, errors, right, waiting = [], [], defaultdict(list), set(PEOPLE)
for scan in sorted(path for path in DATA.glob("*/sub-*/**/*_T1w.nii.gz") if "slabs" not in str(path)):
    person, image = scan.name.split("_")[0], to_ras(load_image(scan))
    clean = preprocess_t1w(image)
    real.append(clean.quality)
    if person in etiv:
        errors.append(sizes(clean)[2:] / etiv[person] - 1)
        stripping.append(stripped_head_sizes(image, clean))
    if person in dlmuse:
        ixi.append([dlmuse[person], *sizes(clean)[2:]])
    if person[4:] in waiting:
        waiting.remove(person[4:])
        medial = np.isin(values(clean.regions), HIPPOCAMPUS + AMYGDALA)
        for kind, name, make in faults(image, values(clean.mask) > 0, medial):
            said, change = outcome(make(), clean)
            right[kind].append(is_right(kind, said, change))
            changes = "left {:+.1%} right {:+.1%} head {:+.1%} registration {:+.1%}".format(*change)
            print(f"{person} {kind}, {name}: {changes}  {said}", flush=True)

real = pd.DataFrame(real)
print(real.select_dtypes("number").agg(["min", "max"]).T.round(3))
print("head size against eTIV, by skull and by registration:", np.round(np.transpose(errors), 3), sep="\n")
print("its change on stripping, by the mask and 3 mm wider:", np.round(np.transpose(stripping), 3), sep="\n")
print("against DLMUSE on IXI, r:", np.corrcoef(np.transpose(ixi))[0, 1:].round(3))
print("and the median ratio:", np.median(np.array(ixi)[:, 1:] / np.array(ixi)[:, :1], axis=0).round(3))
flags = real.reindex(columns=["flags"])["flags"].dropna().astype(str)
faulted = sum(not flag.startswith("thick slices") for flag in flags)
verdict(f"{faulted} of {len(real)} real scans are flagged for a fault, at most 3%", faulted <= 0.03 * len(real))
verdict("head size is within 8% of eTIV", abs(np.array(errors)[:, 0]).max() < 0.08)
verdict("stripping changes head size by under 10%", abs(np.array(stripping)).max() < 0.1)
for kind, each in right.items():
    verdict(f"{kind}: {sum(each)} of {len(each)} are handled rightly", all(each))
finish()
