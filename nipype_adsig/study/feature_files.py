"""Feature files that stand alone, for labs that wire the steps into their own pipelines."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.errors import InputError
from nipype_adsig.files import StrPath
from nipype_adsig.learning.encoders import Channels
from nipype_adsig.learning.tasks import DIAGNOSES, task_targets
from nipype_adsig.learning.vocabulary import BagOfWords, signature
from nipype_adsig.methods.base import Experiment, Method, channel_column
from nipype_adsig.methods.registry import load_method
from nipype_adsig.settings import Settings

RECIPE, SHAPED_VOCABULARY = "recipe", "shaped_vocabulary"


def read_arrays(path: StrPath) -> dict[str, np.ndarray]:
    with np.load(path) as archive:
        return dict(archive)


def extract_arrays(images: ScanImages, name: str, own_settings: dict[str, Any]) -> dict[str, np.ndarray]:
    """What the method extracts from the maps, fused, and the recipe that tells later steps what it is."""
    method, settings = load_method(name, own_settings), Settings(fusion=["feature"], roi=list(images.roi))  # type: ignore[arg-type]
    experiment = method.experiments(list(images.map_files), settings)[0]
    recipe = {
        "experiment": experiment.model_dump(),
        "settings": method.model_dump(mode="json"),
        "roi": settings.roi,
    }
    return {RECIPE: np.array(json.dumps(recipe))} | {
        channel_column(channel, key): array
        for channel in experiment.channels
        for key, array in method.extract(images, channel).items()
    }


def _descriptors(path: StrPath) -> np.ndarray:
    found = [array for key, array in read_arrays(path).items() if key.endswith(":features") and array.ndim == 2]
    if len(found) != 1:
        raise InputError(f"{path} does not hold one set of descriptors, as ExtractDescriptors writes")
    return found[0]


def _mark(descriptors: np.ndarray) -> str:
    return hashlib.sha256(descriptors.tobytes()).hexdigest()


def fit_vocabulary(files: Sequence[StrPath], n_words: int, seed: int) -> dict[str, np.ndarray]:
    scans = [_descriptors(file) for file in files]
    words = BagOfWords(n_words, random_state=seed).fit(scans).words_
    return {"words": words, "fitted_on": np.array([_mark(scan) for scan in scans])}


def encode_words(file: StrPath, vocabulary_file: StrPath) -> dict[str, np.ndarray]:
    descriptors, vocabulary = _descriptors(file), read_arrays(vocabulary_file)
    if descriptors.shape[1] != vocabulary["words"].shape[1]:
        raise InputError(f"{file} and {vocabulary_file} are of different descriptors or numbers of maps")
    shaped = np.array(_mark(descriptors) in vocabulary["fitted_on"])
    return {"features": signature(descriptors, vocabulary["words"]), SHAPED_VOCABULARY: shaped}


def _method_of(recipe: dict[str, Any]) -> Method:
    return load_method(recipe["experiment"]["method"], recipe["settings"])


def _extraction(recipe: dict[str, Any]) -> tuple[object, ...]:
    """What of a recipe shapes the features; settings of the estimator do not."""
    experiment = Experiment(**recipe["experiment"])
    return experiment.method, experiment.channels, recipe["roi"], _method_of(recipe).extraction_settings()


@dataclass
class FeatureSet:
    """Several scans' feature files. Those without a recipe hold a plain vector under ``features``."""

    X: pd.DataFrame
    recipe: dict[str, Any] | None

    @classmethod
    def read(cls, files: Sequence[StrPath]) -> "FeatureSet":
        scans = [read_arrays(file) for file in files]
        recipes = {str(scan.pop(RECIPE, "null")) for scan in scans}
        if len(recipes) > 1:
            raise InputError("the feature files were not all extracted with one method and one set of settings")
        columns = {key: np.fromiter((scan[key] for scan in scans), object, len(scans)) for key in scans[0]}
        return cls(pd.DataFrame(columns), json.loads(recipes.pop()))

    @property
    def method(self) -> Method:
        return _method_of(self.recipe) if self.recipe else Method()

    def suits(self, recipe: dict[str, Any] | None) -> bool:
        """Whether these features are what a classifier trained on those of ``recipe`` reads."""
        if not (recipe and self.recipe):
            return recipe == self.recipe
        return _extraction(recipe) == _extraction(self.recipe)

    def estimator(self, **options: Any) -> BaseEstimator:
        if self.recipe is None:
            return self.method.tuned(Settings(**options), [Channels(["features"])], keep=(1.0, 0.5, 0.2))
        if not self.method.extraction_settings().keys() <= self.recipe["settings"].keys():
            raise InputError(f"{self.method.name} now reads more of a scan than these files hold: extract them again")
        settings = Settings(roi=self.recipe["roi"], **options)
        return self.method.estimator(Experiment(**self.recipe["experiment"]), settings)

    def refuse_leak(self, people: Sequence[str]) -> None:
        if SHAPED_VOCABULARY in self.X and any(self.X[SHAPED_VOCABULARY]):
            raise InputError(
                "these histograms come from a vocabulary that was fitted on the same people, so the score would "
                "leak: cross-validate the descriptor files, and the vocabulary is fitted inside each fold"
            )
        features = self.X.filter(regex="features$").to_numpy()
        owners = pd.Series(list(people)).groupby(np.array(["".join(map(_mark, row)) for row in features])).unique()
        for shared in owners[owners.map(len) > 1]:
            raise InputError(f"{' and '.join(shared)} have identical features: is it one scan under two ids?")

    def for_task(
        self, task: str, diagnoses: Sequence[str], ids: Sequence[str]
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """The task's ``X``, class indices and people."""
        if not len(self.X) == len(diagnoses) == len(ids):
            raise InputError(f"{len(self.X)} feature files, {len(diagnoses)} diagnoses and {len(ids)} ids must pair up")
        if unknown := set(diagnoses) - set(DIAGNOSES):
            raise InputError(f"diagnosis {min(unknown)!r} is none of {', '.join(DIAGNOSES)}")
        y = task_targets(task, diagnoses)
        if len(set(y[y >= 0])) < len(task.split("-vs-")):
            raise InputError(f"{task}: a class has nobody in it")
        return self.X[y >= 0].reset_index(drop=True), y[y >= 0], np.array(ids)[y >= 0]
