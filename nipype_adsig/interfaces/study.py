"""The jobs of a study's graph.

Each keeps its results by their content and skips what is done, so nipype's own cache, which goes by file
dates and misses changed outputs, is switched off for them.
"""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import DynamicTraitedSpec, File, TraitedSpec, traits
from nipype.interfaces.io import add_traits

from nipype_adsig.execution.allocation import one_thread
from nipype_adsig.interfaces.base import InputSpec, Interface


class _Job(Interface):
    _always_run = True

    def _run_interface(self, runtime: Any) -> Any:
        with one_thread():
            return super()._run_interface(runtime)


class GatherInputSpec(DynamicTraitedSpec, InputSpec):
    finished = traits.List(traits.Str, usedefault=True, desc="what the jobs that need not run again would give")


class _Gathering(_Job):
    """Takes any number of earlier jobs' outputs itself: a Merge node would be a job of its own in a SLURM graph."""

    def add_inputs(self, count: int) -> list[str]:
        names = [f"in{number}" for number in range(count)]
        add_traits(self.inputs, names)
        return names

    def _gathered(self) -> list[Any]:
        return [value for name, value in self.inputs.get().items() if name.removeprefix("in").isdecimal()]

    def _statuses(self) -> list[Any]:
        from nipype_adsig.study.records import ScanStatus

        return [*map(ScanStatus.model_validate_json, self.inputs.finished), *map(ScanStatus.read, self._gathered())]

    def _plan_and_statuses(self) -> tuple[Any, list[Any]]:
        """The statuses are in the plan's order, whichever were finished before."""
        from nipype_adsig.study.records import Plan

        plan, statuses = Plan.read(self.inputs.plan_file), {status.scan.key: status for status in self._statuses()}
        return plan, [statuses[scan.key] for scan in plan.scans]


class ProcessScanInputSpec(GatherInputSpec):
    context = traits.Str(mandatory=True, desc="JSON of the settings and the output folder")
    scan = traits.Str(mandatory=True, desc="JSON of the scan")
    extractions = traits.List(traits.Dict, usedefault=True, desc="method and channel of the features to extract")


class ProcessScanOutputSpec(TraitedSpec):
    status_file = File(exists=True, desc="JSON of what became of the scan, even if it is unusable")


class ProcessScan(_Gathering):
    """Run one scan's sub-workflow into the output folder, and extract its features; gathers its T1 scans."""

    input_spec = ProcessScanInputSpec
    output_spec = ProcessScanOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.dataset.scans import Scan
        from nipype_adsig.execution.scan_job import run_scan
        from nipype_adsig.study.records import Context, Extraction

        inputs = self.inputs
        context, scan = Context.model_validate_json(inputs.context), Scan.model_validate_json(inputs.scan)
        extractions = [Extraction(**fields) for fields in inputs.extractions]
        status = run_scan(context, scan, extractions, self._statuses())
        return {"status_file": status.write(folder / "status.json")}


class ScansInputSpec(GatherInputSpec):
    plan_file = File(exists=True, mandatory=True, desc="JSON of the plan")


class ReportOutputSpec(TraitedSpec):
    report_file = File(exists=True, desc="the HTML report")


class ReportScans(_Gathering):
    """Write quality.tsv, exclusions.tsv and the page of outlines."""

    input_spec = ScansInputSpec
    output_spec = ReportOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.execution.summaries import sole_writer
        from nipype_adsig.study.cohort import require_finished
        from nipype_adsig.study.overview import write_overview

        plan, statuses = self._plan_and_statuses()
        with sole_writer(plan):
            report = write_overview(plan, statuses)
        require_finished(statuses)
        return {"report_file": report}


class AssembleCohortOutputSpec(TraitedSpec):
    cohort_file = File(exists=True, desc="JSON of who is in the study")


class AssembleCohort(_Gathering):
    """Choose each person's scans, or stop the study if too many are unusable."""

    input_spec = ScansInputSpec
    output_spec = AssembleCohortOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.execution.summaries import cohort_or_overview

        return {"cohort_file": cohort_or_overview(*self._plan_and_statuses()).write(folder / "cohort.json")}


class CohortInputSpec(InputSpec):
    cohort_file = File(exists=True, mandatory=True, desc="from AssembleCohort")


class FitInputSpec(CohortInputSpec):
    job = traits.Dict(mandatory=True, desc="experiment and task; to evaluate, also validation and rounds")


class FilesOutputSpec(TraitedSpec):
    out_files = traits.List(traits.Str, desc="the results; none if the cohort no longer allows the task")


class Evaluate(_Job):
    """Some of the outer folds of one experiment on one task."""

    input_spec = FitInputSpec
    output_spec = FilesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.execution.finished import FitReceipts
        from nipype_adsig.study.evaluation_jobs import EvaluationJob, run_evaluation
        from nipype_adsig.study.records import Cohort

        cohort, job = Cohort.read(self.inputs.cohort_file), dict(self.inputs.job)
        return {"out_files": FitReceipts(cohort).run(job, lambda: run_evaluation(cohort, EvaluationJob(**job)))}


class FitModel(_Job):
    """Refit one experiment on all its training people, and explain the model."""

    input_spec = FitInputSpec
    output_spec = FilesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.execution.finished import FitReceipts
        from nipype_adsig.study.models import fit_model
        from nipype_adsig.study.records import Cohort

        cohort, job = Cohort.read(self.inputs.cohort_file), dict(self.inputs.job)
        return {"out_files": FitReceipts(cohort).run(job, lambda: fit_model(cohort, job["experiment"], job["task"]))}


class PublishStudyInputSpec(GatherInputSpec):
    cohort_file = File(exists=True, mandatory=True, desc="from AssembleCohort")


class PublishStudy(_Gathering):
    """Gather the predictions and the models' folders, and write the study's folder and report."""

    input_spec = PublishStudyInputSpec
    output_spec = ReportOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.execution.summaries import sole_writer
        from nipype_adsig.study.provenance import refuse_replacing
        from nipype_adsig.study.publishing import publish_study
        from nipype_adsig.study.records import Cohort

        cohort = Cohort.read(self.inputs.cohort_file)
        paths = sorted([*self.inputs.finished, *(path for paths in self._gathered() for path in paths)])
        folders = [path for path in paths if Path(path).is_dir()]
        with sole_writer(cohort):
            refuse_replacing(cohort)  # Another study may have finished there meanwhile.
            return {"report_file": publish_study(cohort, [path for path in paths if path not in folders], folders)}


class PredictPeopleInputSpec(ScansInputSpec):
    model_file = File(exists=True, mandatory=True, desc="a study's .adsig file")


class PredictionsOutputSpec(TraitedSpec):
    predictions_file = File(exists=True, desc="TSV with a row a visit: class, probabilities and flags")


class PredictPeople(_Gathering):
    """Apply a model to scans that were processed for it."""

    input_spec = PredictPeopleInputSpec
    output_spec = PredictionsOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.execution.summaries import sole_writer
        from nipype_adsig.study.prediction import predict_people

        plan, statuses = self._plan_and_statuses()
        with sole_writer(plan):
            return {"predictions_file": predict_people(Path(self.inputs.model_file), plan, statuses)}
