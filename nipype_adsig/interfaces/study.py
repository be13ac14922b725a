"""The jobs of a study's graph.

Each keeps its results by their content and skips what is done, so nipype's own cache, which goes by file
dates and misses changed outputs, is switched off for them.
"""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, InputMultiObject, TraitedSpec, traits

from nipype_adsig.interfaces.base import InputSpec, Interface


def _statuses(files: list[str]) -> list[Any]:
    from nipype_adsig.study.records import ScanStatus

    return [ScanStatus.read(file) for file in files]


class _Job(Interface):
    _always_run = True


class ProcessScanInputSpec(InputSpec):
    context = traits.Str(mandatory=True, desc="JSON of the settings and the output folder")
    scan = traits.Str(mandatory=True, desc="JSON of the scan")
    extractions = traits.List(traits.Dict, usedefault=True, desc="method and channel of the features to extract")
    t1w_status_files = traits.List(File(exists=True), usedefault=True, desc="of the session's T1 scans")


class ProcessScanOutputSpec(TraitedSpec):
    status_file = File(exists=True, desc="JSON of what became of the scan, even if it is unusable")


class ProcessScan(_Job):
    """Run one scan's sub-workflow into the output folder, and extract its features."""

    input_spec = ProcessScanInputSpec
    output_spec = ProcessScanOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.dataset.scans import Scan
        from nipype_adsig.execution.scan_job import run_scan
        from nipype_adsig.study.records import Context, Extraction

        inputs = self.inputs
        context, scan = Context.model_validate_json(inputs.context), Scan.model_validate_json(inputs.scan)
        extractions = [Extraction(**fields) for fields in inputs.extractions]
        status = run_scan(context, scan, extractions, _statuses(inputs.t1w_status_files))
        return {"status_file": status.write(folder / "status.json")}


class ScansInputSpec(InputSpec):
    plan_file = File(exists=True, mandatory=True, desc="JSON of the plan")
    status_files = traits.List(File(exists=True), usedefault=True, desc="a status for each of the plan's scans")


class ReportOutputSpec(TraitedSpec):
    report_file = File(exists=True, desc="the HTML report")


class ReportScans(_Job):
    """Write quality.tsv, exclusions.tsv and the page of outlines."""

    input_spec = ScansInputSpec
    output_spec = ReportOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.study.cohort import require_finished
        from nipype_adsig.study.overview import write_overview
        from nipype_adsig.study.records import Plan

        statuses = _statuses(self.inputs.status_files)
        report = write_overview(Plan.read(self.inputs.plan_file), statuses)
        require_finished(statuses)
        return {"report_file": report}


class AssembleCohortOutputSpec(TraitedSpec):
    cohort_file = File(exists=True, desc="JSON of who is in the study")


class AssembleCohort(_Job):
    """Choose each person's scans, or stop the study if too many are unusable."""

    input_spec = ScansInputSpec
    output_spec = AssembleCohortOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.errors import InputError, JobError
        from nipype_adsig.study.cohort import assemble_cohort
        from nipype_adsig.study.overview import write_overview
        from nipype_adsig.study.records import Plan

        plan, statuses = Plan.read(self.inputs.plan_file), _statuses(self.inputs.status_files)
        try:
            cohort = assemble_cohort(plan, statuses)
        except (InputError, JobError):
            write_overview(plan, statuses)  # So that the user can see what stopped it.
            raise
        return {"cohort_file": cohort.write(folder / "cohort.json")}


class CohortInputSpec(InputSpec):
    cohort_file = File(exists=True, mandatory=True, desc="from AssembleCohort")


class EvaluateInputSpec(CohortInputSpec):
    job = traits.Dict(mandatory=True, desc="experiment, task, validation and rounds")


class FilesOutputSpec(TraitedSpec):
    out_files = traits.List(traits.Str, desc="the results; none if the cohort no longer allows the task")


class Evaluate(_Job):
    """Some of the outer folds of one experiment on one task."""

    input_spec = EvaluateInputSpec
    output_spec = FilesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.study.evaluation_jobs import EvaluationJob, run_evaluation
        from nipype_adsig.study.records import Cohort

        return {"out_files": run_evaluation(Cohort.read(self.inputs.cohort_file), EvaluationJob(**self.inputs.job))}


class FitModelInputSpec(CohortInputSpec):
    experiment = traits.Str(mandatory=True, desc="the experiment's name")
    task = traits.Str(mandatory=True, desc="the task")


class FitModel(_Job):
    """Refit one experiment on all its training people, and explain the model."""

    input_spec = FitModelInputSpec
    output_spec = FilesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.study.models import fit_model
        from nipype_adsig.study.records import Cohort

        return {"out_files": fit_model(Cohort.read(self.inputs.cohort_file), self.inputs.experiment, self.inputs.task)}


class PublishStudyInputSpec(CohortInputSpec):
    prediction_files = InputMultiObject(File(exists=True), mandatory=True, desc="from Evaluate")
    model_folders = InputMultiObject(Directory(exists=True), mandatory=True, desc="from FitModel")


class PublishStudy(_Job):
    """Score the predictions, and write the study's folder and report."""

    input_spec = PublishStudyInputSpec
    output_spec = ReportOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.study.publishing import publish_study
        from nipype_adsig.study.records import Cohort

        cohort = Cohort.read(self.inputs.cohort_file)
        return {"report_file": publish_study(cohort, self.inputs.prediction_files, self.inputs.model_folders)}


class PredictPeopleInputSpec(ScansInputSpec):
    model_file = File(exists=True, mandatory=True, desc="a study's .adsig file")


class PredictionsOutputSpec(TraitedSpec):
    predictions_file = File(exists=True, desc="TSV with a row a visit: class, probabilities and flags")


class PredictPeople(_Job):
    """Apply a model to scans that were processed for it."""

    input_spec = PredictPeopleInputSpec
    output_spec = PredictionsOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.study.prediction import predict_people
        from nipype_adsig.study.records import Plan

        plan, statuses = Plan.read(self.inputs.plan_file), _statuses(self.inputs.status_files)
        return {"predictions_file": predict_people(Path(self.inputs.model_file), plan, statuses)}
