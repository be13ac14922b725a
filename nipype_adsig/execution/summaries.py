"""The steps that write the files at the top of the output folder, one run at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nipype_adsig.errors import InputError, JobError
from nipype_adsig.execution.locks import locked
from nipype_adsig.ownership import remove_scratch
from nipype_adsig.study.cohort import assemble_cohort
from nipype_adsig.study.overview import write_overview
from nipype_adsig.study.records import Cohort, Plan, ScanStatus


@contextmanager
def sole_writer(plan: Plan) -> Iterator[None]:
    """Each run lists the statuses of all, so whichever writes last leaves nobody out."""
    with locked(plan.out_dir / "quality.tsv"):
        remove_scratch(plan.out_dir.glob(".partial-*"))  # Of a killed publication.
        yield


def cohort_or_overview(plan: Plan, statuses: Sequence[ScanStatus]) -> Cohort:
    """If the study has to stop, the user can see what stopped it."""
    try:
        return assemble_cohort(plan, statuses)
    except (InputError, JobError):
        with sole_writer(plan):
            write_overview(plan, statuses)
        raise
