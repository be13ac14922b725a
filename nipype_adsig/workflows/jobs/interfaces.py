"""The jobs that a study's graph has beside the public interfaces: planning, the scans, the cohort and the report.

Each keeps its results by their content and skips what is done, so nipype's own cache, which goes by file
dates and misses changed outputs, is switched off for them.
"""

import pickle
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, DynamicTraitedSpec, File, InputMultiObject, TraitedSpec, traits
from nipype.interfaces.io import add_traits

from nipype_adsig.core.estimator_text import accept_unnamed_parts
from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.report.pages.overview import cohort_or_overview, refuse_early, sole_writer, write_overview
from nipype_adsig.study.cohort.assembly import require_finished
from nipype_adsig.study.provenance import refuse_replacing
from nipype_adsig.study.records import Cohort, Plan, ScanStatus
from nipype_adsig.study.request import Request
from nipype_adsig.workflows.backends import settle_backend
from nipype_adsig.workflows.jobs.extraction import ScanWork, run_scan, run_share

PLAN_OPTIONS = ("labels", "derivatives", "roi_image", "exclude")


class JobInputSpec(DynamicTraitedSpec, InputSpec):
    in_file = File(exists=True, desc="the plan, the cohort once that is chosen, or a model's answers")
    finished = traits.List(traits.Str, usedefault=True, desc="JSON of the statuses of scans that need no job")
    work = traits.Str(desc="JSON of the one thing to do")
    share = traits.Tuple(traits.Int, traits.Int, desc="or which of how many equal shares of the plan's work")


class JobOutputSpec(TraitedSpec):
    out_file = File(exists=True, desc="the one result")
    status_files = traits.List(File(exists=True), desc="JSON of what became of each scan, even if it is unusable")


class Job(Interface):
    """Takes any number of earlier jobs' outputs itself: a Merge node would be a job of its own in a SLURM graph."""

    input_spec: type[InputSpec] = JobInputSpec
    output_spec = JobOutputSpec
    _always_run = True

    def add_inputs(self, count: int) -> list[str]:
        names = [f"in{number}" for number in range(count)]
        add_traits(self.inputs, names)
        return names

    def _statuses(self) -> list[ScanStatus]:
        gathered = (files for name, files in self.inputs.get().items() if name.removeprefix("in").isdecimal())
        read = (ScanStatus.read(file) for files in gathered for file in files)
        return [*map(ScanStatus.model_validate_json, self.inputs.finished), *read]

    def _plan_and_statuses(self) -> tuple[Plan, list[ScanStatus]]:
        """The statuses are in the plan's order, whichever were finished before."""
        plan = Plan.read(self.inputs.in_file)
        statuses = {status.scan.key: status for status in self._statuses()}
        return plan, [statuses[scan.key] for scan in plan.scans]


class MakePlanInputSpec(InputSpec):
    request = traits.Str(mandatory=True, desc="JSON of what is asked for")
    plan = traits.Str(desc="JSON of its plan, which holds unless a further input is given")
    estimator_parts = traits.Dict(usedefault=True, desc="pickles of what the text of the classifier cannot name")
    bids_dir = Directory(exists=True, resolve=True, desc="in place of the request's dataset")
    table = File(exists=True, resolve=True, desc="in place of the request's table of features")
    labels = File(exists=True, resolve=True, desc="as --labels")
    derivatives = InputMultiObject(Directory(exists=True, resolve=True), desc="as --derivatives")
    roi_image = File(exists=True, resolve=True, desc="as --roi-image")
    exclude = File(exists=True, resolve=True, desc="as --exclude")


class MakePlan(Job):
    """Read the inputs, which a lab's own nodes may only just have made, and refuse what can be refused."""

    input_spec = MakePlanInputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        accept_unnamed_parts(self.inputs.estimator_parts)
        given = self.inputs.get_traitsfree()
        request = Request.model_validate_json(self.inputs.request)
        options = {name: given[name] for name in PLAN_OPTIONS if name in given}
        if source := given.get("bids_dir") or given.get("table"):
            request.source = Path(source)
            request.table_text = None
        if "plan" in given and not (options or source):
            plan = Plan.model_validate_json(given["plan"])
        else:
            request.settings = type(request.settings)(**request.settings.model_dump(exclude_unset=True) | options)
            plan = request.plan()
        settle_backend(plan)
        refuse_early(plan)
        plan.start_output()
        return {"out_file": plan.write(folder / "plan.json")}


class ProcessScans(Job):
    """Preprocess scans into the output folder, and extract their features."""

    def _compute(self, folder: Path) -> dict[str, Any]:
        if self.inputs.work:
            work = ScanWork.model_validate_json(self.inputs.work)
            statuses = [run_scan(work, work.scan, work.extractions, self._statuses())]
        else:
            statuses = run_share(Plan.read(self.inputs.in_file), *self.inputs.share)
        return {"status_files": [status.write(folder / f"{n}.json") for n, status in enumerate(statuses)]}


class ReportScans(Job):
    """Write the tables that cover every scan, and the page of outlines."""

    def _compute(self, folder: Path) -> dict[str, Any]:
        plan, statuses = self._plan_and_statuses()
        with sole_writer(plan):
            report = write_overview(plan, statuses)
        require_finished(statuses)
        return {"out_file": report}


class AssembleCohort(Job):
    """Choose each person's scans, or stop the study if too many are unusable."""

    def _compute(self, folder: Path) -> dict[str, Any]:
        return {"out_file": cohort_or_overview(*self._plan_and_statuses()).write(folder / "cohort.json")}


class PublishStudy(Job):
    """Write the study's folder and report from the store."""

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.report.publishing import publish_study

        cohort = Cohort.read(self.inputs.in_file)
        with sole_writer(cohort):
            refuse_replacing(cohort)  # Another study may have finished there meanwhile.
            return {"out_file": publish_study(cohort)}


class ListVisits(Job):
    """Find the visits that a model can be applied to."""

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.report.pages.predictions import usable_or_withdrawn

        plan, statuses = self._plan_and_statuses()
        with sole_writer(plan):
            return {"out_file": usable_or_withdrawn(plan, statuses).write(folder / "cohort.json")}


class PublishPredictions(Job):
    """Write the table and pages of what Classify answered."""

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.report.pages.predictions import publish_predictions

        cohort, table, incomparable = pickle.loads(Path(self.inputs.in_file).read_bytes())
        with sole_writer(cohort):
            return {"out_file": publish_predictions(cohort, table, incomparable)}
