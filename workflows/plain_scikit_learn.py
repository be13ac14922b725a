"""The descriptors and estimators without nipype, on T1 scans that share a space, one scan a person.

python plain_scikit_learn.py BIDS_DIR LABEL_IMAGE
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.descriptors.slices import describe_region
from nipype_adsig.learning.classifiers import KernelSVM
from nipype_adsig.learning.selection import FisherSelector
from nipype_adsig.learning.vocabulary import BagOfWords

if __name__ == "__main__":
    root, label_image = Path(sys.argv[1]), sys.argv[2]
    people = pd.read_csv(root / "participants.tsv", sep="\t")
    files = [next(root.glob(f"{person}/anat/*_T1w.nii.gz")) for person in people["participant_id"]]
    descriptors = [describe_region(ScanImages({"T1w": file}, label_image), ["T1w"])["features"] for file in files]

    # Everything that learns from the cohort is in the pipeline, so it is fitted inside each fold.
    pipeline = make_pipeline(BagOfWords(n_words=50), FisherSelector(keep=0.5), KernelSVM(gamma=0.3))
    scores = cross_val_score(pipeline, descriptors, people["diagnosis"] != "CN", cv=5, scoring="roc_auc")
    print(f"AUC {scores.mean():.2f}")
