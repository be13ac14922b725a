"""Score the segmenter on people that it was not trained on: ``python -m training.evaluate``."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import from_matvec
from sklearn.metrics import roc_auc_score

from nipype_adsig.core.regions import HIPPOCAMPUS
from nipype_adsig.imaging.grids import Grid, to_ras, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.segmenter.box import OUTLINED
from nipype_adsig.imaging.segmenter.network import WEIGHTS
from nipype_adsig.imaging.segmenter.outlines import Outline, label_image, segment
from nipype_adsig.imaging.t1w.anatomy import mask_brain
from nipype_adsig.simulate.anatomy import hippocampal_volume
from nipype_adsig.simulate.course import draw_course
from nipype_adsig.simulate.people import Person
from nipype_adsig.simulate.t1w import render_t1w
from training import planting
from training.labels import TRACED_NUMBERS
from training.split import HELD_OUT, HELD_OUT_RESCANS, add_data_option, ixi_heads, traced_scans

# Left plus right hippocampus in mm3, as published with the heads.
REFERENCE_VOLUMES = {"10019": 6927, "10179": 4147, "10367": 7660, "10418": 8030}
PEOPLE = [name for name in HELD_OUT if name not in dict(HELD_OUT_RESCANS).values()]
VOXEL_SIZES = {"5 mm sagittal": (5, 1, 1), "5 mm coronal": (1, 5, 1), "5 mm axial": (1, 1, 5), "2 mm": (2, 2, 2)}
LOSSES = (0.05, 0.2, 0.4)
PHANTOM_SEVERITIES = {"CN": 0.3, "MCI": 0.8, "AD": 1.3}
FAILED_DICE = 0.7
Outlines = dict[int, Outline]


@dataclass
class Trial:
    data: Path
    weights: Path
    seconds: list[float] = field(default_factory=list)

    def outline(self, image: nib.Nifti1Image, affine: np.ndarray | None = None) -> Outlines:
        affine = find_brain(image) if affine is None else affine
        start = time.process_time()
        outlines = segment(image, affine, self.weights)
        self.seconds.append(time.process_time() - start)
        return outlines

    def volume(self, image: nib.Nifti1Image) -> float:
        return total_volume(self.outline(image))

    def traced(self, name: str) -> tuple[nib.Nifti1Image, np.ndarray]:
        """The scan, and its tracing in our label numbers."""
        image, tracing = (to_ras(load_image(path)) for path in traced_scans(self.data)[name])
        ours = np.zeros(256, np.int16)
        for side, numbers in TRACED_NUMBERS.items():
            ours[list(numbers)] = OUTLINED.sides[side]
        return image, ours[values(tracing).astype(np.uint8)]

    def hippocampi(self) -> Iterator[tuple[str, nib.Nifti1Image, np.ndarray]]:
        for name in PEOPLE:
            image, truth = self.traced(name)
            yield name, image, np.isin(truth, list(HIPPOCAMPUS.labels.values()))

    def heads(self, person: str) -> list[nib.Nifti1Image]:
        paths = sorted(self.data.glob(f"oasis-heads/sub-OASIS{person}/anat/*_T1w.nii.gz"))
        return [to_ras(load_image(path)) for path in paths]


def total_volume(outlines: Outlines, region: str = "hippocampus") -> float:
    return sum(outlines[label].volume_mm3 for label in OUTLINED[region].labels.values())


def percent(value: float, reference: float) -> float:
    return 100 * (value / reference - 1)


def overlaps(outlines: Outlines, image: nib.Nifti1Image, truth: np.ndarray) -> Iterator[dict[str, object]]:
    found = values(label_image(outlines, Grid.of(image)))
    either = (found > 0) | (truth > 0)
    for region, _, label in OUTLINED.parts:
        ours, theirs = found[either] == label, truth[either] == label
        yield {
            "region": region.name,
            "Dice": 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()),
            "predicted": outlines[label].agreement,
            "volume error, %": percent(outlines[label].volume_mm3, theirs.sum()),
        }


def dice(trial: Trial) -> pd.DataFrame:
    """Dice overlap with the tracings, by person and on average."""
    rows = []
    for name in HELD_OUT:
        image, truth = trial.traced(name)
        rows += [{"scan": name} | row for row in overlaps(trial.outline(image), image, truth)]
    table = pd.DataFrame(rows)
    means = table.drop(columns="scan").groupby("region").mean().T
    return pd.concat([table.pivot_table("Dice", "scan", "region"), means])


def heads(trial: Trial) -> pd.DataFrame:
    """Hippocampal volume of whole heads against its reference."""
    rows = {}
    for person, reference in REFERENCE_VOLUMES.items():
        for run, image in enumerate(trial.heads(person), 1):
            volume = trial.volume(image)
            rows[f"{person} run {run}"] = {"mm3": volume, "reference": reference, "%": percent(volume, reference)}
    return pd.DataFrame(rows).T


def rescans(trial: Trial) -> pd.DataFrame:
    """Difference in volume between two scans of one person, in percent."""
    pairs = {pair[0]: [trial.traced(name)[0] for name in pair] for pair in HELD_OUT_RESCANS}
    pairs |= {person: trial.heads(person) for person in ("10019", "10179")}
    rows = {}
    for person, images in pairs.items():
        first, second = map(trial.outline, images)
        rows[person] = {name: percent(total_volume(second, name), total_volume(first, name)) for name in OUTLINED}
    table = pd.DataFrame(rows).T
    table.loc["mean size"] = table.abs().mean()
    return table


def phantoms(trial: Trial) -> pd.DataFrame:
    """Synthetic: a year's change in hippocampal volume, in percent, with each visit measured alone."""
    rows = {}
    for number, (diagnosis, severity) in enumerate(PHANTOM_SEVERITIES.items()):
        course = draw_course(Person(7, number, diagnosis, 72, "F", 14, 27, 1, severity), 1.0)
        visits = [course.at(0), course.at(12)]
        before, after = (trial.volume(to_ras(render_t1w(visit).image)) for visit in visits)
        planted = percent(hippocampal_volume(visits[1].severity), hippocampal_volume(severity))
        rows[diagnosis] = {"mm3": before, "planted": planted, "found": percent(after, before)}
    return pd.DataFrame(rows).T


def atrophy(trial: Trial) -> pd.DataFrame:
    """Planted in real scans: the slope of the hippocampal loss found on the loss planted, from 5 to 40%."""
    rows: dict[str, dict[str, float]] = {}
    for name, image, mask in trial.hippocampi():
        whole = trial.volume(image)
        for plant in (planting.squeezed, planting.eroded):
            images, planted = zip(*(plant(image, mask, loss) for loss in LOSSES), strict=True)
            found = [1 - trial.volume(each) / whole for each in images]
            rows.setdefault(name, {})[plant.__name__] = np.polyfit(planted, found, 1)[0]
        rows[name]["share found of none left"] = trial.volume(planting.eroded(image, mask, 1.0)[0]) / whole
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    return table


def scanners(trial: Trial) -> pd.DataFrame:
    """Simulated from real scans: the change in hippocampal volume, in percent."""
    scans = {name: image for name, image, _ in trial.hippocampi()}
    scans |= {person: trial.heads(person)[0] for person in REFERENCE_VOLUMES}
    rows = {}
    for name, image in scans.items():
        affine = find_brain(image)
        plain = trial.outline(image, affine)
        mask = np.isin(values(label_image(plain, Grid.of(image))), list(HIPPOCAMPUS.labels.values()))
        changed = {kind: planting.coarsened(image, size) for kind, size in VOXEL_SIZES.items()}
        changed["enhanced"] = planting.enhanced(image, mask, np.random.default_rng(0))
        if name in REFERENCE_VOLUMES:
            changed["stripped"] = Grid.of(image).image(values(image) * mask_brain(image, affine))
        rows[name] = {kind: percent(trial.volume(each), total_volume(plain)) for kind, each in changed.items()}
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.mean().to_frame("mean").T])


def ixi(trial: Trial) -> pd.DataFrame:
    """Volumes of the IXI heads against DLMUSE's, which training never sees."""
    theirs = pd.read_csv(trial.data / "tables/ixi_dlmuse_volumes.tsv", sep="\t", index_col=0)
    held_out, trained_on = (
        {path.parents[1].name: trial.outline(to_ras(load_image(path))) for path in ixi_heads(trial.data, held)}
        for held in (True, False)
    )
    rows = {}
    for group, found in {"held out": held_out, "trained on": trained_on, "all": held_out | trained_on}.items():
        for region in ("hippocampus", "amygdala", "entorhinal", "temporal-horn"):
            ours = pd.Series({name: total_volume(outlines, region) for name, outlines in found.items()})
            reference = theirs.filter(like=region.replace("-", "_")).sum(axis=1)[ours.index]
            rows[group, region] = {"r": ours.corr(reference), "ratio": (ours / reference).median()}
    return pd.DataFrame(rows).T


def spoiled_overlaps(trial: Trial, names: list[str]) -> pd.DataFrame:
    """True and predicted Dice in traced scans as they are, spoiled, and with the brain misplaced."""
    rows = []
    for name in names:
        image, truth = trial.traced(name)
        affine = find_brain(image)
        mask = np.isin(truth, list(HIPPOCAMPUS.labels.values()))
        faulty = {"none": image} | planting.faulty(image, mask, np.random.default_rng(0))
        found = {fault: trial.outline(each, affine) for fault, each in faulty.items()}
        for millimetres in (10, 20):
            misplaced = affine @ from_matvec(np.eye(3), millimetres * np.array([0, 0.6, 0.8]))
            found[f"misplaced {millimetres} mm"] = trial.outline(image, misplaced)
        rows += [{"fault": fault} | row for fault, each in found.items() for row in overlaps(each, image, truth)]
    return pd.DataFrame(rows)


def quality(trial: Trial) -> pd.DataFrame:
    """Planted in real scans: whether the predicted quality finds the hippocampal outlines that fail."""
    table = spoiled_overlaps(trial, PEOPLE).query("region == 'hippocampus'")
    failed = table["Dice"] < FAILED_DICE
    print(f"{failed.sum()} of {len(table)} fail; AUC {roc_auc_score(failed, -table['predicted']):.3f}")
    return table.groupby("fault", sort=False)[["Dice", "predicted"]].agg(["mean", "min", "max"])


FIGURES = {each.__name__: each for each in (dice, heads, rescans, phantoms, atrophy, scanners, quality, ixi)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--weights", type=Path, default=WEIGHTS, help="default: the package's")
    parser.add_argument("--only", nargs="+", choices=FIGURES, default=list(FIGURES))
    options = parser.parse_args()
    trial = Trial(options.data, options.weights)
    for name in options.only:
        print(f"\n{FIGURES[name].__doc__}")
        print(FIGURES[name](trial).round(3).to_string(), flush=True)
    print(f"\nMedian CPU seconds to outline a scan, given its pose: {np.median(trial.seconds):.2f}")


if __name__ == "__main__":
    main()
