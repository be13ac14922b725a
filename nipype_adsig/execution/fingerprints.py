"""What a scan's preprocessing depends on, as one digest."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nipype_adsig.dataset.scans import Scan
from nipype_adsig.files import StrPath, digest, file_digest, read_json, write_json
from nipype_adsig.study.records import Context, ScanStatus

# Raise a modality's number when its preprocessing gives other results, so that stored derivatives are redone.
PREPROCESSING_VERSIONS = {"T1w": 1, "dwi": 1, "pet": 1}
# A file changed this recently could change again without its dates moving, on a file system with a coarse clock.
SETTLED_SECONDS = 2
_UNREADABLE = "absent"


def _content(path: StrPath) -> str:
    try:
        return file_digest(path)
    except OSError:
        return _UNREADABLE


def _contents(paths: Sequence[StrPath], work_dir: Path) -> list[str]:
    """The files' digests, remembered while no file is touched: unlike the other dates, ctime cannot be set back."""
    try:
        stats = [Path(path).stat() for path in paths]
    except OSError:
        return [_content(path) for path in paths]
    stamps = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    note = work_dir / "digests" / f"{digest(paths, stamps)}.json"
    with suppress(OSError, ValueError):
        return read_json(note)
    settled = all(time.time() - stat.st_ctime > SETTLED_SECONDS for stat in stats)
    contents = [_content(path) for path in paths]
    if settled and _UNREADABLE not in contents:
        write_json(note, contents)
    return contents


def scan_fingerprint(context: Context, scan: Scan, t1w: ScanStatus | None) -> str:
    """Of contents and settings, never of paths or dates."""
    settings = context.settings
    used = {"backend"} | ({"tensor_fit"} if "dwi" in scan.files else set())
    used |= {"denoise", "correct_motion"} if "dwi" in scan.files and "corrected" not in scan.done else set()
    used |= {"fwhm", "reference_region"} if "pet" in scan.files else set()
    paths: list[StrPath] = [*scan.files.values(), *scan.sidecars]
    content = dict(zip(paths, _contents(paths, context.work_dir), strict=True))
    return digest(
        PREPROCESSING_VERSIONS[scan.modality],
        {role: content[path] for role, path in scan.files.items()},
        [content[path] for path in scan.sidecars],
        sorted(scan.done),
        settings.model_dump(include=used),
        settings.roi_image and _contents([settings.roi_image], context.work_dir)[0],
        t1w and t1w.fingerprint,
    )
