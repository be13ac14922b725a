"""What the interfaces that write files for FSL share."""

import re
from pathlib import Path
from typing import Any

from nipype_adsig.errors import InputError
from nipype_adsig.files import write_text


def require_plain_path(folder: Path) -> None:
    """Neither nipype nor FSL's scripts quote paths, so the shell would split an odd one, or run it."""
    if odd := re.search(r"[^\w@%+=:,./~-]", str(folder)):
        raise InputError(
            f"FSL cannot work in {folder}, a path with {odd[0]!r}: give another work directory (--work-dir)"
        )


def write_rows(path: Path, rows: Any) -> str:
    return write_text(path, "".join(" ".join(f"{value:.10g}" for value in row) + "\n" for row in rows))
