"""Interfaces that cross-validate, train and apply a classifier, on a lab's feature files or a study's cohort."""

import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from nipype.interfaces.base import File, InputMultiObject, TraitedSpec, isdefined, traits

from nipype_adsig.core.estimator_text import classifier_text, code_versions
from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.settings import Settings, load_settings

if TYPE_CHECKING:
    from nipype_adsig.study.evaluation.fits import Fits
    from nipype_adsig.study.planning.feature_files import FeatureFiles
    from nipype_adsig.study.records import Cohort

DEFAULT_TASK = "CN-vs-AD"


class _FeaturesInputSpec(InputSpec):
    features_files = InputMultiObject(
        File(exists=True, resolve=True),
        mandatory=True,
        xor=["cohort_file"],
        desc="a file a scan: from ExtractFeatures, ExtractDescriptors or EncodeWords, "
        "or any .npz with a vector under 'features'",
    )
    participant_ids = traits.List(
        traits.Str, mandatory=True, xor=["cohort_file"], desc="each file's person; one may repeat"
    )
    session_ids = traits.List(traits.Str, usedefault=True, desc="each file's session, if the table has visits")
    table_file = File(exists=True, resolve=True, desc="ages, sites, diagnoses and the like, read as --labels is")
    options = traits.Dict(traits.Str, usedefault=True, desc="further options of a study, such as label_column")
    cohort_file = File(exists=True, desc="from init_cohort_wf, in place of the feature files and all the options")
    fits = traits.List(
        traits.Dict,
        requires=["cohort_file"],
        desc="do only these, of one task or several: dicts of experiment, task, kind, rounds and fold",
    )
    share = traits.Tuple(
        traits.Int, traits.Int, requires=["cohort_file"], desc="(i, n): do only every nth fit, from the ith"
    )


class _StoredOutputSpec(TraitedSpec):
    stored_files = traits.List(File(exists=True), desc="with cohort_file, the results in the study's work folder")


class _Learning(Interface):
    # The kinds of a study's fits that are this interface's.
    kinds: ClassVar[tuple[str, ...]]

    def _run_fits(self, fits: "Fits") -> list[str]:
        """Do this node's part of a cohort's fits, and return their files in the store."""
        from nipype_adsig.study.evaluation.jobs import FitJob, fit_jobs

        jobs = [FitJob(**fields) for fields in self.inputs.fits] if self.inputs.fits else fit_jobs(fits.cohort)
        own = [job for job in jobs if job.kind in self.kinds]
        first, step = self.inputs.share or (0, 1)
        return [str(file) for job in own[first::step] for file in fits.run(job)]

    def _given_fits(self) -> "Fits | None":
        from nipype_adsig.study.evaluation.fits import read_fits

        return read_fits(self.inputs.cohort_file) if self.inputs.cohort_file else None


def _feature_files(inputs: Any, folder: Path, keep_impossible: bool = False) -> "FeatureFiles":
    from nipype_adsig.study.planning.feature_files import FeatureFiles
    from nipype_adsig.tables.cleaning import KeepImpossible

    given = inputs.get_traitsfree()
    options = {name: value for name, value in given.items() if name in Settings.model_fields}
    options |= given["options"]
    if any(map(options.get, ("outcome", "conversion", "time_to_event"))) and options.get("task") == DEFAULT_TASK:
        del options["task"]
    settings = load_settings(**options | {"labels": given.get("table_file")})
    if keep_impossible:
        settings = KeepImpossible(**dict(settings))
    files, people, sessions = given["features_files"], given["participant_ids"], given["session_ids"]
    diagnoses, outcomes = given.get("diagnoses", []), given.get("outcome_values", [])
    return FeatureFiles(files, people, sessions, diagnoses, settings, folder, outcomes)


def _write_exclusions(cohort: "Cohort", folder: Path) -> str:
    from nipype_adsig.report.pages.overview import exclusion_table
    from nipype_adsig.tables.io import write_table

    return write_table(folder / "exclusions.tsv", exclusion_table(cohort.exclusions))


class TrainClassifierInputSpec(_FeaturesInputSpec):
    diagnoses = traits.List(traits.Str, desc="each file's diagnosis (default: from table_file)")
    task = traits.Str(DEFAULT_TASK, usedefault=True, desc="as --task: any classes; the last is the positive one")
    outcome = traits.Str(desc="predict this number in place of a class: table_file's column, or outcome_values' name")
    outcome_values = traits.List(traits.Float, desc="each file's outcome (default: from table_file)")
    conversion = traits.List(traits.Str, minlen=2, maxlen=2, desc="as --conversion, from table_file's visits")
    time_to_event = traits.List(traits.Str, minlen=2, maxlen=2, desc="as --time-to-event, from table_file's visits")
    horizon_months = traits.Int(desc="as --horizon-months")
    covariates = InputMultiObject(traits.Str, desc="as --covariates (default: age, where table_file gives it)")
    harmonize = traits.Str(desc="as --harmonize (default: table_file's sites; none turns it off)")
    family_column = traits.Str(desc="as --family-column: table_file's column of families, which stay in one fold")
    classifier = traits.Any(
        nohash=True, desc="in place of the method's own: as --classifier, or a scikit-learn estimator"
    )
    inner_folds = traits.Range(low=2, value=5, usedefault=True, desc="folds in which settings are searched")
    seed = traits.Int(0, usedefault=True, desc="seed of the folds and estimators")

    def _hidden_inputs(self) -> object:
        if not isdefined(self.classifier):
            return None
        text = classifier_text(self.classifier)  # An estimator's repr is cut short, and may hold addresses.
        return text, code_versions(text)


class CrossValidateInputSpec(TrainClassifierInputSpec):
    validation = traits.Enum("k-fold", "site", "monte-carlo", usedefault=True, desc="as --validation")
    site_column = traits.Str(desc="table_file's column of sites (default: that of harmonize, else site)")
    folds = traits.Range(low=2, value=10, usedefault=True, desc="outer folds")
    repeats = traits.Range(low=1, value=5, usedefault=True, desc="repeats of the outer folds")


class CrossValidateOutputSpec(_StoredOutputSpec):
    predictions_file = File(exists=True, desc="TSV of predicted classes and probabilities, or numbers")
    metrics_file = File(exists=True, desc="TSV of scores, with spread over folds and 95% intervals")
    exclusions_file = File(exists=True, desc="TSV of the people who were left out, and why")


class CrossValidate(_Learning):
    """Nested cross-validation by person, with the folds, corrections and intervals of ``adsig run``.

    Examples
    --------
    >>> validate = CrossValidate(task="CN-vs-MCI+AD", covariates=["age", "sex"], harmonize="site")
    >>> validate.inputs.validation = "site"
    """

    input_spec = CrossValidateInputSpec
    output_spec = CrossValidateOutputSpec
    kinds = ("cv", "shuffled")

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.study.evaluation.fits import Fits
        from nipype_adsig.study.evaluation.results import collect_scores
        from nipype_adsig.tables.io import write_table

        fits = self._given_fits()
        if fits is None:
            features = _feature_files(self.inputs, folder)
            features.refuse_leak()
            fits = Fits(features.cohort())
        stored = self._run_fits(fits)
        if self.inputs.fits or self.inputs.share:  # Some of the folds have no score.
            return {"stored_files": stored}
        scores = collect_scores(fits)
        return {
            "stored_files": stored,
            "predictions_file": write_table(folder / "predictions.tsv", scores.predictions()),
            "metrics_file": write_table(folder / "metrics.tsv", scores.metrics),
            "exclusions_file": _write_exclusions(fits.cohort, folder),
        }


class TrainClassifierOutputSpec(_StoredOutputSpec):
    classifier_file = File(exists=True, desc="the model, for Classify, load_model or adsig predict")
    people_file = File(exists=True, desc="hashes by which its training people are recognised, if it lies beside it")
    exclusions_file = File(exists=True, desc="TSV of the people who were left out, and why")


class TrainClassifier(_Learning):
    """Fit the features' own method on all the files given, as a study fits its saved models.

    Examples
    --------
    >>> train = TrainClassifier(participant_ids=["sub-01", "sub-02"], diagnoses=["CN", "AD"])
    """

    input_spec = TrainClassifierInputSpec
    output_spec = TrainClassifierOutputSpec
    kinds = ("model",)

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.report.card import complete_model, training_card
        from nipype_adsig.study.evaluation.task_data import TaskData
        from nipype_adsig.study.models.model import train_model

        if fits := self._given_fits():
            return {"stored_files": self._run_fits(fits)}
        features = _feature_files(self.inputs, folder)
        cohort = features.cohort(validated=False)
        data = TaskData(cohort, cohort.tasks[0], cohort.experiments[0])
        file = folder / "classifier.adsig"
        saved = train_model(data).save(file)
        people_file = complete_model(file, data, data.experiment, training_card(data))
        return {
            "classifier_file": saved,
            "people_file": people_file,
            "exclusions_file": _write_exclusions(cohort, folder),
        }


class ClassifyInputSpec(_FeaturesInputSpec):
    classifier_file = File(
        exists=True, mandatory=True, xor=["fits", "share"], desc="from TrainClassifier, or a study's model"
    )
    stored_files = traits.List(File(exists=True), desc="from TrainClassifier, whose models score a cohort's test set")


class ClassifyOutputSpec(_StoredOutputSpec):
    predictions_file = File(exists=True, desc="TSV of predicted classes and probabilities, or numbers")
    answers_file = File(exists=True, desc="with cohort_file, a pickle of the same for the node that writes the pages")


class Classify(_Learning):
    """Apply a model to feature files of the kind that it was trained on, with the checks of ``adsig predict``.

    Examples
    --------
    >>> classify = Classify(participant_ids=["sub-03"])
    """

    input_spec = ClassifyInputSpec
    output_spec = ClassifyOutputSpec
    kinds = ("external",)

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.study.models.classifying import classify
        from nipype_adsig.study.models.model import load_model
        from nipype_adsig.tables.io import write_table

        fits = self._given_fits()
        if fits and not self.inputs.classifier_file:
            return {"stored_files": self._run_fits(fits)}
        model = load_model(self.inputs.classifier_file)
        cohort = fits.cohort if fits else _feature_files(self.inputs, folder, keep_impossible=True).visits_for(model)
        table, incomparable = classify(model, cohort, cohort.members)
        outputs = {"predictions_file": write_table(folder / "predictions.tsv", table)}
        if self.inputs.cohort_file:
            answers = folder / "answers.pickle"
            answers.write_bytes(pickle.dumps((cohort, table, incomparable)))
            outputs["answers_file"] = str(answers)
        return outputs
