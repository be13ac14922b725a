"""The method of feature files that hold a plain vector."""

from collections.abc import Sequence
from typing import ClassVar

from sklearn.base import BaseEstimator

from nipype_adsig.errors import InputError
from nipype_adsig.learning.encoders import Channels
from nipype_adsig.methods.base import Experiment, Method
from nipype_adsig.settings import Settings


class Vectors(Method):
    name: ClassVar = "vectors"
    paper_maps: ClassVar = ()

    def experiments(self, maps: Sequence[str], settings: Settings) -> list[Experiment]:
        raise InputError("the method vectors reads a lab's own feature files: use the CrossValidate interface")

    def estimator(self, experiment: Experiment, settings: Settings) -> BaseEstimator:
        return self.tuned(settings, [Channels(experiment.feature_columns)], keep=(1.0, 0.5, 0.2))
