"""How alike new people's probabilities are, when the same people train a method with different seeds.

    python benchmarks/steadiness.py BIDS_DIR OUT_DIR [--roi-image FILE] [--task CN-vs-MCI+AD] [--seeds 4]

Every third person is new. The scans' work in OUT_DIR is used if it is there. The exit status is 1 if a method with
its default settings falls under 0.95 for any two seeds.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from nipype_adsig.execution.worker import nipype_silenced
from nipype_adsig.learning.evaluation import fit_fresh
from nipype_adsig.settings import Settings
from nipype_adsig.study.cohort.assembly import assemble_cohort
from nipype_adsig.study.evaluation.task_data import TaskData
from nipype_adsig.study.plan import plan_study
from nipype_adsig.workflows.jobs.extraction import run_scan

METHODS = ["sift-bow", "surf-bow", "ensemble"]
LEAST = 0.95


def agreements(data: TaskData, seeds: int, **own: int) -> np.ndarray:
    """The correlation of each two seeds, with the method's ``own`` settings changed."""
    method, new = data.method.model_copy(update=own), np.arange(len(data.y)) % 3 == 2
    probabilities = []
    for seed in range(seeds):
        estimator = method.estimator(data.experiment, data.settings.model_copy(update={"seed": seed}))
        fitted = fit_fresh(estimator, data.X[~new], data.y[~new], data.people[~new])
        probabilities.append(fitted.predict_proba(data.X[new])[:, -1])
    return np.corrcoef(probabilities)[np.triu_indices(seeds, 1)]


@nipype_silenced()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bids_dir", type=Path)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("--roi-image")
    parser.add_argument("--task", default="CN-vs-MCI+AD")
    parser.add_argument("--seeds", type=int, default=4)
    given = parser.parse_args()
    options = Settings(method=METHODS, task=given.task, roi_image=given.roi_image, study="benchmark")
    plan = plan_study(given.bids_dir, given.out_dir, options)
    plan.derivatives.describe(plan.provenance.source_name, plan.synthetic)
    cohort = assemble_cohort(plan, [run_scan(plan, scan, plan.extractions(), []) for scan in plan.scans])
    lowest = []
    for experiment in (e for e in cohort.experiments if e.method in METHODS):
        data = TaskData(cohort, given.task, experiment)
        usual, single = agreements(data, given.seeds), agreements(data, given.seeds, vocabularies=1)
        for title, found in (("default", usual), ("one vocabulary", single)):
            print(f"{experiment.name:14} {title:15} mean {found.mean():.3f}, lowest {found.min():.3f}")
        lowest.append(usual.min())
    return int(min(lowest) < LEAST)


if __name__ == "__main__":
    sys.exit(main())
