"""A finished run's files, as Python objects."""

from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import pandas as pd

from nipype_adsig.api.running import absolute
from nipype_adsig.bids.outputs.derivatives import Derivatives
from nipype_adsig.bids.outputs.written import STUDY_FILE
from nipype_adsig.bids.scans import describe_dataset
from nipype_adsig.errors import InputError
from nipype_adsig.files import StrPath
from nipype_adsig.formats import method_rows
from nipype_adsig.report import messages
from nipype_adsig.report.published import UNSAVED_FILE

_TEXT_COLUMNS = dict.fromkeys(("participant_id", "session_id", "task", "diagnosis", "item"), str)


def read_result(file: Path) -> pd.DataFrame:
    """A class is text even where it is named by a number."""
    classified = any(name.startswith("p_") for name in pd.read_csv(file, sep="\t", nrows=0))
    texts = _TEXT_COLUMNS | dict.fromkeys(("truth", "predicted") if classified else (), str)
    table = pd.read_csv(file, sep="\t", dtype=texts, na_values=["n/a"], keep_default_na=False)
    # The apostrophe only keeps a spreadsheet from running the text.
    names = [name for name in texts if name in table]
    return table.assign(**{name: table[name].str.replace(r"^'(?=[=+@-])", "", regex=True) for name in names})


class Results:
    """What :meth:`Study.run` or :meth:`Study.preprocess` made. A notebook shows its conclusion and best scores.

    Each table of the output folder is an attribute of its name, read as a DataFrame when it is asked for.

    Attributes
    ----------
    metrics : DataFrame
        A row an experiment and task: the scores, each with its 95% interval.
    predictions : DataFrame
        Every held-out prediction.
    comparisons, demographics, confounds, subgroups, features, quality, exclusions : DataFrame
        The other tables, as far as the run has them; :attr:`tables` names them all.
    report : Path
        The HTML report.
    out_dir : Path
        The output folder.
    """

    def __init__(self, out_dir: Path, report: Path, group: Path | None = None) -> None:
        self.out_dir, self.report, self._group = out_dir, report, group

    @classmethod
    def read(cls, out_dir: StrPath, study: str | None = None) -> Self:
        """Open an output folder again, whether the command line or Python made it.

        Parameters
        ----------
        out_dir : path
            The output folder.
        study : str, optional
            The name of a further study in it, as given to ``--study``.
        """
        out = Derivatives(absolute(out_dir), study)
        if (out.group / STUDY_FILE).exists():
            return cls(out.root, out.report, out.group)
        if study is None and (out.root / "quality.tsv").exists():
            return cls(out.root, out.overview)
        others = [file.parent.name.removeprefix("group-") for file in out.root.glob(f"group-*/{STUDY_FILE}")]
        hint = f"; study= may be {', '.join(others)}" if others else ""
        raise InputError(f"{out.group} holds no finished study{hint}")

    @property
    def tables(self) -> dict[str, Path]:
        """Each table's file, by name."""
        folders = filter(None, (self.out_dir, self._group))
        return {file.stem.replace("-", "_"): file for folder in folders for file in sorted(folder.glob("[!.]*.tsv"))}

    @property
    def models(self) -> dict[str, Path]:
        """The files for :func:`load_model`, by ``"<experiment>_<task>"``."""
        files = sorted(self._group.glob("models/[!.]*.adsig")) if self._group else []
        return {unquote(file.stem): file for file in files}

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or name == "out_dir":
            raise AttributeError(name)
        if name not in self.tables:
            raise AttributeError(f"these results have no table {name!r}, but: {', '.join(self.tables)}")
        return read_result(self.tables[name])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def _remarks(self) -> Iterator[str]:
        if "exclusions" in self.tables:
            yield from messages.exclusion_lines(self.exclusions, self.tables["exclusions"])
        yield from messages.warning_lines(
            *(getattr(self, n, pd.DataFrame()) for n in ("confounds", "quality_by_diagnosis"))
        )
        if self._group and (unsaved := self._group / UNSAVED_FILE).exists():
            yield from unsaved.read_text(encoding="utf-8").splitlines()
        if (review := self.out_dir / "review.html").exists():
            yield f"Review the scans: {review}"
        if describe_dataset(self.out_dir).get("Name", "").endswith("(synthetic)"):
            yield messages.SYNTHETIC

    @property
    def summary(self) -> str:
        """The question, the people and the conclusion, as the report opens; empty if there is no study."""
        file = self._group / messages.SUMMARY_FILE if self._group else None
        return file.read_text(encoding="utf-8").strip() if file and file.exists() else ""

    def _scores(self) -> pd.DataFrame:
        methods = getattr(self, "methods", None)
        if methods is None:
            methods = pd.DataFrame(method_rows(self.metrics.to_dict("records")))
        return messages.score_table(self.metrics, methods)

    def _places(self) -> Iterator[str]:
        if self._group:
            yield f"All {len(self.metrics)} rows: {self.tables['metrics']}"
        yield f"Report: {self.report}"

    def __repr__(self) -> str:
        found = ["", self.summary, "", *messages.table_lines(self._scores()), ""] if self._group else []
        return "\n".join([*self._remarks(), *found, *self._places()])

    def _repr_html_(self) -> str:
        def paragraphs(lines: Iterable[str]) -> str:
            return "".join(f"<p>{escape(line)}</p>" for line in lines if line)

        scores = self._scores().to_html(index=False) if self._group else ""
        return paragraphs([*self.summary.splitlines(), *self._remarks()]) + scores + paragraphs(self._places())
