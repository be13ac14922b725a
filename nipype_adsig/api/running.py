"""From a caller's arguments to a request, and carrying that out."""

from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from nipype_adsig.allocation import environment
from nipype_adsig.errors import InputError
from nipype_adsig.files import StrPath
from nipype_adsig.study.request import Request


def absolute(path: StrPath) -> Path:
    return Path(path).expanduser().absolute()


def source_fields(source: StrPath | pd.DataFrame) -> dict[str, Any]:
    """A frame is read as the table that it would be saved as. A named index, such as the ids, is a column of it."""
    if isinstance(source, pd.DataFrame):
        named = any(name is not None and name not in source for name in source.index.names)
        if isinstance(source.columns, pd.MultiIndex):
            raise InputError("the DataFrame has several levels of column names: give each column one name")
        return {"table_text": source.to_csv(sep="\t", index=named, na_rep="n/a", lineterminator="\n")}
    if not isinstance(source, str | PathLike):
        raise InputError(f"the data must be a path or a DataFrame, not a {type(source).__name__}")
    return {"source": absolute(Path(source))}


def import_nipype() -> ModuleType:
    """In a notebook, nipype would call home as it is imported."""
    with environment(NIPYPE_NO_ET="1"):
        import nipype

    return nipype


def carry_out(request: Request, progress: bool) -> Path | None:
    import_nipype()
    from nipype_adsig.execution.driver import run_plan

    return run_plan(request.plan(), progress)
