"""Interfaces that cross-validate, train and apply a classifier on feature files."""

from pathlib import Path
from typing import Any, get_args

from nipype.interfaces.base import File, InputMultiObject, TraitedSpec, traits

from nipype_adsig.errors import InputError
from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.settings import Classifier, Task

_OPTIONS = ("classifier", "inner_folds", "seed")


class _FeaturesInputSpec(InputSpec):
    features_files = InputMultiObject(
        File(exists=True),
        mandatory=True,
        desc="a file a scan: from ExtractFeatures, ExtractDescriptors or EncodeWords, "
        "or any .npz with a vector under 'features'",
    )
    participant_ids = traits.List(traits.Str, mandatory=True, desc="each file's person; one may repeat")


class TrainClassifierInputSpec(_FeaturesInputSpec):
    diagnoses = traits.List(traits.Str, mandatory=True, desc="CN, MCI or AD for each file")
    task = traits.Enum(*get_args(Task), usedefault=True, desc="the later class is the positive one")
    classifier = traits.Enum(*get_args(Classifier), desc="in place of the method's own")
    inner_folds = traits.Range(low=2, value=5, usedefault=True, desc="folds in which settings are searched")
    seed = traits.Int(0, usedefault=True, desc="seed of the folds and estimators")


class CrossValidateInputSpec(TrainClassifierInputSpec):
    folds = traits.Range(low=2, value=10, usedefault=True, desc="outer folds")
    repeats = traits.Range(low=1, value=5, usedefault=True, desc="repeats of the outer folds")


class ClassifyOutputSpec(TraitedSpec):
    predictions_file = File(exists=True, desc="TSV of predicted classes and probabilities")


class CrossValidateOutputSpec(ClassifyOutputSpec):
    metrics_file = File(exists=True, desc="TSV of scores, with spread over folds and 95% intervals")


class CrossValidate(Interface):
    """Repeated, stratified, nested cross-validation by person; vocabularies are fitted inside the folds."""

    input_spec = CrossValidateInputSpec
    output_spec = CrossValidateOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        import pandas as pd

        from nipype_adsig.dataset.tables import write_table
        from nipype_adsig.learning.evaluation import cross_validate
        from nipype_adsig.learning.metrics import summarize
        from nipype_adsig.learning.splits import smallest_class
        from nipype_adsig.learning.tasks import task_classes
        from nipype_adsig.study.feature_files import FeatureSet

        inputs, classes = self.inputs, task_classes(self.inputs.task)
        features = FeatureSet.read(inputs.features_files)
        X, y, people = features.for_task(inputs.task, inputs.diagnoses, inputs.participant_ids)
        features.refuse_leak(inputs.participant_ids)
        if (smallest := smallest_class(y, people)) < inputs.folds:
            raise InputError(f"{inputs.task}: a class has {smallest} people, too few for {inputs.folds} folds")
        estimator = features.estimator(**{k: v for k, v in inputs.get_traitsfree().items() if k in _OPTIONS})
        table = cross_validate(estimator, X, y, people, classes, inputs.folds, inputs.repeats, inputs.seed)
        metrics = pd.DataFrame([{"task": inputs.task} | summarize(table, classes)])
        return {
            "predictions_file": write_table(folder / "predictions.tsv", table.drop(columns=["row", "fit_seconds"])),
            "metrics_file": write_table(folder / "metrics.tsv", metrics),
        }


class TrainClassifierOutputSpec(TraitedSpec):
    classifier_file = File(exists=True, desc="the fitted estimator as plain arrays, for Classify")


class TrainClassifier(Interface):
    """Tune and fit the features' own method on all the files given."""

    input_spec = TrainClassifierInputSpec
    output_spec = TrainClassifierOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.learning.evaluation import fit_fresh
        from nipype_adsig.learning.model_file import write_model
        from nipype_adsig.study.feature_files import FeatureSet

        inputs, features = self.inputs, FeatureSet.read(self.inputs.features_files)
        estimator = features.estimator(**{k: v for k, v in inputs.get_traitsfree().items() if k in _OPTIONS})
        fitted = fit_fresh(estimator, *features.for_task(inputs.task, inputs.diagnoses, inputs.participant_ids))
        about, extra = {"task": inputs.task, "recipe": features.recipe}, features.method.estimator_classes
        return {"classifier_file": write_model(folder / "classifier.adsig", about, {"estimator": fitted}, extra)}


class ClassifyInputSpec(_FeaturesInputSpec):
    classifier_file = File(exists=True, mandatory=True, desc="from TrainClassifier")


class Classify(Interface):
    """Apply a trained classifier to feature files of the kind that it was trained on."""

    input_spec = ClassifyInputSpec
    output_spec = ClassifyOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.dataset.tables import write_table
        from nipype_adsig.learning.evaluation import predict_rows
        from nipype_adsig.learning.model_file import read_model
        from nipype_adsig.learning.tasks import task_classes
        from nipype_adsig.study.feature_files import FeatureSet

        features, file = FeatureSet.read(self.inputs.features_files), self.inputs.classifier_file
        about, content = read_model(file, lambda about: features.method.estimator_classes)
        if "recipe" not in about or not features.suits(about["recipe"]):
            raise InputError(f"{file} was not trained by TrainClassifier on features extracted like these")
        table = predict_rows(content["estimator"], features.X, task_classes(about["task"]))
        table.insert(0, "participant_id", list(self.inputs.participant_ids))
        return {"predictions_file": write_table(folder / "predictions.tsv", table)}
