"""The group stage against a plain scikit-learn Pipeline with GridSearchCV, and its memory on a large cohort.

python benchmarks/group_speed.py speed BIDS_DIR OUT_DIR [--roi-image FILE] [--folds 5] [--inner-folds 3]
python benchmarks/group_speed.py memory BIDS_DIR OUT_DIR [--copies 10]

Both use sift-bow with the dataset's maps fused, one thread, and the scans' work in OUT_DIR if it is there.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from sklearn.feature_selection import SelectPercentile
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from nipype_adsig.execution.runner import silence_nipype
from nipype_adsig.execution.scan_job import run_scan
from nipype_adsig.learning.evaluation import evaluate
from nipype_adsig.learning.metrics import fold_scores
from nipype_adsig.learning.search import inner_splits, named_classifier
from nipype_adsig.learning.vocabulary import BagOfWords
from nipype_adsig.settings import Settings
from nipype_adsig.study.cohort import assemble_cohort
from nipype_adsig.study.plan import plan_study
from nipype_adsig.study.records import Cohort
from nipype_adsig.study.task_data import TaskData


def plain_auc(data: TaskData, train: np.ndarray, test: np.ndarray) -> float:
    settings, descriptors = data.cohort.settings, data.X[data.experiment.feature_columns[0]].to_numpy()
    steps = {
        "words": BagOfWords(random_state=settings.seed),
        "scale": StandardScaler(),
        "select": SelectPercentile(),  # The F statistic ranks as the Fisher score does.
        "per_feature": FunctionTransformer(lambda X: X / np.sqrt(X.shape[1])),
        "svm": SVC(class_weight="balanced"),
    }
    grid = {f"svm__{name}": values for name, values in named_classifier("rbf-svm")["grid"].items()}
    grid["words__n_words"] = data.method.vocabulary_sizes
    grid["select__percentile"] = [100 * share for share in data.method.keep]
    inner = inner_splits(data.y[train], data.people[train], settings.inner_folds, settings.seed)
    search = GridSearchCV(Pipeline(list(steps.items())), grid, scoring="roc_auc", cv=inner)
    search.fit(descriptors[train], data.y[train])
    return roc_auc_score(data.y[test], search.decision_function(descriptors[test]))


def speed(cohort: Cohort) -> None:
    data = TaskData(cohort, cohort.tasks[0], cohort.experiments[0])
    splits, start = data.outer_splits(data.y, 0), time.process_time()
    ours = fold_scores(evaluate(data.estimator(), data.X, data.y, data.people, data.classes, splits), data.classes)
    middle = time.process_time()
    plain = [plain_auc(data, *split) for split in splits]
    seconds = middle - start, time.process_time() - middle
    for name, aucs, took in zip(("nipype_adsig", "GridSearchCV"), (ours["auc"], plain), seconds, strict=True):
        print(f"{name}: AUC {np.mean(aucs):.3f} (folds: {np.round(list(aucs), 2)}), {took:.1f} CPU s")
    print(f"{len(data.y)} people, {seconds[1] / seconds[0]:.0f} times as fast")


def memory(cohort: Cohort, copies: int) -> None:
    """Copies under new ids leak, so only the memory is reported."""
    members = [
        member.model_copy(update={"participant_id": f"{member.participant_id}x{copy}"})
        for copy in range(copies)
        for member in cohort.members
    ]
    data = TaskData(cohort.model_copy(update={"members": members}), cohort.tasks[0], cohort.experiments[0])
    evaluate(data.estimator(), data.X, data.y, data.people, data.classes, data.outer_splits(data.y, 0)[:1])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(data.y)} people, {data.experiment.name}: one outer fold peaks at {peak:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("bids_dir", type=Path)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("--roi-image")
    parser.add_argument("--folds", default=5)
    parser.add_argument("--inner-folds", default=3)
    parser.add_argument("--copies", type=int, default=10)
    given = parser.parse_args()
    task = "CN-vs-AD" if given.what == "speed" else "CN-vs-MCI-vs-AD"
    chosen = {name: getattr(given, name) for name in ("roi_image", "folds", "inner_folds")}
    options = Settings(method="sift-bow", fusion="feature", task=task, study="benchmark", **chosen)
    silence_nipype()
    plan = plan_study(given.bids_dir, given.out_dir, options)
    plan.derivatives.describe(plan.source_name, plan.synthetic)
    with threadpool_limits(1):
        people = assemble_cohort(plan, [run_scan(plan, scan, plan.extractions(), []) for scan in plan.scans])
        speed(people) if given.what == "speed" else memory(people, given.copies)
