"""A study, as Python and the command line ask for it."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from nipype_adsig.api.results import Results
from nipype_adsig.api.running import absolute, carry_out, import_nipype, source_fields
from nipype_adsig.errors import InputError
from nipype_adsig.files import StrPath
from nipype_adsig.report.messages import finding_lines
from nipype_adsig.settings import TABLE_OPTIONS, Settings, load_settings
from nipype_adsig.study.checking import Findings, check_dataset, check_table
from nipype_adsig.study.request import Request

if TYPE_CHECKING:
    from nipype.pipeline.engine import Workflow


class Check(Findings):
    """What :meth:`Study.check` found. It prints as ``adsig check`` does."""

    def __repr__(self) -> str:
        return "\n".join(finding_lines(self))


class Study:
    """A cross-validated study of a BIDS dataset. Making one reads no data and writes nothing.

    Parameters
    ----------
    bids_dir : path
        A raw or derivative BIDS dataset.
    out_dir : path
        Where the results go.
    config : path, optional
        Options in TOML, such as a finished study's ``study.toml``. The keywords win.
    **options
        The command line's options, with underscores: ``roi_image="roi.nii.gz"``, ``method=["sift-bow"]``.
        ``label_map`` may be a dict, and ``method_settings={"sift-bow": {...}}`` holds the methods' own settings.

    Raises
    ------
    InputError
        If an option is unknown or has a value that cannot be.

    Examples
    --------
    >>> study = Study("bids", "results", method=["sift-bow", "ensemble"], task="CN-vs-AD", folds=5)
    >>> study.settings.task
    ['CN-vs-AD']
    """

    def __init__(self, bids_dir: StrPath, out_dir: StrPath, config: StrPath | None = None, **options: Any) -> None:
        self.settings = load_settings(config, **options)
        self.out_dir = absolute(out_dir)
        self._request = Request(work="group", settings=self.settings, out_dir=self.out_dir, **source_fields(bids_dir))

    @classmethod
    def from_table(
        cls, table: StrPath | pd.DataFrame, out_dir: StrPath, config: StrPath | None = None, **options: Any
    ) -> Self:
        """A study of a table of features, as ``adsig table`` runs it.

        Parameters
        ----------
        table : path or DataFrame
            A row a visit, with an id and a diagnosis: TSV, CSV or Excel, or a frame.
        out_dir, config, **options
            As for :class:`Study`.

        Examples
        --------
        >>> import tempfile
        >>> volumes = [3.9, 3.6, 4.1, 3.4, 3.8, 3.7, 2.6, 3.0, 2.4, 2.9, 3.1, 2.7]
        >>> people = pd.DataFrame({"ID": range(12), "DX": ["CN"] * 6 + ["AD"] * 6, "Hippocampus": volumes})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     study = Study.from_table(people, folder, method="clinical", folds=3, repeats=1, plugin="Linear")
        ...     study.run(progress=False).metrics[["experiment", "task", "auc"]]
          experiment      task  auc
        0   clinical  CN-vs-AD  1.0
        """
        study = cls(table, out_dir, config, **options)  # type: ignore[arg-type]
        if idle := sorted(options.keys() & Settings.model_fields.keys() - TABLE_OPTIONS - {"method_settings"}):
            raise InputError(f"{idle[0]} is an option for scans, and a study of a table has none")
        study._request.work = "table"
        return study

    def __repr__(self) -> str:
        source = "a DataFrame" if self._request.table_text is not None else self._request.source
        return f"<Study of {source} in {self.out_dir}>"

    def check(self) -> Check:
        """Find all that :meth:`run` would refuse from headers and tables, as ``adsig check`` does. Writes nothing.

        Returns
        -------
        Check
            ``problems`` lists (who, what) pairs, and is empty if all is well. ``unused`` pairs each image that will
            not be used with the reason, and ``notes`` says how the inputs were understood.
        """
        request = self._request
        if request.work != "table":
            findings = check_dataset(request.source, self.out_dir, self.settings)
        else:
            with tempfile.TemporaryDirectory() as folder:
                settings = self.settings.model_copy(update={"work_dir": Path(folder)})
                findings = check_table(request.model_copy(update={"settings": settings}).plan)
        if "backend" in self.settings.model_fields_set:
            import_nipype()
            from nipype_adsig.workflows.backends import BACKENDS

            try:
                BACKENDS[self.settings.backend].require(request.work_dir)
            except InputError as error:
                findings.problems.append(("this machine", str(error)))
        return Check(**vars(findings))

    def preprocess(self, progress: bool = True) -> Results | None:
        """Preprocess every scan, as the ``participant`` level does. It needs no diagnoses.

        Parameters
        ----------
        progress : bool
            Show a progress bar.

        Returns
        -------
        Results
            With the tables that cover every scan, such as ``quality``. None with ``plugin="SLURMGraph"``.
        """
        if self._request.work == "table":
            raise InputError("a table of features has no scans to preprocess")
        report = carry_out(self._request.model_copy(update={"work": "participant"}), progress)
        return Results(self.out_dir, report) if report else None

    def run(self, progress: bool = True) -> Results | None:
        """Do whatever of the study is not yet done, as the ``group`` level does.

        Parameters
        ----------
        progress : bool
            Show a progress bar.

        Returns
        -------
        Results
            None with ``plugin="SLURMGraph"``, which returns once the jobs are submitted.

        Raises
        ------
        InputError
            If the input is refused. The message names the file or option, and the cause.
        JobError
            If a job failed or was killed. Running again resumes.
        """
        return Results.read(self.out_dir, self.settings.study) if carry_out(self._request, progress) else None

    def workflow(self, name: str = "study_wf", jobs: int = 8) -> "Workflow":
        """The study as a nipype workflow, to run after a lab's own nodes.

        Parameters
        ----------
        name : str
            The workflow's name.
        jobs : int
            How many nodes share the scans, and how many the fits.

        Returns
        -------
        Workflow
            See :func:`~nipype_adsig.workflows.study.init_study_wf` for its inputs and outputs.

        Examples
        --------
        >>> Study("bids", "results").workflow().get_node("outputnode").outputs.copyable_trait_names()
        ['report_file']
        """
        import_nipype()
        from nipype_adsig.workflows.study import init_study_wf

        return init_study_wf(self._request, name, jobs)
