"""Norms without a classifier, as Python and the command line fit them."""

import logging
from typing import Any

import pandas as pd

from nipype_adsig.api.model import TrainedModel, load_model
from nipype_adsig.api.running import absolute, import_nipype, source_fields
from nipype_adsig.bids.outputs.written import DEVIATIONS_FILE, NORMS_FILE, PREDICTIONS_FILE
from nipype_adsig.errors import InputError
from nipype_adsig.files import StrPath, file_digest
from nipype_adsig.report.messages import plan_lines
from nipype_adsig.report.pages.overview import keep_previous, sole_writer, top_files
from nipype_adsig.settings import NORMS_OPTIONS, PREDICT_OPTIONS, TABLE_OPTIONS, load_settings
from nipype_adsig.study.models import model as models
from nipype_adsig.study.models import norms_file
from nipype_adsig.study.norms import Reference
from nipype_adsig.study.records import Cohort, Plan
from nipype_adsig.study.request import Request
from nipype_adsig.tables.io import write_table

logger = logging.getLogger(__name__)


def _refuse_idle_options(request: Request, adapting: bool) -> None:
    if adapting:
        allowed, work = PREDICT_OPTIONS, "adapting, where the norms settle what is measured"
    elif request.table_text is not None or request.source.is_file():
        allowed, work = NORMS_OPTIONS & TABLE_OPTIONS, "norms of a table"
    else:
        allowed, work = NORMS_OPTIONS, "norms"
    if idle := sorted(request.settings.model_fields_set - allowed):
        raise InputError(f"--{idle[0].replace('_', '-')} is no option of {work}")


def _preprocess(plan: Plan, progress: bool) -> bool:
    """Return whether the scans are done, which they are not if they were left to SLURM."""
    if plan.scans:
        import_nipype()
        from nipype_adsig.execution.driver import run_plan

        return run_plan(plan, progress) is not None
    for line in plan_lines(plan):
        logger.info("%s", line)
    plan.start_output()
    return True


def _publish(cohort: Cohort, base: models.Model | None, reference: Reference | None) -> None:
    file = cohort.out_dir / NORMS_FILE
    with sole_writer(cohort), top_files(cohort, [cohort.out_dir / DEVIATIONS_FILE]) as aside:
        if base and reference:
            deviations = norms_file.adapted_norms(cohort, base, reference)
        else:
            deviations = norms_file.fitted_norms(cohort)
        write_table(aside / DEVIATIONS_FILE, deviations.table())
        norms_file.save_norms(cohort, deviations.reference, aside / NORMS_FILE, bool(base and base.about.synthetic))
        if file.exists() and not cohort.settings.overwrite and file_digest(file) != file_digest(aside / NORMS_FILE):
            if not cohort.selection.review_changed:
                raise InputError(f"{file} holds other norms: choose another OUT_DIR, or give --overwrite")
            keep_previous(cohort, [file])
    for exclusion in cohort.exclusions:
        logger.info("Left out %s: %s", exclusion.participant_id, exclusion.reason)
    for note, count in deviations.notes[deviations.notes != ""].value_counts().items():
        logger.info("For %d of the %d controls in %s: %s", count, len(deviations.notes), DEVIATIONS_FILE, note)


def fit_norms(
    controls: StrPath | pd.DataFrame,
    out_dir: StrPath,
    adapt: StrPath | None = None,
    progress: bool = True,
    **options: Any,
) -> TrainedModel | None:
    """Fit norms to controls, with no classifier, as ``adsig norms`` does.

    Parameters
    ----------
    controls : path or DataFrame
        A BIDS dataset or a table. If it has diagnoses, only its controls are used.
    out_dir : path
        Where ``norms.adsig`` goes, with the preprocessed scans and the controls' held-out scores.
    adapt : path, optional
        A ``norms.adsig`` to adapt to the scanner of these controls, in place of fitting anew.
    progress : bool
        Show a progress bar.
    **options
        Those of ``adsig norms``, with underscores.

    Returns
    -------
    TrainedModel
        Its ``deviations`` method scores new people. None with ``plugin="SLURMGraph"`` while there are scans to
        preprocess: call again when the jobs are done.

    Examples
    --------
    >>> import tempfile
    >>> volumes = [3900, 3600, 4100, 3400, 3800, 3700, 4000, 3500, 3750, 3850]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     norms = fit_norms(pd.DataFrame({"ID": range(10), "Hippocampus": volumes}), folder)
    ...     new = pd.DataFrame({"ID": ["a", "b"], "Hippocampus": [3760, 2900]})
    ...     norms.deviations(new, progress=False, plugin="Linear")["z"].round().tolist()
    [0.0, -3.0]
    """
    settings = load_settings(**options)
    request = Request(work="participant", settings=settings, out_dir=absolute(out_dir), **source_fields(controls))
    _refuse_idle_options(request, bool(adapt))
    if (request.out_dir / PREDICTIONS_FILE).exists():
        raise InputError(f"{request.out_dir} holds predictions: give the norms their own OUT_DIR")
    base = models.load_model(absolute(adapt)) if adapt else None
    if base and not base.about.norms_alone:
        raise InputError(f"{adapt} is a study's model: only the norms of `adsig norms` can be adapted")
    with request.source_file() as source:
        plan, experiment = norms_file.plan_norms(source, request.out_dir, settings, base)
        if not _preprocess(plan, progress):
            return None
        reference = Reference.of_model(absolute(adapt)) if adapt else None
        _publish(norms_file.control_cohort(plan, experiment), base, reference)
    return load_model(request.out_dir / NORMS_FILE)
